package conflictinjector_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	ci "github.com/flakekit/flakekit/conflictinjector"
	ts "github.com/flakekit/flakekit/internal/testserver"
)

func TestCallerIsToldByTheStackOnASharedClient(t *testing.T) {
	r, cm := newRig(t), ts.ConfigMap(t)
	key := client.ObjectKeyFromObject(cm)
	results := make(chan error, 100)
	reconciler := reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
		if req.NamespacedName == key {
			results <- r.client.Get(ctx, key, &corev1.ConfigMap{})
		}
		return reconcile.Result{}, nil
	})
	r.Inject(t, ci.Rule{Fault: ci.PlainConflict(), Caller: ci.CallerController})
	byTest := r.Inject(t, ci.Rule{Fault: ci.Latency(time.Nanosecond), Caller: ci.CallerTest})

	_, _ = reconciler(t.Context(), reconcile.Request{NamespacedName: key})
	r.Expect(<-results).To(Succeed(), "a direct Reconcile is the test's")
	go func() { results <- r.client.Get(t.Context(), key, &corev1.ConfigMap{}) }()
	r.Expect(<-results).To(Succeed())
	r.Expect(byTest).To(ci.HaveFiredTimes(2))

	mgr, err := ctrl.NewManager(ts.Env.Config, ctrl.Options{
		Scheme: ts.Env.Client.Scheme(), Metrics: server.Options{BindAddress: "0"}, Controller: config.Controller{SkipNameValidation: ptr.To(true)},
	})
	ts.Must(t, err)
	ts.Must(t, ctrl.NewControllerManagedBy(mgr).For(&corev1.ConfigMap{}).Complete(reconciler))
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { _ = mgr.Start(t.Context()) })
	r.Eventually(results).Should(Receive(beConflict))
}

func TestLeasesAndHealthAreLeftAloneUnlessNamed(t *testing.T) {
	r := newRig(t)
	leases := func() error { return r.client.List(t.Context(), &coordinationv1.LeaseList{}) }
	health := func() error {
		return protobufClientset(r.cfg).Discovery().RESTClient().Get().AbsPath("/livez/ping").Do(t.Context()).Error()
	}
	r.add(ci.Rule{Fault: ci.Outage(0)})
	r.Expect(leases()).To(Succeed())
	r.Expect(health()).To(Succeed())
	r.Inject(t, ci.Rule{Fault: ci.PlainConflict(), Resource: "leases"})
	r.Inject(t, ci.Rule{Fault: ci.PlainConflict(), Resource: "livez"})
	r.Expect(leases()).To(beConflict)
	r.Expect(health()).To(beConflict)
}

func TestDiscoverySuffersOnlyAnOutage(t *testing.T) {
	r := newRig(t)
	discover := func() error {
		_, err := protobufClientset(r.cfg).Discovery().ServerResourcesForGroupVersion("apps/v1")
		return err
	}
	r.Inject(t, ci.Rule{Fault: ci.PlainConflict(), Times: 1})
	r.Expect(discover()).To(Succeed())
	r.Expect(r.client.List(t.Context(), &corev1.ConfigMapList{})).To(beConflict)
	r.Inject(t, ci.Rule{Fault: ci.Outage(0)})
	r.Expect(discover()).To(MatchError(ContainSubstring("connection refused")))
}

func TestNameMatchesACreate(t *testing.T) {
	eachFlavour(t, func(t *testing.T, r rig, f flavour) {
		cm := generated(ts.Namespace(t))
		r.Inject(t, ci.Rule{Fault: ci.PlainConflict(), Namespace: cm.Namespace, Name: "chosen"})
		r.Expect(f.write(r.cfg, cm)).To(Succeed())
		cm.Name = "chosen"
		r.Expect(f.write(r.cfg, cm)).To(beConflict)
	})
}

func TestRulesThatMakeNoSense(t *testing.T) {
	conflict := ci.Conflict()
	for want, rule := range map[string]ci.Rule{
		"has no Fault":             {Resource: "pods"},
		"can't happen to a create": {Fault: conflict, Verbs: []ci.Verb{ci.VerbCreate}},
		"can't happen to a get":    {Fault: ci.LostResponse(), Verbs: []ci.Verb{ci.VerbGet}},
		`no verb "PUT"`:            {Fault: conflict, Verbs: []ci.Verb{"PUT"}},
		"lower-case plural":        {Fault: conflict, Resource: "Pod"},
		"a field of its own":       {Fault: conflict, Resource: "pods/status"},
		"no namespace":             {Fault: conflict, Namespace: "*"},
		"without its namespace":    {Fault: conflict, Name: "default/a"},
		`no caller "me"`:           {Fault: conflict, Caller: "me"},
		"can't be negative":        {Fault: conflict, Times: -1},
		"from 0 to 1":              {Fault: conflict, Probability: 50},
		"not both":                 {Fault: conflict, Every: 2, Probability: 0.5},
		"without a Probability":    {Fault: conflict, Seed: 1},
		"takes no Times":           {Fault: ci.Outage(0), Times: 1},
		"above zero":               {Fault: ci.WatchLag(0)},
		"whole seconds":            {Fault: ci.TooManyRequests(time.Millisecond)},
		"name the ResourceQuota":   {Fault: ci.QuotaConflict("")},
		"can't be watched":         {Fault: ci.WatchExpired(), Subresource: "status"},
	} {
		NewWithT(t).Expect(ci.New().Add(rule)).Error().To(MatchError(ContainSubstring(want)))
	}
}

type recordingT struct {
	cleanups []func()
	failures []string
}

func (*recordingT) Helper()                             {}
func (r *recordingT) Cleanup(f func())                  { r.cleanups = append(r.cleanups, f) }
func (r *recordingT) Fatalf(format string, args ...any) { r.Errorf(format, args...) }
func (r *recordingT) Errorf(format string, args ...any) {
	r.failures = append(r.failures, fmt.Sprintf(format, args...))
}

var _ ci.TestingT = ginkgo.FullGinkgoTInterface(nil)

func TestARuleThatNeverFiredFailsWithTheNearestRequests(t *testing.T) {
	r, cm, spec := newRig(t), ts.ConfigMap(t), &recordingT{}
	rule := r.Inject(spec, ci.Rule{Fault: ci.Conflict(), Resource: "configmaps", Name: "sampel"})
	r.Expect(rule.Verify()).To(MatchError(ContainSubstring("It saw no request")))
	for i := range 20 {
		_ = r.client.Get(t.Context(), client.ObjectKey{Namespace: "default", Name: fmt.Sprint(i)}, &corev1.Secret{})
	}
	for range 2 {
		ts.Must(t, r.client.Update(t.Context(), cm))
	}
	nearest := "The nearest requests that it passed over:\n  2× update configmaps " + cm.Namespace + "/sample: another name\n"
	r.Expect(ci.HaveFired().FailureMessage(rule)).To(ContainSubstring(nearest))
	r.Expect(ci.HaveFired().Match(&runtime.Unknown{})).Error().To(MatchError(ContainSubstring("*runtime.Unknown")))

	spec.cleanups[0]()
	r.Expect(spec.failures).To(HaveExactElements(And(ContainSubstring("rule {conflict resource=configmaps name=sampel} never fired"), ContainSubstring(nearest))))
}
