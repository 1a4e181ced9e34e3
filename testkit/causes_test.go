package testkit_test

import (
	"context"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	ci "github.com/flakekit/flakekit/conflictinjector"
	"github.com/flakekit/flakekit/examples/kuberay-like/api/v1alpha1"
	ts "github.com/flakekit/flakekit/internal/testserver"
	"github.com/flakekit/flakekit/testkit"
)

// For each common cause of flakes, the usual code fails under a fault and the kit's
// passes under the same one. No outcome depends on the machine's speed: what is slow
// stays held until the test is seen to wait for it, or for longer than its timeout.
//
// An update with no retry, and a retry that can't work, are in conflictinjector's
// TestUnderOneConflict. A cache or webhook that isn't ready is in testenv's tests.

const cleanUp = "flakekit.example/clean-up"

// operate runs a controller that guards a namespace's clusters with a finalizer,
// and reports each generation as ready.
func (r *rig) operate(namespace string) {
	mgr, err := ctrl.NewManager(r.cfg, ctrl.Options{
		Scheme: r.client.Scheme(), Metrics: server.Options{BindAddress: "0"}, Controller: config.Controller{SkipNameValidation: ptr.To(true)},
		Cache: cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}},
	})
	ts.Must(r.t, err)
	c := mgr.GetClient()
	ts.Must(r.t, ctrl.NewControllerManagedBy(mgr).For(&v1alpha1.ComputeCluster{}).Complete(reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
		cluster := &v1alpha1.ComputeCluster{}
		switch err := c.Get(ctx, req.NamespacedName, cluster); {
		case err != nil:
			return ctrl.Result{}, client.IgnoreNotFound(err)
		case cluster.DeletionTimestamp != nil && controllerutil.RemoveFinalizer(cluster, cleanUp),
			cluster.DeletionTimestamp == nil && controllerutil.AddFinalizer(cluster, cleanUp):
			return ctrl.Result{}, c.Update(ctx, cluster)
		}
		cluster.Status = v1alpha1.ClusterStatus{ObservedGeneration: cluster.Generation, Conditions: []metav1.Condition{
			{Type: "Ready", Status: "True", Reason: cluster.Spec.Image, ObservedGeneration: cluster.Generation, LastTransitionTime: cluster.CreationTimestamp},
		}}
		return ctrl.Result{}, c.Status().Update(ctx, cluster)
	})))
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = mgr.Start(ctx) })
	r.t.Cleanup(func() {
		stop()
		running.Wait()
	})
}

func (r *rig) readyCluster() *v1alpha1.ComputeCluster {
	cluster := ts.Cluster(r.t)
	r.operate(cluster.Namespace)
	r.Eventually(testkit.Fetch(r.ctx, r.client, cluster)).Should(And(testkit.HaveFinalizer(cleanUp), testkit.HaveCondition("Ready", "True")))
	return cluster
}

var slowController = ci.Rule{Fault: ci.Gate(), Caller: ci.CallerController, Verbs: writes}

// releaseWhenAwaited lets rule go once the test has been seen to poll.
func (r *rig) releaseWhenAwaited(rule *ci.Handle) {
	poll := r.injector.Inject(r.t, ci.Rule{Fault: ci.Latency(time.Nanosecond), Caller: ci.CallerTest, Verbs: []ci.Verb{ci.VerbGet}, Every: 3})
	go func() {
		for poll.Fired() == 0 && r.ctx.Err() == nil {
			time.Sleep(time.Millisecond)
		}
		rule.Remove()
	}()
}

// releasing calls release at the third read.
type releasing struct {
	client.Reader
	reads   *int
	release func()
}

func (r releasing) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	*r.reads++
	if *r.reads == 3 {
		r.release()
	}
	return r.Reader.Get(ctx, key, obj, opts...)
}

func TestCauseStaleCache(t *testing.T) {
	r, cm := newRig(t), ts.ConfigMap(t)
	cached := r.cached(cm)
	lag := func() client.Reader {
		rule := r.injector.Inject(t, ci.Rule{Fault: ci.WatchLag(time.Hour)})
		return releasing{cached, new(int), func() {
			r.Eventually(rule).Should(ci.HaveFired())
			rule.Remove()
		}}
	}
	read := testkit.Fetch(r.ctx, cached, cm)

	reader := lag()
	r.Expect(testkit.Update(r.ctx, r.client, cm, appending(cm, "x"))).To(Succeed())
	r.Expect(read()).NotTo(HaveField("Data", cm.Data), "the usual read after a write")
	r.Expect(testkit.WaitForCache(r.ctx, reader, cm)).To(Succeed())
	r.Expect(read()).To(HaveField("Data", cm.Data))

	reader = lag()
	r.Expect(testkit.DeleteAndWait(r.ctx, r.client, cm)).To(Succeed())
	r.Expect(read()).NotTo(testkit.BeGone(), "the usual read after a delete")
	r.Expect(testkit.WaitForCacheDeletion(r.ctx, reader, cm)).To(Succeed())
	r.Expect(read()).To(testkit.BeGone())
}

func TestCauseStateLeftByAnEarlierSpec(t *testing.T) {
	r := newRig(t)
	cluster := r.readyCluster()
	next := &v1alpha1.ComputeCluster{ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Namespace, Name: cluster.Name}, Spec: cluster.Spec}
	slow, err := r.injector.Add(slowController)
	ts.Must(t, err)

	ts.Must(t, r.client.Delete(r.ctx, cluster))
	r.Expect(r.client.Create(r.ctx, next)).To(beAlreadyExists, "the usual AfterEach, and the next spec's BeforeEach")

	r.releaseWhenAwaited(slow)
	r.Expect(testkit.DeleteAndWait(r.ctx, r.client, cluster)).To(Succeed())
	r.Expect(r.client.Create(r.ctx, next)).To(Succeed())
}

func TestCauseAssertingTooEarly(t *testing.T) {
	r := newRig(t)
	cluster := r.readyCluster()
	slow := r.injector.Inject(t, slowController)
	r.Expect(testkit.Update(r.ctx, r.client, cluster, func() error { cluster.Spec.Image = "new"; return nil })).To(Succeed())
	r.Eventually(slow).Should(ci.HaveFired())
	reason := func() string { return ts.Stored(t, cluster).Status.Conditions[0].Reason }

	r.Eventually(testkit.Fetch(r.ctx, r.client, cluster)).Should(HaveField("Status.Conditions", ContainElement(HaveField("Status", metav1.ConditionTrue))))
	r.Expect(reason()).NotTo(Equal("new"), "the usual wait took the old generation's Ready")

	r.releaseWhenAwaited(slow)
	r.Eventually(testkit.Fetch(r.ctx, r.client, cluster)).Should(testkit.HaveCondition("Ready", "True"))
	r.Expect(reason()).To(Equal("new"))
}

func TestCauseControllerGetsThereFirst(t *testing.T) {
	// The test wants to see a new object before the controller has touched it, and
	// is slow: its read is held until the controller has done what it can.
	untouched := func(r *rig, controllerDone func(*v1alpha1.ComputeCluster) bool) bool {
		cluster := ts.Cluster(r.t)
		r.operate(cluster.Namespace)
		slowTest := r.injector.Inject(r.t, ci.Rule{Fault: ci.Gate(), Caller: ci.CallerTest, Verbs: []ci.Verb{ci.VerbGet}})
		done := make(chan error)
		seen := cluster.DeepCopy()
		go func() { done <- r.client.Get(r.ctx, client.ObjectKeyFromObject(seen), seen) }()
		r.Eventually(func() bool { return slowTest.Held() == 1 && controllerDone(ts.Stored(r.t, cluster)) }).Should(BeTrue())
		slowTest.Remove()
		r.Expect(<-done).To(Succeed())
		return len(seen.Finalizers) == 0
	}
	r := newRig(t)
	r.Expect(untouched(r, func(c *v1alpha1.ComputeCluster) bool { return len(c.Finalizers) > 0 })).To(BeFalse())

	r = newRig(t)
	hold := r.injector.Inject(t, slowController)
	r.Expect(untouched(r, func(*v1alpha1.ComputeCluster) bool { return hold.Held() == 1 })).To(BeTrue())
}

func TestCauseTightTimeout(t *testing.T) {
	r, cm := newRig(t), ts.ConfigMap(t)
	r.injector.Inject(t, ci.Rule{Fault: ci.Latency(300 * time.Millisecond)})
	get := func(limit time.Duration) error {
		ctx, cancel := context.WithTimeout(r.ctx, limit)
		defer cancel()
		return r.client.Get(ctx, client.ObjectKeyFromObject(cm), &corev1.ConfigMap{})
	}
	t.Setenv("TESTKIT_TIMEOUT_SCALE", " 600\r")
	r.Expect(get(100 * time.Millisecond)).To(MatchError(context.DeadlineExceeded))
	r.Expect(get(testkit.Timeout(100 * time.Millisecond))).To(Succeed())

	t.Setenv("TESTKIT_TIMEOUT_SCALE", "1,5")
	r.Expect(testkit.Update(r.ctx, r.client, cm, appending(cm, "x"))).To(MatchError(ContainSubstring(`TESTKIT_TIMEOUT_SCALE is "1,5"`)))
	r.Expect(func() { testkit.Timeout(time.Second) }).To(PanicWith(ContainSubstring("such as 3 or 1.5")))
}
