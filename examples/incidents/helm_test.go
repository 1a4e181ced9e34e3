package incidents

import (
	"context"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ci "github.com/flakekit/flakekit/conflictinjector"
	"github.com/flakekit/flakekit/internal/testserver"
	"github.com/flakekit/flakekit/testkit"
)

// A release is installed and uninstalled one object at a time, and stops at the
// first error. In a namespace with a ResourceQuota, any create can get a 409.
type release []client.Object

func newRelease(namespace string) release {
	meta := metav1.ObjectMeta{Namespace: namespace, Name: "app"}
	return release{&corev1.ServiceAccount{ObjectMeta: meta}, &corev1.ConfigMap{ObjectMeta: meta}, &corev1.Secret{ObjectMeta: meta}}
}

func (r release) each(do func(client.Object) error) error {
	for _, obj := range r {
		if err := do(obj); err != nil {
			return err
		}
	}
	return nil
}

// present counts the release's objects on the server.
func (r release) present(ctx context.Context) (n int, err error) {
	err = r.each(func(obj client.Object) error {
		err := testserver.Env.Client.Get(ctx, client.ObjectKeyFromObject(obj), obj)
		if err == nil {
			n++
		}
		return client.IgnoreNotFound(err)
	})
	return n, err
}

func TestHelmInstall(t *testing.T) {
	quotaRace := ci.Rule{Fault: ci.QuotaConflict("team"), Verbs: []ci.Verb{ci.VerbCreate}, Every: 2}

	t.Run("naive", func(t *testing.T) {
		g, injector, c := setUp(t)
		app := newRelease(testserver.Namespace(t))
		injector.Inject(t, quotaRace)
		err := app.each(func(obj client.Object) error { return c.Create(t.Context(), obj) })
		g.Expect(err).To(MatchError(ContainSubstring(`Operation cannot be fulfilled on resourcequotas "team"`)))
		g.Expect(app.present(t.Context())).To(Equal(1), "it is left half installed")
	})

	t.Run("robust", func(t *testing.T) {
		g, injector, c := setUp(t)
		app := newRelease(testserver.Namespace(t))
		injector.Inject(t, quotaRace)
		g.Expect(app.each(func(obj client.Object) error { return testkit.Create(t.Context(), c, obj) })).To(Succeed())
		g.Expect(app.present(t.Context())).To(Equal(3))
	})
}

// A quota isn't charged for a delete, so this 409 is a plain one.
func TestHelmUninstall(t *testing.T) {
	installed := func(t *testing.T, injector *ci.Injector) release {
		app := newRelease(testserver.Namespace(t))
		for _, obj := range app {
			testserver.Create(t, obj)
		}
		injector.Inject(t, ci.Rule{Fault: ci.PlainConflict(), Verbs: []ci.Verb{ci.VerbDelete}, Every: 2})
		return app
	}

	t.Run("naive", func(t *testing.T) {
		g, injector, c := setUp(t)
		app := installed(t, injector)
		err := app.each(func(obj client.Object) error { return c.Delete(t.Context(), obj) })
		g.Expect(err).To(MatchError(apierrors.IsConflict, "IsConflict"))
		g.Expect(app.present(t.Context())).To(Equal(2))
	})

	t.Run("robust", func(t *testing.T) {
		g, injector, c := setUp(t)
		app := installed(t, injector)
		g.Expect(app.each(func(obj client.Object) error { return testkit.Delete(t.Context(), c, obj) })).To(Succeed())
		g.Expect(app.present(t.Context())).To(Equal(0))
	})
}
