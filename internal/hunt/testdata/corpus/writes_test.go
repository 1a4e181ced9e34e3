//go:build corpus

// Each way of writing an update is marked with the verdict that it should get.
package corpus_test

import (
	"testing"
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// check ends a test only when the controller has been, so that every trace has its rival.
func check(t *testing.T, cm *corev1.ConfigMap, err error) {
	t.Helper()
	if cm.Data["kind"] == "managed" {
		waitUntilSeen(cm)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestAlwaysFails(t *testing.T) { t.Fatal("with no fault") }

func TestNoRetry(t *testing.T) {
	cm := refetch(create(k8s, "no-retry", "managed"))
	check(t, cm, k8s.Update(ctx, changed(cm))) // want: race with no retry; reconciler
}

func TestSleepsAndHopes(t *testing.T) {
	cm := create(k8s, "sleeps", "managed")
	time.Sleep(100 * time.Millisecond)
	locked := client.MergeFromWithOptions(refetch(cm).DeepCopy(), client.MergeFromWithOptimisticLock{})
	check(t, cm, k8s.Patch(ctx, changed(cm), locked)) // want: race with no retry; reconciler
}

func TestRetryWithoutRefetch(t *testing.T) {
	cm := changed(refetch(create(k8s, "no-refetch", "managed")))
	check(t, cm, retry.RetryOnConflict(retry.DefaultRetry, func() error {
		return k8s.Update(ctx, cm) // want: race with a retry that can't succeed; reconciler
	}))
}

func TestScheduler(t *testing.T) {
	cm := create(k8s, "scheduled", "scheduled")
	for refetch(cm).Data["at"] == "" {
		time.Sleep(20 * time.Millisecond)
	}
	check(t, cm, k8s.Update(ctx, changed(cm))) // want: race with no retry; scheduler
}

// No run without a fault shows its rival.
func TestRivalOnATimer(t *testing.T) {
	cm := create(k8s, "expires", "expires")
	defer k8s.Delete(ctx, cm)
	check(t, cm, k8s.Update(ctx, changed(cm))) // want: race with no retry; timer
}

func helper(cm *corev1.ConfigMap) error {
	return k8s.Update(ctx, changed(refetch(cm))) // want: race with no retry; reconciler
}

func TestHelper(t *testing.T) {
	t.Run("bare", func(t *testing.T) {
		cm := create(k8s, "helper-bare", "managed")
		check(t, cm, helper(cm)) // caller
	})
}

func TestHelperInARetry(t *testing.T) {
	cm := create(k8s, "helper-retried", "managed")
	check(t, cm, retry.RetryOnConflict(retry.DefaultRetry, func() error { return helper(cm) }))
}

func TestRetry(t *testing.T) {
	t.Parallel()
	cm := create(k8s, "retry", "managed")
	check(t, cm, retry.RetryOnConflict(retry.DefaultRetry, func() error {
		return k8s.Update(ctx, changed(refetch(cm))) // want: sound
	}))
}

func TestRetryRunsOut(t *testing.T) {
	cm := create(k8s, "busy", "busy")
	defer heartbeat(cm.Name)()
	for range 4 {
		waitUntilSeen(cm)
		must(0, k8s.Patch(ctx, cm, client.RawPatch("application/merge-patch+json", []byte(`{"data":{"seen":null}}`))))
	}
	check(t, cm, retry.RetryOnConflict(retry.DefaultRetry, func() error {
		return k8s.Update(ctx, changed(refetch(cm))) // want: race with a retry that runs out; heartbeat
	}))
}

func TestExpectInsideEventually(t *testing.T) {
	g, cm := gomega.NewWithT(t), create(k8s, "outer-expect", "managed")
	defer waitUntilSeen(cm)
	g.Eventually(func(gomega.Gomega) {
		g.Expect(k8s.Update(ctx, changed(refetch(cm)))).To(gomega.Succeed()) // want: race with a retry that can't succeed; reconciler
	}).Should(gomega.Succeed())
}

func TestExpectsItsConflict(t *testing.T) {
	cm := create(k8s, "expects", "managed")
	stale := cm.DeepCopy()
	waitUntilSeen(cm)
	if err := k8s.Update(ctx, changed(stale)); !apierrors.IsConflict(err) { // want: sound
		t.Fatal(err)
	}
}

func TestWaitsForTheRival(t *testing.T) {
	cm := waitUntilSeen(create(k8s, "waits", "managed"))
	check(t, cm, k8s.Update(ctx, changed(cm))) // want: unguarded
}

func TestNoRival(t *testing.T) {
	cm := create(k8s, "alone", "alone")
	check(t, cm, k8s.Update(ctx, changed(cm))) // want: no-rival
}

func TestDirectReconcile(t *testing.T) {
	cm := create(k8s, "direct", "direct")
	must(reconciler{k8s, "direct"}.Reconcile(ctx, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(cm)}))
	check(t, cm, k8s.Update(ctx, changed(refetch(cm)))) // want: no-rival
}

func TestSameNameOnAnotherServer(t *testing.T) {
	here, there := create(k8s, "twin", "managed"), create(another, "twin", "unmanaged")
	check(t, here, another.Update(ctx, changed(there))) // want: no-rival
}

func TestIgnored(t *testing.T) {
	cm := waitUntilSeen(create(k8s, "ignored", "managed"))
	//flakekit:ignore it has waited
	check(t, cm, k8s.Update(ctx, changed(cm))) // want: ignored
}

func TestLoopAndCleanUp(t *testing.T) {
	cm := waitUntilSeen(create(k8s, "loop", "managed"))
	defer k8s.Delete(ctx, cm)
	for range 2 { // The first time round is safe, and wakes the controller for the second.
		delete(refetch(cm).Data, "seen")
		if err := k8s.Update(ctx, changed(cm)); err != nil { // want: race with no retry; reconciler
			t.Fatal(err)
		}
	}
	waitUntilSeen(cm)
}

type suite struct{}

func (suite) TestMethod(t *testing.T) {
	cm := waitUntilSeen(create(k8s, "method", "managed"))
	_ = k8s.Update(ctx, changed(cm)) // want: undecided
	t.Fatal("with no fault")
}

func TestSuite(t *testing.T) { t.Run("TestMethod", suite{}.TestMethod) }

func TestGinkgo(t *testing.T) { ginkgo.RunSpecs(t, "corpus") }

var _ = ginkgo.Describe("a spec", func() {
	finish := func(cm *corev1.ConfigMap, err error) {
		if waitUntilSeen(cm); err != nil {
			ginkgo.Fail(err.Error(), 1)
		}
	}
	ginkgo.It("races", func() {
		cm := refetch(create(k8s, "spec-races", "managed"))
		finish(cm, k8s.Update(ctx, changed(cm))) // want: race with no retry; reconciler
	})
	ginkgo.It("retries", func() {
		cm := create(k8s, "spec-retries", "managed")
		finish(cm, retry.RetryOnConflict(retry.DefaultRetry, func() error {
			return k8s.Update(ctx, changed(refetch(cm))) // want: sound
		}))
	})
})
