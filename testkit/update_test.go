package testkit_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ci "github.com/flakekit/flakekit/conflictinjector"
	"github.com/flakekit/flakekit/examples/kuberay-like/api/v1alpha1"
	ts "github.com/flakekit/flakekit/internal/testserver"
	"github.com/flakekit/flakekit/testkit"
)

type modifier func(context.Context, client.Client, client.Object, func() error, ...testkit.Option) error

func createOrUpdate(ctx context.Context, c client.Client, obj client.Object, mutate func() error, opts ...testkit.Option) error {
	_, err := testkit.CreateOrUpdate(ctx, c, obj, mutate, opts...)
	return err
}

func eachModifier(t *testing.T, test func(*rig, modifier, *corev1.ConfigMap)) {
	for name, modify := range map[string]modifier{"Update": testkit.Update, "Patch": testkit.Patch, "CreateOrUpdate": createOrUpdate} {
		t.Run(name, func(t *testing.T) { test(newRig(t), modify, ts.ConfigMap(t)) })
	}
}

func TestAppendLandsOnceAndKeepsTheRivals(t *testing.T) {
	eachModifier(t, func(r *rig, modify modifier, cm *corev1.ConfigMap) {
		calls := 0
		cm.Data["stale"] = "set outside mutate"
		r.Expect(modify(r.ctx, r.client, cm, func() error {
			calls++
			if calls == 1 {
				r.rival(cm, "rival,")
				cm.Labels = map[string]string{"first-attempt": "only"}
			}
			return appending(cm, "mine")()
		})).To(Succeed())
		r.Expect(calls).To(Equal(2))
		r.Expect(cm.Data).To(Equal(map[string]string{"log": "rival,mine"}))
		r.Expect(cm.Labels).To(BeEmpty())
		r.Expect(ts.Stored(r.t, cm)).To(Equal(cm))
	})
}

func TestTwentyConcurrentWritersAllLand(t *testing.T) {
	eachModifier(t, func(r *rig, modify modifier, cm *corev1.ConfigMap) {
		var wg sync.WaitGroup
		errs, want := make([]error, 20), make([]string, 20)
		for i := range errs {
			mine := cm.DeepCopy()
			want[i] = fmt.Sprint(i)
			wg.Go(func() { errs[i] = modify(r.ctx, r.client, mine, appending(mine, " "+want[i])) })
		}
		wg.Wait()
		r.Expect(errors.Join(errs...)).To(Succeed())
		r.Expect(strings.Fields(r.log(cm))).To(ConsistOf(want))
	})
}

func TestStatusOfTypedAndUnstructured(t *testing.T) {
	for name, modify := range map[string]modifier{"UpdateStatus": testkit.UpdateStatus, "PatchStatus": testkit.PatchStatus} {
		t.Run(name, func(t *testing.T) {
			r, cluster := newRig(t), ts.Cluster(t)
			r.inject(ci.Conflict(), 2)
			r.inject(ci.LostResponse(), 1)
			r.Expect(modify(r.ctx, r.client, cluster, func() error { cluster.Status.ReadyWorkers++; return nil }, transient)).To(Succeed())

			u := &unstructured.Unstructured{}
			u.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("ComputeCluster"))
			u.SetNamespace(cluster.Namespace)
			u.SetName(cluster.Name)
			r.inject(ci.Conflict(), 2)
			r.inject(ci.LostResponse(), 1)
			r.Expect(modify(r.ctx, r.client, u, func() error {
				n, _, _ := unstructured.NestedInt64(u.Object, "status", "readyWorkers")
				return unstructured.SetNestedField(u.Object, n+10, "status", "readyWorkers")
			}, transient)).To(Succeed())
			r.Expect(ts.Stored(t, cluster).Status.ReadyWorkers).To(BeEquivalentTo(11))
			r.Expect(u.GetResourceVersion()).To(Equal(ts.Stored(t, cluster).ResourceVersion))
		})
	}
}

func TestEndlessConflictNamesTheObjectAndAttempts(t *testing.T) {
	eachModifier(t, func(r *rig, modify modifier, cm *corev1.ConfigMap) {
		rule := r.inject(ci.Conflict(), 0)
		r.Expect(modify(r.ctx, r.client, cm, appending(cm, "x"), thrice)).To(And(beConflict, Not(beUnknown),
			MatchError(ContainSubstring("ConfigMap "+cm.Namespace+"/sample failed after 3 attempts: Operation cannot be fulfilled"))))
		r.Expect(rule).To(ci.HaveFiredTimes(3))
	})
}

func TestBackoffEndsWithTheContext(t *testing.T) {
	r, cm := newRig(t), ts.ConfigMap(t)
	ctx, cancel := context.WithCancel(r.ctx)
	err := testkit.Retry(ctx, func(context.Context) error {
		cancel()
		return apierrors.NewConflict(corev1.Resource("configmaps"), "a", errors.New("stale"))
	}, testkit.WithBackoff(wait.Backoff{Steps: 5, Duration: time.Hour}))
	r.Expect(err).To(And(MatchError(context.Canceled), beConflict))
	r.Expect(testkit.Update(ctx, r.client, cm, appending(cm, "x"))).To(And(MatchError(context.Canceled), Not(beUnknown)))
}

func TestOtherErrorsReturnAtOnce(t *testing.T) {
	r, cm := newRig(t), ts.ConfigMap(t)
	update := func(mutate func() error) error { return testkit.Update(r.ctx, r.client, cm, mutate, transient) }
	own := apierrors.NewConflict(corev1.Resource("pods"), "other", errors.New("mutate's own"))
	r.Expect(update(func() error { return own })).To(And(MatchError(own), beFirstAttempt))
	r.Expect(update(func() error { cm.Data["not valid"] = ""; return nil })).To(And(MatchError(apierrors.IsInvalid, "IsInvalid"), beFirstAttempt))
	r.Expect(update(func() error { cm.ResourceVersion = ""; return nil })).To(MatchError(ContainSubstring("don't replace it with another copy")))
	r.Expect(update(nil)).To(MatchError(ContainSubstring("mutate is nil")))
	r.Expect(testkit.Update(r.ctx, r.client, (*corev1.Pod)(nil), nil)).To(MatchError(ContainSubstring("the object is nil")))

	r.inject(ci.TooManyRequests(0), 1)
	r.Expect(testkit.Update(r.ctx, r.client, cm, appending(cm, "x"))).To(And(MatchError(apierrors.IsTooManyRequests, "429"), beFirstAttempt))
	ts.Must(t, r.client.Delete(r.ctx, cm))
	r.Expect(update(appending(cm, "x"))).To(And(beNotFound, beFirstAttempt))
	r.Expect(cm.Name).To(Equal("sample"), "a failed read leaves the object alone")
}

func TestQuotaConflictResendsWithoutMutatingAgain(t *testing.T) {
	eachModifier(t, func(r *rig, modify modifier, cm *corev1.ConfigMap) {
		r.inject(ci.QuotaConflict("team"), 2)
		calls := 0
		r.Expect(modify(r.ctx, r.client, cm, func() error { calls++; return appending(cm, "x")() })).To(Succeed())
		r.Expect(calls).To(Equal(1))
		r.Expect(r.log(cm)).To(Equal("x"))
	})
}

func TestAStaleWriteToAQuotaIsRefetched(t *testing.T) {
	r := newRig(t)
	quota := ts.Create(t, &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: ts.Namespace(t), Name: "team"}})
	r.inject(ci.Conflict(), 1)
	r.Expect(testkit.Update(r.ctx, r.client, quota, func() error { quota.Labels = map[string]string{"a": "b"}; return nil }, thrice)).To(Succeed())
}

func TestUpdateOfACRD(t *testing.T) {
	r := newRig(t)
	crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "computeservices.compute.flakekit.example"}}
	r.inject(ci.Conflict(), 1)
	r.Expect(testkit.CreateOrUpdate(r.ctx, r.client, crd, func() error {
		metav1.SetMetaDataAnnotation(&crd.ObjectMeta, "was", crd.ResourceVersion)
		return nil
	})).To(BeEquivalentTo("updated"))
}

func TestLaggingCacheConverges(t *testing.T) {
	eachModifier(t, func(r *rig, modify modifier, cm *corev1.ConfigMap) {
		cached := r.cached(cm)
		lag, err := r.injector.Add(ci.Rule{Fault: ci.WatchLag(time.Hour)})
		ts.Must(r.t, err)
		r.rival(cm, "rival,")
		r.Expect(modify(r.ctx, cached, cm, appending(cm, "never"), thrice)).To(beConflict)
		r.Expect(modify(r.ctx, cached, cm, appending(cm, "live,"), thrice, testkit.WithReader(r.client))).To(Succeed())

		lag.Remove()
		// Far longer than client-go's default retry lasts.
		r.injector.Inject(r.t, ci.Rule{Fault: ci.WatchLag(300 * time.Millisecond)})
		r.rival(cm, "rival,")
		r.Expect(modify(r.ctx, cached, cm, appending(cm, "cached"))).To(Succeed())
		r.Expect(r.log(cm)).To(Equal("rival,live,rival,cached"))

		fresh := ts.Create(r.t, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: cm.Namespace, Name: "not-cached-yet"}})
		r.Expect(modify(r.ctx, cached, fresh, appending(fresh, "x"))).To(Succeed())
		r.Expect(r.log(fresh)).To(Equal("x"))
	})
}

func TestMissingFromCacheAndServerFailsAtOnce(t *testing.T) {
	r, cm := newRig(t), ts.ConfigMap(t)
	cached := r.cached(cm)
	cm.Name = "missing"
	r.Expect(testkit.Update(r.ctx, cached, cm, appending(cm, "x"))).To(And(beNotFound, beFirstAttempt))
}

func TestGetResourceFuncDropsOldContent(t *testing.T) {
	r, cm := newRig(t), ts.ConfigMap(t)
	into := &corev1.ConfigMap{Data: map[string]string{"old": "entry"}}
	r.Expect(testkit.GetResourceFunc(r.ctx, r.client, client.ObjectKeyFromObject(cm), into)()).To(Succeed())
	r.Expect(into).To(Equal(cm))
}

func TestRetryGivesEach409ItsResponse(t *testing.T) {
	r, cm := newRig(t), ts.ConfigMap(t)
	retry := func(fn func(context.Context) error) error { return testkit.Retry(r.ctx, fn, thrice) }
	update := func(ctx context.Context) error { return r.client.Update(ctx, ts.Stored(t, cm)) }
	r.inject(ci.Conflict(), 2)
	r.Expect(retry(update)).To(Succeed())
	r.inject(ci.QuotaConflict("team"), 2)
	r.Expect(retry(update)).To(Succeed())

	r.Expect(retry(func(ctx context.Context) error {
		return r.client.Apply(ctx, applycorev1.ConfigMap(cm.Name, cm.Namespace).WithData(map[string]string{"log": "x"}), client.FieldOwner("other"))
	})).To(And(beConflict, beFirstAttempt))
	r.Expect(retry(func(ctx context.Context) error {
		return r.client.Delete(ctx, cm, client.Preconditions(*metav1.NewUIDPreconditions("another")))
	})).To(And(beConflict, beFirstAttempt))
	r.Expect(retry(func(ctx context.Context) error {
		return r.client.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: cm.Namespace, Name: cm.Name}})
	})).To(And(beAlreadyExists, beFirstAttempt))
}
