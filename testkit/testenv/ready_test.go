package testenv_test

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	ci "github.com/flakekit/flakekit/conflictinjector"
	"github.com/flakekit/flakekit/testkit/testenv"
)

func watchSecrets(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).For(&corev1.Secret{}).Complete(reconcile.Func(func(context.Context, reconcile.Request) (reconcile.Result, error) {
		return reconcile.Result{}, nil
	}))
}

func synced(ctx context.Context, mgr manager.Manager) bool {
	informer, err := mgr.GetCache().GetInformer(ctx, &corev1.Secret{}, cache.BlockUntilSynced(false))
	return err == nil && informer.HasSynced()
}

func TestStartWaitsForCachesAndWebhooks(t *testing.T) {
	g, injector := NewWithT(t), ci.New()
	defer injector.Close()
	slow := injector.Inject(t, ci.Rule{Fault: ci.Latency(500 * time.Millisecond), Resource: "secrets"})
	hook := &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "deny"}, Webhooks: []admissionv1.ValidatingWebhook{{
		Name: "deny.flakekit.example", SideEffects: ptr.To(admissionv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
		ClientConfig: admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{Path: ptr.To("deny")}},
		Rules: []admissionv1.RuleWithOperations{{Operations: []admissionv1.OperationType{"CREATE"},
			Rule: admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"secrets"}}}},
	}}}
	env, err := testenv.Start(t.Context(), testenv.Options{
		Environment: &envtest.Environment{WebhookInstallOptions: envtest.WebhookInstallOptions{ValidatingWebhooks: []*admissionv1.ValidatingWebhookConfiguration{hook}}},
		WrapManager: injector.Wrap,
		Setup: func(mgr manager.Manager) error {
			mgr.GetWebhookServer().Register("/deny", &admission.Webhook{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response {
				return admission.Denied("by the test's webhook")
			})})
			return watchSecrets(mgr)
		},
	})
	g.Expect(err).NotTo(HaveOccurred())
	defer env.Stop()
	g.Expect(synced(t.Context(), env.Manager)).To(BeTrue())
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "a"}}
	g.Expect(env.Client.Create(t.Context(), secret)).To(MatchError(ContainSubstring("by the test's webhook")))
	g.Expect(slow.Events()).To(HaveEach(HaveField("Caller", ci.CallerController)), "the test's config is not wrapped")

	// The usual set-up starts the manager in a goroutine and goes on.
	gate := injector.Inject(t, ci.Rule{Fault: ci.Gate(), Resource: "secrets"})
	usual, err := manager.New(injector.Wrap(rest.CopyConfig(env.Config)), manager.Options{Metrics: server.Options{BindAddress: "0"}})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(synced(t.Context(), usual)).To(BeFalse())
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	done := make(chan error)
	go func() { done <- usual.Start(ctx) }()
	g.Eventually(gate, patience).Should(ci.HaveFired())
	g.Expect(synced(t.Context(), usual)).To(BeFalse())

	gate.Remove()
	<-usual.Elected()
	stop()
	g.Expect(<-done).To(Succeed())
}

// BenchmarkStop sets Stop, with a manager's watch open, beside envtest's own with
// a watch left open, as in suites that don't wait for their manager.
func BenchmarkStop(b *testing.B) {
	for _, name := range []string{"testenv", "envtest"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				base := &envtest.Environment{}
				if name == "envtest" {
					base.ControlPlaneStopTimeout = 20 * time.Second
					base.ControlPlane.GetAPIServer().Configure().Set("shutdown-watch-termination-grace-period", "0s")
				}
				env, err := testenv.Start(b.Context(), testenv.Options{Environment: base, Setup: watchSecrets})
				if err != nil {
					b.Fatal(err)
				}
				b.StartTimer()
				if name == "envtest" {
					_ = base.Stop() // It times out.
					b.StopTimer()
				}
				_ = env.Stop()
				b.StartTimer()
			}
		})
	}
}
