package testkit_test

import (
	"context"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	ts "github.com/flakekit/flakekit/internal/testserver"
	"github.com/flakekit/flakekit/testkit"
)

func TestAForgottenNamespaceIsNotGone(t *testing.T) {
	r, cm := newRig(t), ts.ConfigMap(t)
	informers, err := cache.New(r.cfg, cache.Options{Mapper: r.client.RESTMapper()})
	ts.Must(t, err)
	go func() { _ = informers.Start(r.ctx) }()
	cached, err := client.New(r.cfg, client.Options{Mapper: r.client.RESTMapper(), Cache: &client.CacheOptions{Reader: informers}})
	ts.Must(t, err)
	r.Eventually(testkit.Fetch(r.ctx, informers, cm)).ShouldNot(testkit.BeGone())
	for _, reader := range []client.Reader{informers, cached, fake.NewClientBuilder().WithObjects(cm.DeepCopy()).Build()} {
		forgetful := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: cm.Name}}
		r.Expect(testkit.Fetch(r.ctx, reader, forgetful)()).Error().To(MatchError(ContainSubstring("has no namespace")))
		r.Expect(testkit.WaitForCacheDeletion(r.ctx, reader, forgetful)).To(MatchError(ContainSubstring("has no namespace")))
		r.Expect(testkit.Fetch(r.ctx, reader, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: cm.Namespace}})()).Error().To(MatchError(ContainSubstring("has no name")))
		r.Expect(testkit.Fetch(r.ctx, reader, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "never-made"}})()).To(testkit.BeGone())
	}
	// This client fills the namespace in.
	r.Expect(testkit.Fetch(r.ctx, client.NewNamespacedClient(r.client, ts.Namespace(t)), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: cm.Name}})()).To(testkit.BeGone())
}

func TestCreateOrUpdateReportsAsControllerutilDoes(t *testing.T) {
	g, cm := NewWithT(t), ts.ConfigMap(t)
	for name, c := range map[string]client.Client{
		"live": ts.Env.Client, "dry run": client.NewDryRunClient(ts.Env.Client), "fake": fake.NewClientBuilder().WithObjects(cm.DeepCopy()).Build(),
	} {
		obj := cm.DeepCopy()
		g.Expect(c.Get(t.Context(), client.ObjectKeyFromObject(cm), obj)).To(Succeed())
		version := obj.ResourceVersion
		g.Expect(testkit.CreateOrUpdate(t.Context(), c, obj, nil)).To(Equal(controllerutil.OperationResultNone), name)
		g.Expect(testkit.Fetch(t.Context(), c, obj)()).To(HaveField("ResourceVersion", version), name)
		g.Expect(testkit.CreateOrUpdate(t.Context(), c, obj, appending(obj, "x"))).To(Equal(controllerutil.OperationResultUpdated), name)
	}
}

func TestUnstructuredWithGoValues(t *testing.T) {
	g := NewWithT(t)
	namespace := ts.Namespace(t)
	lease := func() *unstructured.Unstructured {
		return &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "spec": map[string]any{"leaseTransitions": 1},
			"metadata": map[string]any{"name": "a", "namespace": namespace, "labels": map[string]string{"a": "b"}},
		}}
	}
	obj := lease()
	setSpec := func() error {
		obj.Object["spec"] = map[string]any{"leaseTransitions": 1}
		return nil
	}
	g.Expect(testkit.CreateOrUpdate(t.Context(), ts.Env.Client, obj, setSpec)).To(Equal(controllerutil.OperationResultCreated))
	g.Expect(testkit.CreateOrUpdate(t.Context(), ts.Env.Client, obj, setSpec)).To(Equal(controllerutil.OperationResultNone))
	g.Expect(testkit.DeleteAndWait(t.Context(), ts.Env.Client, lease())).To(Succeed())
	g.Expect(testkit.Fetch(t.Context(), ts.Env.Client, obj)()).To(testkit.BeGone())
}

func TestObservedGenerationAsAString(t *testing.T) {
	g := NewWithT(t)
	at := func(observed string) *unstructured.Unstructured {
		return &unstructured.Unstructured{Object: map[string]any{
			"kind": "Rollout", "metadata": map[string]any{"name": "a", "generation": int64(2)},
			"status": map[string]any{"observedGeneration": observed, "conditions": []any{map[string]any{"type": "Ready", "status": "True"}}},
		}}
	}
	g.Expect(at("2")).To(And(testkit.HaveCondition("Ready", "True"), testkit.HaveObservedGeneration()))
	g.Expect(at("1")).NotTo(Or(testkit.HaveCondition("Ready", "True"), testkit.HaveObservedGeneration()))
	g.Expect(at("5f6d")).To(testkit.HaveCondition("Ready", "True"))
	g.Expect(testkit.HaveObservedGeneration().Match(at("5f6d"))).Error().To(MatchError(ContainSubstring(`is "5f6d", which is no number`)))
	odd := at("2")
	odd.Object["status"] = map[string]any{"conditions": "fine"}
	g.Expect(testkit.HaveCondition("Ready", "True").Match(odd)).Error().To(MatchError(ContainSubstring("status.conditions is a JSON string")))
}

func TestCreateWithAResourceVersionIsPlainlyRejected(t *testing.T) {
	cm := ts.ConfigMap(t)
	cm.Name, cm.UID = "copy", ""
	NewWithT(t).Expect(testkit.Create(t.Context(), ts.Env.Client, cm, transient)).To(And(MatchError(ContainSubstring("resourceVersion should not be set")), Not(beUnknown)))
}

// Only Kubernetes 1.30 answers so. The fake takes the second request, which later servers would refuse.
func TestMarkJobCompleteWhereTheInterimConditionIsRefused(t *testing.T) {
	g, job := NewWithT(t), &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: "a"}}
	c := fake.NewClientBuilder().WithObjects(job).WithStatusSubresource(job).WithInterceptorFuncs(interceptor.Funcs{
		SubResourceUpdate: func(ctx context.Context, c client.Client, _ string, obj client.Object, opts ...client.SubResourceUpdateOption) error {
			if slices.ContainsFunc(obj.(*batchv1.Job).Status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == batchv1.JobSuccessCriteriaMet }) {
				return apierrors.NewInvalid(schema.GroupKind{Group: "batch", Kind: "Job"}, "a", field.ErrorList{
					field.Invalid(field.NewPath("status", "conditions"), nil, "cannot set SuccessCriteriaMet to NonIndexed Job"),
				})
			}
			return c.Status().Update(ctx, obj, opts...)
		},
	}).Build()
	g.Expect(testkit.MarkJobComplete(t.Context(), c, job)).To(Succeed())
	g.Expect(job.Status.Conditions).To(ConsistOf(HaveField("Type", batchv1.JobComplete)))
}
