package testkit_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ci "github.com/flakekit/flakekit/conflictinjector"
	ts "github.com/flakekit/flakekit/internal/testserver"
	"github.com/flakekit/flakekit/testkit"
)

func TestMain(m *testing.M) { ts.Main(m) }

// patience bounds waits that end at once unless something is broken.
const patience = time.Minute

var (
	transient = testkit.RetryTransient(patience)
	thrice    = testkit.WithBackoff(wait.Backoff{Steps: 3, Duration: time.Millisecond})

	beConflict      = MatchError(apierrors.IsConflict, "IsConflict")
	beNotFound      = MatchError(apierrors.IsNotFound, "IsNotFound")
	beAlreadyExists = MatchError(apierrors.IsAlreadyExists, "IsAlreadyExists")
	beUnknown       = MatchError(testkit.ErrUnknownOutcome)
	beFirstAttempt  = MatchError(ContainSubstring("after 1 attempt:"))
)

// rig is a client with an injector, for one test.
type rig struct {
	*WithT
	t        *testing.T
	ctx      context.Context
	injector *ci.Injector
	cfg      *rest.Config
	client   client.Client
	// lost is called when a request has failed with no response, before the client knows.
	lost func()
}

func newRig(t *testing.T) *rig {
	r := &rig{WithT: NewWithT(t), t: t, ctx: t.Context(), injector: ci.New()}
	r.SetDefaultEventuallyTimeout(patience)
	t.Cleanup(r.injector.Close)
	r.cfg = r.injector.Wrap(ts.Env.Config)
	r.cfg.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			resp, err := next.RoundTrip(req)
			if r.lost != nil && (err != nil || resp.StatusCode >= 500) {
				r.lost()
			}
			return resp, err
		})
	})
	r.client = ts.Client(t, r.cfg)
	return r
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// inject makes the next requests with those verbs suffer a fault.
func (r *rig) inject(fault ci.Fault, times int, verbs ...ci.Verb) *ci.Handle {
	return r.injector.Inject(r.t, ci.Rule{Fault: fault, Times: times, Verbs: verbs})
}

// cached returns a client whose reads come from a cache of that namespace's ConfigMaps.
func (r *rig) cached(cm *corev1.ConfigMap) client.Client {
	informers, err := cache.New(r.cfg, cache.Options{Mapper: r.client.RESTMapper(), DefaultNamespaces: map[string]cache.Config{cm.Namespace: {}}})
	ts.Must(r.t, err)
	go func() { _ = informers.Start(r.ctx) }()
	c, err := client.New(r.cfg, client.Options{Mapper: r.client.RESTMapper(), Cache: &client.CacheOptions{Reader: informers}})
	ts.Must(r.t, err)
	r.Eventually(testkit.GetResourceFunc(r.ctx, c, client.ObjectKeyFromObject(cm), &corev1.ConfigMap{})).Should(Succeed())
	return c
}

// rival appends to cm's log, past the injector.
func (r *rig) rival(cm *corev1.ConfigMap, text string) {
	now := ts.Stored(r.t, cm)
	now.Data["log"] += text
	ts.Must(r.t, ts.Env.Client.Update(r.ctx, now, client.FieldOwner("rival")))
}

func (r *rig) log(cm *corev1.ConfigMap) string { return ts.Stored(r.t, cm).Data["log"] }

func appending(cm *corev1.ConfigMap, text string) func() error {
	return func() error {
		if cm.Data == nil {
			cm.Data = map[string]string{}
		}
		cm.Data["log"] += text
		return nil
	}
}
