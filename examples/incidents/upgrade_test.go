package incidents

import (
	"context"
	"net/http"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ci "github.com/flakekit/flakekit/conflictinjector"
	"github.com/flakekit/flakekit/internal/testserver"
	"github.com/flakekit/flakekit/testkit"
	"github.com/flakekit/flakekit/testkit/testenv"
)

// upgrade records each of its steps. The second one restarts the API server, which
// is still away when that step is to be recorded.
func upgrade(ctx context.Context, c client.Client, state *corev1.ConfigMap, restartServer func(), opts ...testkit.Option) error {
	for _, step := range []string{"images", "control-plane", "kubelets"} {
		if step == "control-plane" {
			restartServer()
		}
		if err := testkit.Update(ctx, c, state, func() error {
			state.Data["log"] += step + ";"
			return nil
		}, opts...); err != nil {
			return err
		}
	}
	return nil
}

// An outage takes the server away, and returns what brings it back.
var outages = map[string]func(*testing.T, *ci.Injector) func() error{
	"injected outage": func(t *testing.T, injector *ci.Injector) func() error {
		rule := injector.Inject(t, ci.Rule{Fault: ci.Outage(0)})
		return func() error { rule.Remove(); return nil }
	},
	"killed kube-apiserver": func(t *testing.T, _ *ci.Injector) func() error {
		restart, err := testenv.KillAPIServer(t.Context(), testserver.Env.Environment)
		testserver.Must(t, err)
		return restart
	},
}

func TestUpgradeThroughAnOutage(t *testing.T) {
	for name, outage := range outages {
		t.Run(name+"/naive", func(t *testing.T) {
			g, injector, c := setUp(t)
			state := testserver.ConfigMap(t)
			var bringBack func() error
			// Retrying on conflict, as most code does, is no help here.
			err := upgrade(t.Context(), c, state, func() { bringBack = outage(t, injector) })
			g.Expect(bringBack()).To(Succeed())
			g.Expect(err).To(MatchError(ContainSubstring(`failed after 1 attempt: Get "https:`)))
			g.Expect(testserver.Stored(t, state).Data["log"]).To(Equal("images;"))
		})

		t.Run(name+"/robust", func(t *testing.T) {
			g, injector, _ := setUp(t)
			state := testserver.ConfigMap(t)
			cfg, failed := noticingFailures(injector.Wrap(testserver.Env.Config))
			back := make(chan error, 1)
			err := upgrade(t.Context(), testserver.Client(t, cfg), state, func() {
				bringBack := outage(t, injector)
				go func() {
					<-failed // The server stays away until the upgrade has missed it.
					back <- bringBack()
				}()
			}, testkit.RetryTransient(2*time.Minute))
			g.Expect(<-back).To(Succeed())
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(testserver.Stored(t, state).Data["log"]).To(Equal("images;control-plane;kubelets;"))
		})
	}
}

type failureNoticer struct {
	next   http.RoundTripper
	failed chan struct{}
}

func noticingFailures(cfg *rest.Config) (*rest.Config, <-chan struct{}) {
	failed := make(chan struct{}, 1)
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return failureNoticer{next, failed} })
	return cfg, failed
}

func (n failureNoticer) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := n.next.RoundTrip(req)
	if err != nil {
		select {
		case n.failed <- struct{}{}:
		default:
		}
	}
	return resp, err
}
