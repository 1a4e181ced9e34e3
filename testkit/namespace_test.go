package testkit_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flakekit/flakekit/examples/kuberay-like/api/v1alpha1"
	ts "github.com/flakekit/flakekit/internal/testserver"
	"github.com/flakekit/flakekit/testkit"
)

var _ testkit.TestingT = ginkgo.FullGinkgoTInterface(nil)

// spec records what the kit does to a test.
type spec struct {
	failed  bool
	cleanup func()
	log     strings.Builder
}

func (*spec) Helper()                             {}
func (s *spec) Cleanup(f func())                  { s.cleanup = f }
func (s *spec) Failed() bool                      { return s.failed }
func (s *spec) Logf(format string, args ...any)   { fmt.Fprintf(&s.log, format, args...) }
func (s *spec) Fatalf(format string, args ...any) { s.Errorf(format, args...) }
func (s *spec) Errorf(format string, args ...any) { s.failed = true; s.Logf(format, args...) }

var podSpec = corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "i"}}}

func TestNamespaceIsReallyDeleted(t *testing.T) {
	for i := range 3 {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			r, s := newRig(t), &spec{}
			meta := metav1.ObjectMeta{Namespace: testkit.Namespace(s, ts.Env.Config), Name: "sample"}
			r.operate(meta.Namespace)
			scheduled := &corev1.Pod{ObjectMeta: meta, Spec: podSpec}
			scheduled.Spec.NodeName = "node"
			cluster := &v1alpha1.ComputeCluster{ObjectMeta: meta, Spec: v1alpha1.ClusterSpec{Image: "v"}}
			objects := []client.Object{cluster, scheduled, &corev1.PersistentVolumeClaim{ObjectMeta: meta, Spec: corev1.PersistentVolumeClaimSpec{
				AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{"storage": resource.MustParse("1")}},
			}}}
			for _, obj := range objects {
				ts.Create(t, obj)
			}
			ts.Must(t, r.client.Delete(r.ctx, scheduled)) // It now waits for a kubelet.
			r.Eventually(testkit.Fetch(r.ctx, r.client, cluster)).Should(testkit.HaveFinalizer(cleanUp))

			s.cleanup()
			r.Expect(s.log.String()).To(BeEmpty())
			for _, obj := range append(objects, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: meta.Namespace}}) {
				r.Expect(testkit.Fetch(r.ctx, r.client, obj)()).To(testkit.BeGone())
			}
			r.Expect(testkit.DeleteNamespace(r.ctx, ts.Env.Config, meta.Namespace)).To(Succeed())
		})
	}
}

// impatient returns a context that ends at the nth GET of a path with that ending.
func impatient(t *testing.T, ending string, n int) (context.Context, *rest.Config) {
	ctx, giveUp := context.WithCancel(t.Context())
	cfg := rest.CopyConfig(ts.Env.Config)
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			if req.Method == http.MethodGet && strings.HasSuffix(req.URL.Path, ending) {
				n--
				if n == 0 {
					giveUp()
				}
			}
			return next.RoundTrip(req)
		})
	})
	return ctx, cfg
}

func TestDeleteNamespaceLeavesOthersFinalizers(t *testing.T) {
	g := NewWithT(t)
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "held-"}, Spec: corev1.NamespaceSpec{Finalizers: []corev1.FinalizerName{"example.com/other"}}}
	ts.Create(t, ns)
	ctx, cfg := impatient(t, "/configmaps", 3)
	g.Expect(testkit.DeleteNamespace(ctx, cfg, ns.Name)).To(MatchError(ContainSubstring("held by the finalizers of its spec [example.com/other]")))
}

func TestWaitsSayWhichObjectWhatWasAwaitedAndWhatWasSeen(t *testing.T) {
	g, cm := NewWithT(t), ts.ConfigMap(t)
	cm.Finalizers = []string{cleanUp}
	ts.Must(t, ts.Env.Client.Update(t.Context(), cm))
	which, held := "ConfigMap "+cm.Namespace+"/sample", "it is being deleted, held by the finalizer "+cleanUp
	says := func(text string) OmegaMatcher {
		return And(MatchError(context.Canceled), MatchError(ContainSubstring(text)))
	}

	ctx, cfg := impatient(t, "/sample", 2)
	future := cm.DeepCopy()
	future.ResourceVersion += "0"
	g.Expect(testkit.WaitForCache(ctx, ts.Client(t, cfg), future)).To(says(
		"for the cache to have " + which + " at version " + future.ResourceVersion + "; last seen: version " + cm.ResourceVersion))
	ctx, cfg = impatient(t, "/sample", 2)
	g.Expect(testkit.WaitForCacheDeletion(ctx, ts.Client(t, cfg), cm)).To(says("for the cache to drop " + which + "; last seen: it exists"))
	ctx, cfg = impatient(t, "/sample", 2)
	g.Expect(testkit.DeleteAndWait(ctx, ts.Client(t, cfg), cm)).To(says("for " + which + " to be gone; last seen: " + held))
	ctx, cfg = impatient(t, "/configmaps", 2)
	g.Expect(testkit.DeleteNamespace(ctx, cfg, cm.Namespace)).To(says("for namespace " + cm.Namespace + " to be gone; last seen: " + which + ": " + held))

	// With no deadline of the caller's, the kit's own ends it.
	t.Setenv("TESTKIT_TIMEOUT_SCALE", "0.001")
	g.Expect(testkit.DeleteAndWait(t.Context(), ts.Env.Client, cm)).To(MatchError(context.DeadlineExceeded))
}

func TestAFailedSpecGainsObjectsAndEventsButNoSecret(t *testing.T) {
	const password, old = "hunter2 \"and\"\nmore", "an old password"
	g, s := NewWithT(t), &spec{failed: true}
	meta := metav1.ObjectMeta{Namespace: testkit.Namespace(s, ts.Env.Config), Name: "sample"}
	secret := &corev1.Secret{ObjectMeta: meta, StringData: map[string]string{"password": password, "pin": "z9!", "code": "48151"}}
	secret.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: old}
	ts.Create(t, secret)
	ts.Create(t, &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{"url": "db://me:" + password + "@host", "colour": "green",
		"quoted": strconv.Quote(password), "escaped": url.QueryEscape(password), "user-48151": "a key"},
		BinaryData: map[string][]byte{"blob": []byte("x" + password)}})
	ts.Create(t, &coordinationv1.Lease{ObjectMeta: meta, Spec: coordinationv1.LeaseSpec{LeaseTransitions: ptr.To[int32](48151)}})
	ts.Create(t, &corev1.Event{ObjectMeta: meta, Type: "Warning", Reason: "Refused", Message: "bad login " + password,
		InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: meta.Namespace, Name: "web"}})

	s.cleanup()
	for _, shown := range []string{"1 Events and 3 other objects", "user-[secret]: a key", "blob: '[secret]'", "leaseTransitions: '[secret]'", "are hashed",
		"Warning Refused Pod/web: bad login [secret]", "colour: green", "db://me:[secret]@host", "pin: '[secret]'"} {
		g.Expect(s.log.String()).To(ContainSubstring(shown))
	}
	for _, value := range []string{"hunter2", "48151", old, "z9!", base64.StdEncoding.EncodeToString([]byte("z9!")), base64.StdEncoding.EncodeToString([]byte(password))} {
		g.Expect(s.log.String()).NotTo(ContainSubstring(value))
	}
}
