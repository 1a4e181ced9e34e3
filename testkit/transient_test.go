package testkit_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ci "github.com/flakekit/flakekit/conflictinjector"
	ts "github.com/flakekit/flakekit/internal/testserver"
	"github.com/flakekit/flakekit/testkit"
)

var writes = []ci.Verb{ci.VerbCreate, ci.VerbUpdate, ci.VerbPatch, ci.VerbDelete}

func TestTransientErrorsAreRetriedOnRequest(t *testing.T) {
	eachModifier(t, func(r *rig, modify modifier, cm *corev1.ConfigMap) {
		for _, fault := range []ci.Fault{ci.TooManyRequests(0), ci.InternalError(0), ci.ServiceUnavailable(0), ci.GatewayTimeout(0)} {
			r.inject(fault, 1, ci.VerbGet)
			r.inject(fault, 1, writes...)
		}
		r.Expect(modify(r.ctx, r.client, cm, appending(cm, "x"), transient, thrice)).To(Succeed())
		r.Expect(r.log(cm)).To(Equal("x"))

		r.inject(ci.Outage(0), 0)
		r.Expect(modify(r.ctx, r.client, cm, appending(cm, "x"), testkit.RetryTransient(50*time.Millisecond))).To(
			And(MatchError(utilnet.IsConnectionRefused, "refused"), Not(beUnknown)))
	})
}

func TestAmbiguousWriteIsAppliedOnce(t *testing.T) {
	for name, c := range map[string]struct {
		fault       ci.Fault
		rival, want string
	}{
		"it landed":                         {ci.LostResponse(), "", "x"},
		"it landed and was written over":    {ci.LostResponse(), "abc", "xabc"},
		"it didn't land":                    {ci.GatewayTimeout(0), "", "x"},
		"rivals landed instead":             {ci.GatewayTimeout(0), "abc", "abcx"},
		"a rival made the very same change": {ci.GatewayTimeout(0), "x", "xx"},
	} {
		t.Run(name, func(t *testing.T) {
			eachModifier(t, func(r *rig, modify modifier, cm *corev1.ConfigMap) {
				r.inject(c.fault, 1, writes...)
				key := cm.DeepCopy()
				r.lost = func() {
					for _, letter := range c.rival {
						r.rival(key, string(letter))
						ts.Namespace(r.t) // Spread the versions out.
					}
				}
				r.Expect(modify(r.ctx, r.client, cm, appending(cm, "x"), transient)).To(Succeed())
				r.Expect(r.log(cm)).To(Equal(c.want))
				r.Expect(cm.Data["log"]).To(Equal(c.want))
			})
		})
	}
}

// A removal leaves no signature, and a rival could have made the same one.
func TestAmbiguousRemovalIsNeverRepeated(t *testing.T) {
	for name, c := range map[string]struct {
		fault ci.Fault
		want  OmegaMatcher
	}{"it landed": {ci.LostResponse(), beUnknown}, "it didn't": {ci.GatewayTimeout(0), Succeed()}} {
		t.Run(name, func(t *testing.T) {
			r, cluster := newRig(t), ts.Cluster(t)
			cluster.Finalizers = []string{"a.example/1", "a.example/2", "a.example/3"}
			ts.Must(t, r.client.Update(r.ctx, cluster))
			r.inject(c.fault, 1, writes...)
			r.lost = func() {
				other := ts.Stored(t, cluster)
				other.Spec.Image += "x"
				ts.Must(t, ts.Env.Client.Update(r.ctx, other))
			}
			r.Expect(testkit.Update(r.ctx, r.client, cluster, func() error {
				cluster.Finalizers = cluster.Finalizers[1:]
				cluster.Status.ReadyWorkers++ // which the server drops
				return nil
			}, transient)).To(c.want)
			r.Expect(ts.Stored(t, cluster).Finalizers).To(HaveLen(2))
		})
	}
}

func TestSignatureSurvivesTheCapOnManagers(t *testing.T) {
	r, cm := newRig(t), ts.ConfigMap(t)
	for i := range 30 {
		key := fmt.Sprint("k", i)
		r.inject(ci.LostResponse(), 1)
		r.Expect(testkit.Update(r.ctx, r.client, cm, func() error { cm.Data[key] += "x"; return nil }, transient)).To(Succeed())
		r.Expect(cm.Data[key]).To(Equal("x"))
	}
}

func TestIdempotentUpsertDoesNotAdoptARivalsObject(t *testing.T) {
	r, cm := newRig(t), named(ts.Namespace(t), "")
	r.inject(ci.GatewayTimeout(0), 1, ci.VerbCreate)
	r.lost = func() { ts.Create(t, named(cm.Namespace, "rival")) }
	r.Expect(createOrUpdate(r.ctx, r.client, cm, func() error { cm.Data["log"] = "mine"; return nil }, transient, testkit.Idempotent())).To(Succeed())
	r.Expect(r.log(cm)).To(Equal("mine"))
}

func TestUnknownOutcomeIsSaid(t *testing.T) {
	t.Run("without RetryTransient", func(t *testing.T) {
		r, cm := newRig(t), ts.ConfigMap(t)
		r.inject(ci.LostResponse(), 1)
		r.Expect(testkit.Update(r.ctx, r.client, cm, appending(cm, "x"))).To(And(beUnknown, MatchError(utilnet.IsConnectionReset, "reset")))
		r.Expect(r.log(cm)).To(Equal("x"))
	})
	t.Run("when the object has no managedFields", func(t *testing.T) {
		r, cm := newRig(t), ts.Create(t, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: ts.Namespace(t), Name: "empty"}})
		r.inject(ci.LostResponse(), 1)
		r.Expect(testkit.Update(r.ctx, r.client, cm, appending(cm, "x"), transient)).To(beUnknown)
		r.Expect(r.log(cm)).To(Equal("x"))

		r.inject(ci.LostResponse(), 1)
		r.Expect(testkit.Update(r.ctx, r.client, cm, func() error { cm.Data["log"] = "set"; return nil }, transient, testkit.Idempotent())).To(Succeed())
	})
	t.Run("when the object is gone", func(t *testing.T) {
		r, cm := newRig(t), ts.ConfigMap(t)
		r.inject(ci.LostResponse(), 1)
		r.lost = func() { ts.Must(t, ts.Env.Client.Delete(r.ctx, cm)) }
		r.Expect(testkit.Update(r.ctx, r.client, cm, appending(cm, "x"), transient)).To(And(beUnknown, beNotFound))
	})
}

// The server can commit a write and still answer 504 with Retry-After. client-go
// then resends it unasked, and shows the caller only the 409 that follows.
func TestClientGosOwnResendIsNoticed(t *testing.T) {
	r, cm := newRig(t), ts.ConfigMap(t)
	cfg := rest.CopyConfig(ts.Env.Config)
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			resp, err := next.RoundTrip(req)
			if err == nil && req.Method == http.MethodPut && resp.StatusCode == http.StatusOK {
				resp.StatusCode = http.StatusGatewayTimeout
				resp.Header.Set("Retry-After", "0")
			}
			return resp, err
		})
	})
	r.Expect(testkit.Update(r.ctx, ts.Client(t, cfg), cm, appending(cm, "a"))).To(beUnknown)
	r.Expect(testkit.Update(r.ctx, ts.Client(t, cfg), cm, appending(cm, "b"), transient)).To(Succeed())
	r.Expect(r.log(cm)).To(Equal("ab"))

	// Here the resend finds the server gone.
	puts := 0
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			if req.Method == http.MethodPut {
				puts++
				if puts == 2 {
					return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
				}
			}
			return next.RoundTrip(req)
		})
	})
	r.Expect(testkit.Update(r.ctx, ts.Client(t, cfg), cm, appending(cm, "c"), transient)).To(Succeed())
	r.Expect(r.log(cm)).To(Equal("abc"))
}

func TestRetryRepeatsOnlyWhatIsSafe(t *testing.T) {
	r, cm := newRig(t), ts.ConfigMap(t)
	add := func(ctx context.Context) error {
		now := ts.Stored(t, cm)
		now.Data["log"] += "x"
		return r.client.Update(ctx, now)
	}
	r.inject(ci.TooManyRequests(0), 1)
	r.inject(ci.ServiceUnavailable(0), 1)
	r.inject(ci.LostResponse(), 1)
	r.Expect(testkit.Retry(r.ctx, add, transient)).To(And(beUnknown, MatchError(ContainSubstring("after 3 attempts"))))
	r.Expect(r.log(cm)).To(Equal("x"))
	r.inject(ci.InternalError(0), 1)
	r.Expect(testkit.Retry(r.ctx, add, transient, testkit.Idempotent())).To(Succeed())
}

func TestNoPauseOutlastsTheTransientLimit(t *testing.T) {
	r := newRig(t)
	ctx, cancel := context.WithTimeout(r.ctx, 10*time.Minute)
	defer cancel()
	busy := func(context.Context) error { return apierrors.NewTooManyRequests("busy", 0) }
	err := testkit.Retry(ctx, busy, testkit.RetryTransient(time.Second), testkit.WithBackoff(wait.Backoff{Duration: time.Hour}))
	r.Expect(err).To(And(Satisfy(apierrors.IsTooManyRequests), Not(MatchError(context.DeadlineExceeded))))
}

// Writers append their own tokens, and all add to one counter, which content
// alone can't attribute. They also create objects with generateName.
func TestPropertyNoUpdateIsLostOrDoubled(t *testing.T) {
	const writers, rounds = 5, 6
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			// Names are part of each draw, so they are fixed.
			r, cm, random := newRig(t), named(fmt.Sprint("property-", seed), ""), rand.New(rand.NewPCG(seed, 0))
			ts.Must(t, client.IgnoreAlreadyExists(r.client.Create(r.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: cm.Namespace}})))
			for _, kind := range []client.Object{&corev1.ConfigMap{}, &corev1.Secret{}} { // left by -count
				ts.Must(t, r.client.DeleteAllOf(r.ctx, kind, client.InNamespace(cm.Namespace)))
			}
			ts.Create(t, cm)
			for _, fault := range []ci.Fault{
				ci.Latency(3 * time.Millisecond), ci.Conflict(), ci.PlainConflict(), ci.QuotaConflict("team"), ci.TooManyRequests(0),
				ci.InternalError(0), ci.ServiceUnavailable(0), ci.GatewayTimeout(0), ci.LostResponse(), ci.LostResponse(),
			} {
				rule := ci.Rule{Fault: fault, Probability: 0.01 + 0.15*random.Float64(), Seed: random.Int64()}
				if fault == ci.PlainConflict() {
					rule.Verbs = writes // No server answers a read with 409.
				}
				_, err := r.injector.Add(rule)
				ts.Must(t, err)
			}
			opts := []testkit.Option{testkit.RetryTransient(5 * patience), testkit.WithBackoff(wait.Backoff{Steps: 1000, Duration: time.Millisecond, Jitter: 3})}
			var wg sync.WaitGroup
			var want []string
			errs := make([]error, writers)
			for w := range writers {
				modify := []modifier{testkit.Update, testkit.Patch, createOrUpdate}[random.IntN(3)]
				for round := range rounds {
					want = append(want, fmt.Sprint(w, "-", round))
				}
				wg.Go(func() {
					mine := cm.DeepCopy()
					for round := range rounds {
						errs[w] = errors.Join(errs[w],
							modify(r.ctx, r.client, mine, appending(mine, fmt.Sprint(" ", w, "-", round)), opts...),
							modify(r.ctx, r.client, mine, func() error { mine.Data["count"] += "|"; return nil }, opts...),
							testkit.Create(r.ctx, r.client, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: cm.Namespace, GenerateName: "made-"}}, opts...))
					}
				})
			}
			wg.Wait()
			r.Expect(errors.Join(errs...)).To(Succeed())
			r.Expect(strings.Fields(r.log(cm))).To(ConsistOf(want))
			r.Expect(ts.Stored(t, cm).Data["count"]).To(HaveLen(writers * rounds))
			var secrets corev1.SecretList
			ts.Must(t, ts.Env.Client.List(r.ctx, &secrets, client.InNamespace(cm.Namespace)))
			r.Expect(secrets.Items).To(HaveLen(writers * rounds))
			r.Expect(r.injector.Events()).To(ContainElement(And(HaveField("Fault", "lost response"), HaveField("Outcome", ci.OutcomeInjected))))
		})
	}
}
