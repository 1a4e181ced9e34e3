package snippets

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/flakekit/flakekit/examples/kuberay-like/api/v1alpha1"
	"github.com/flakekit/flakekit/testkit"
)

// These are the examples of docs/causes.md: for each cause the flaky code, and then its fix.

const finalizer = "example.com/clean-up"

var (
	ctx                 context.Context
	log                 logr.Logger
	mgr                 ctrl.Manager
	c                   client.Client
	key                 client.ObjectKey
	cluster             *v1alpha1.ComputeCluster
	pod                 *corev1.Pod
	cachedPods          corev1.PodList
	secret              *corev1.Secret
	mails               []string
	isReady             func() bool
	readChangeAndUpdate func() error
)

// unretried-write
func _() {
	Expect(c.Get(ctx, key, pod)).To(Succeed())
	pod.Labels["tier"] = "web"
	Expect(c.Update(ctx, pod)).To(Succeed())
}

// unretried-write, fixed
func _() {
	Expect(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if err := c.Get(ctx, key, pod); err != nil {
			return err
		}
		pod.Labels["tier"] = "web"
		return c.Update(ctx, pod)
	})).To(Succeed())
}

// broken-retry
func _() {
	pod.Labels["tier"] = "web"
	Eventually(func() error { return c.Update(ctx, pod) }).Should(Succeed())
}

// broken-retry, fixed
func _() {
	Eventually(func(g Gomega) {
		g.Expect(c.Get(ctx, key, pod)).To(Succeed())
		pod.Labels["tier"] = "web"
		g.Expect(c.Update(ctx, pod)).To(Succeed())
	}).Should(Succeed())
}

// exhausted-retry
func _() {
	Expect(retry.RetryOnConflict(retry.DefaultRetry, readChangeAndUpdate)).To(Succeed())
}

// exhausted-retry, fixed
func _() {
	before := pod.DeepCopy()
	pod.Labels["tier"] = "web"
	Expect(c.Patch(ctx, pod, client.MergeFrom(before))).To(Succeed())
}

// early-assertion
func _() {
	Expect(c.Create(ctx, cluster)).To(Succeed())
	Expect(c.Get(ctx, key, cluster)).To(Succeed())
	Expect(cluster.Status.DesiredWorkers).To(BeEquivalentTo(3))
}

// early-assertion, fixed
func _() {
	Expect(c.Create(ctx, cluster)).To(Succeed())
	Eventually(func(g Gomega) {
		g.Expect(c.Get(ctx, key, cluster)).To(Succeed())
		g.Expect(cluster.Status.DesiredWorkers).To(BeEquivalentTo(3))
	}).Should(Succeed())
}

// early-action
func _() {
	Expect(c.Create(ctx, cluster)).To(Succeed())
	Expect(c.Delete(ctx, cluster)).To(Succeed())
	Expect(c.Get(ctx, key, cluster)).To(Succeed(), "the finalizer holds it")
}

// early-action, fixed
func _() {
	Expect(c.Create(ctx, cluster)).To(Succeed())
	Eventually(testkit.Fetch(ctx, c, cluster)).Should(testkit.HaveFinalizer(finalizer))
	Expect(c.Delete(ctx, cluster)).To(Succeed())
}

// stale-read
func _() {
	Expect(c.Create(ctx, pod)).To(Succeed())
	Expect(mgr.GetClient().Get(ctx, key, pod)).To(Succeed())
}

// stale-read, fixed
func _() {
	Expect(c.Create(ctx, pod)).To(Succeed())
	Expect(mgr.GetAPIReader().Get(ctx, key, pod)).To(Succeed())
}

// event-order
func _() {
	Expect(c.Create(ctx, secret)).To(Succeed())
	Expect(c.Create(ctx, cluster)).To(Succeed()) // Its controller reads the Secret.
}

// event-order, fixed
func _() {
	Expect(c.Create(ctx, secret)).To(Succeed())
	Expect(testkit.WaitForCache(ctx, mgr.GetCache(), secret)).To(Succeed())
	Expect(c.Create(ctx, cluster)).To(Succeed())
}

// missed-state
func _() {
	Expect(c.Create(ctx, cluster)).To(Succeed())
	Expect(c.Get(ctx, key, cluster)).To(Succeed())
	Expect(cluster.Status.DesiredWorkers).To(BeZero())
}

// missed-state, fixed
func _() {
	Expect(c.Create(ctx, cluster)).To(Succeed())
	Expect(cluster.Status.DesiredWorkers).To(BeZero())
}

// tight-timeout
func _() {
	Eventually(isReady, "500ms").Should(BeTrue())
}

// tight-timeout, fixed
func _() {
	Eventually(isReady, "10s").Should(BeTrue())
}

// leftover
func _() {
	AfterEach(func() { Expect(c.Delete(ctx, cluster)).To(Succeed()) })
}

// leftover, fixed
func _() {
	AfterEach(func() { Expect(testkit.DeleteAndWait(ctx, c, cluster)).To(Succeed()) })
}

// test-order
func _() {
	It("sends a mail", func() { mails = append(mails, "ready") })
	It("sends none", func() { Expect(mails).To(BeEmpty()) })
}

// test-order, fixed
func _() {
	BeforeEach(func() { mails = nil })
}

// not-ready
func _() {
	go func() { _ = mgr.Start(ctx) }()
	Expect(c.Create(ctx, cluster)).To(Succeed()) // It calls a webhook.
}

// not-ready, fixed
func _() {
	go func() { _ = mgr.Start(ctx) }()
	Eventually(func() error { return mgr.GetWebhookServer().StartedChecker()(nil) }).Should(Succeed())
}

// dropped-error
func _() (ctrl.Result, error) {
	if err := c.Status().Update(ctx, cluster); err != nil {
		log.Error(err, "updating the status")
	}
	return ctrl.Result{}, nil
}

// dropped-error, fixed
func _() (ctrl.Result, error) {
	return ctrl.Result{}, c.Status().Update(ctx, cluster)
}

// lost-update
func _() (ctrl.Result, error) {
	before := cluster.DeepCopy()
	controllerutil.AddFinalizer(cluster, finalizer)
	return ctrl.Result{}, c.Patch(ctx, cluster, client.MergeFrom(before))
}

// lost-update, fixed
func _() (ctrl.Result, error) {
	before := cluster.DeepCopy()
	controllerutil.AddFinalizer(cluster, finalizer)
	return ctrl.Result{}, c.Patch(ctx, cluster, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

// repeated-action
func _() (ctrl.Result, error) {
	if len(cachedPods.Items) == 0 {
		pod.GenerateName = cluster.Name + "-"
		return ctrl.Result{}, c.Create(ctx, pod)
	}
	return ctrl.Result{}, nil
}

// repeated-action, fixed
func _() (ctrl.Result, error) {
	pod.Name = cluster.Name + "-head"
	return ctrl.Result{}, client.IgnoreAlreadyExists(c.Create(ctx, pod))
}

// map-order
func _() {
	Expect(slices.Collect(maps.Keys(pod.Labels))).To(Equal([]string{"app", "tier"}))
}

// map-order, fixed
func _() {
	Expect(slices.Collect(maps.Keys(pod.Labels))).To(ConsistOf("app", "tier"))
}

// clock-edge
func _() {
	stamp := metav1.Now()
	Expect(stamp.Unix()).To(Equal(time.Now().Unix()))
}

// clock-edge, fixed
func _() {
	stamp := metav1.Now()
	Expect(stamp.Time).To(BeTemporally("~", time.Now(), time.Minute))
}

// data-race
func _() {
	go func() { mails = append(mails, "ready") }()
	Eventually(func() []string { return mails }).Should(HaveLen(1))
}

// data-race, fixed
func _() {
	sent := make(chan string, 1)
	go func() { sent <- "ready" }()
	Eventually(sent).Should(Receive())
}
