package conflictinjector_test

import (
	"fmt"
	"sync"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	ci "github.com/flakekit/flakekit/conflictinjector"
	ts "github.com/flakekit/flakekit/internal/testserver"
	"github.com/flakekit/flakekit/testkit"
)

var beConflict = MatchError(apierrors.IsConflict, "IsConflict")

func protobufClientset(cfg *rest.Config) *kubernetes.Clientset {
	cfg = rest.CopyConfig(cfg)
	cfg.ContentType = runtime.ContentTypeProtobuf
	return kubernetes.NewForConfigOrDie(cfg)
}

func TestUnderOneConflict(t *testing.T) {
	for name, c := range map[string]struct {
		write func(client.Client, *corev1.ConfigMap) error
		lands bool
	}{
		"a bare update fails": {write: func(c client.Client, cm *corev1.ConfigMap) error {
			cm.Data["log"] += "x"
			return c.Update(t.Context(), cm)
		}},
		"a retry without a refetch fails": {write: func(c client.Client, cm *corev1.ConfigMap) error {
			cm.Data["log"] += "x"
			return retry.RetryOnConflict(retry.DefaultRetry, func() error { return c.Update(t.Context(), cm) })
		}},
		"testkit.Update succeeds": {lands: true, write: func(c client.Client, cm *corev1.ConfigMap) error {
			return testkit.Update(t.Context(), c, cm, func() error { cm.Data["log"] += "x"; return nil })
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r, cm := newRig(t), ts.ConfigMap(t)
			rule := r.Inject(t, ci.Rule{Fault: ci.Conflict(), Resource: "configmaps", Times: 1})
			if err := c.write(r.client, cm); c.lands {
				r.Expect(err).NotTo(HaveOccurred())
				r.Expect(ts.Stored(t, cm).Data["log"]).To(Equal("x"))
			} else {
				r.Expect(err).To(beConflict)
				r.Expect(ts.Stored(t, cm).Data["log"]).To(BeEmpty())
			}
			r.Expect(rule).To(ci.HaveFiredTimes(1))
		})
	}
}

func TestConflictOnEachKindOfWrite(t *testing.T) {
	ctx, maps := t.Context(), corev1.SchemeGroupVersion.WithResource("configmaps")
	patch := func(r rig, cm *corev1.ConfigMap, kind types.PatchType, format string) error {
		return r.client.Patch(ctx, cm, client.RawPatch(kind, fmt.Appendf(nil, format, cm.ResourceVersion)), client.FieldOwner("me"))
	}
	for name, write := range map[string]func(rig, *corev1.ConfigMap) error{
		"protobuf update": func(r rig, cm *corev1.ConfigMap) error {
			_, err := protobufClientset(r.cfg).CoreV1().ConfigMaps(cm.Namespace).Update(ctx, cm, metav1.UpdateOptions{})
			return err
		},
		"dynamic update": func(r rig, cm *corev1.ConfigMap) error {
			fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(cm)
			u := &unstructured.Unstructured{Object: fields}
			u.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("ConfigMap"))
			_, err := dynamic.NewForConfigOrDie(r.cfg).Resource(maps).Namespace(cm.Namespace).Update(ctx, u, metav1.UpdateOptions{})
			return err
		},
		"merge patch with a lock": func(r rig, cm *corev1.ConfigMap) error {
			return patch(r, cm, types.MergePatchType, `{"metadata":{"resourceVersion":%q},"data":{"a":"b"}}`)
		},
		"JSON patch with a lock": func(r rig, cm *corev1.ConfigMap) error {
			return patch(r, cm, types.JSONPatchType, `[{"op":"replace","path":"/metadata/resourceVersion","value":%q}]`)
		},
		"YAML apply with a lock": func(r rig, cm *corev1.ConfigMap) error {
			return patch(r, cm, types.ApplyPatchType, "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: sample\n  resourceVersion: %q\n")
		},
		"delete with a precondition": func(r rig, cm *corev1.ConfigMap) error {
			return r.client.Delete(ctx, cm, client.Preconditions{ResourceVersion: &cm.ResourceVersion})
		},
		"protobuf delete with a precondition": func(r rig, cm *corev1.ConfigMap) error {
			return protobufClientset(r.cfg).CoreV1().ConfigMaps(cm.Namespace).Delete(ctx, cm.Name, *metav1.NewRVDeletionPrecondition(cm.ResourceVersion))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, cm := newRig(t), ts.ConfigMap(t)
			r.Inject(t, ci.Rule{Fault: ci.Conflict(), Times: 1})
			r.Expect(write(r, cm.DeepCopy())).To(beConflict)
			r.Expect(write(r, cm.DeepCopy())).To(beConflict, "the object really changed")
			r.Expect(write(r, ts.Stored(t, cm))).To(Succeed())
		})
	}
}

func TestConflictOnTheNextNStatusUpdates(t *testing.T) {
	r, cluster := newRig(t), ts.Cluster(t)
	rule := r.Inject(t, ci.Rule{Fault: ci.Conflict(), Resource: "computeclusters.compute.flakekit.example", Subresource: "status", Times: 2})
	r.Expect(r.client.Update(t.Context(), cluster)).To(Succeed())
	for range 2 {
		r.Expect(r.client.Status().Update(t.Context(), ts.Stored(t, cluster))).To(beConflict)
	}
	r.Expect(r.client.Status().Update(t.Context(), ts.Stored(t, cluster))).To(Succeed())
	r.Expect(rule.Events()).To(HaveExactElements(
		And(HaveField("Outcome", ci.OutcomeInjected), HaveField("Verb", ci.VerbUpdate), HaveField("Name", "sample"), HaveField("Caller", ci.CallerTest)),
		HaveField("Subresource", "status")))
}

func TestConflictLeavesNoTrace(t *testing.T) {
	meta := func() metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: ts.Namespace(t), Name: "sample"} }
	labels, pod := map[string]string{"a": "b"}, corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "i"}}}
	crowded := ts.ConfigMap(t)
	for i := range 12 {
		crowded.Data[fmt.Sprint("k", i)] = "v"
		ts.Must(t, ts.Env.Client.Update(t.Context(), crowded, client.FieldOwner(fmt.Sprint("m", i))))
	}
	dying := ts.Create(t, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: ts.Namespace(t), Name: "sample", Finalizers: []string{"a.example/b"}}})
	ts.Must(t, ts.Env.Client.Delete(t.Context(), dying))

	for name, obj := range map[string]client.Object{
		"custom resource":  ts.Cluster(t),
		"no managedFields": ts.Create(t, &corev1.ConfigMap{ObjectMeta: meta()}),
		"many managers":    crowded,
		"being deleted":    dying,
		"secret":           ts.Create(t, &corev1.Secret{ObjectMeta: meta(), StringData: labels}),
		"pod":              ts.Create(t, &corev1.Pod{ObjectMeta: meta(), Spec: pod}),
		"namespace":        &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: ts.Namespace(t)}},
		"deployment": ts.Create(t, &appsv1.Deployment{ObjectMeta: meta(), Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: pod},
		}}),
	} {
		t.Run(name, func(t *testing.T) {
			r, before := newRig(t), ts.Stored(t, obj)
			r.Inject(t, ci.Rule{Fault: ci.Conflict()})
			r.Expect(r.client.Update(t.Context(), ts.Stored(t, obj))).To(beConflict)
			after := ts.Stored(t, obj)
			r.Expect(after.GetResourceVersion()).NotTo(Equal(before.GetResourceVersion()))
			after.SetResourceVersion(before.GetResourceVersion())
			r.Expect(after).To(BeComparableTo(before))
		})
	}
}

func TestConflictKeepsOwnershipOfConcurrentWriters(t *testing.T) {
	r, cm := newRig(t), ts.ConfigMap(t)
	r.Inject(t, ci.Rule{Fault: ci.Conflict()})
	var wg sync.WaitGroup
	const appliers = 20
	for i := range appliers {
		wg.Go(func() {
			key := fmt.Sprint("k", i)
			if err := ts.Env.Client.Apply(t.Context(), applycorev1.ConfigMap(cm.Name, cm.Namespace).WithData(map[string]string{key: "v"}), client.FieldOwner(key)); err != nil {
				t.Error(err)
			}
			if err := r.client.Update(t.Context(), ts.Stored(t, cm)); !apierrors.IsConflict(err) {
				t.Errorf("got %v, want a conflict", err)
			}
		})
	}
	wg.Wait()
	r.Expect(ts.Stored(t, cm).ManagedFields).To(And(HaveLen(appliers+1), Not(ContainElement(HaveField("Manager", HavePrefix("flakekit"))))))
}

func TestWritesThatCannotConflictGoThrough(t *testing.T) {
	r, cm := newRig(t), ts.ConfigMap(t)
	rule := r.add(ci.Rule{Fault: ci.Conflict(), Times: 1})
	unconditional := cm.DeepCopy()
	unconditional.ResourceVersion = ""
	r.Expect(r.client.Update(t.Context(), unconditional)).To(Succeed())
	r.Expect(r.client.Patch(t.Context(), cm, client.RawPatch(types.MergePatchType, []byte(`{"data":{"a":"b"}}`)))).To(Succeed())
	r.Expect(rule.Events()).To(And(HaveLen(2), HaveEach(HaveField("Outcome", ci.OutcomeImmune))))
	r.Expect(rule.Verify()).To(MatchError(ContainSubstring("names no resourceVersion")))
	r.Expect(r.client.Update(t.Context(), cm)).To(beConflict, "they used up none of the rule's Times")
}

// limitedUser may do only those verbs, to ConfigMaps in that namespace.
func limitedUser(t *testing.T, namespace string, verbs ...string) *rest.Config {
	name := metav1.ObjectMeta{Namespace: namespace, Name: "limited"}
	ts.Create(t, &rbacv1.Role{ObjectMeta: name, Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: append(verbs, "list")}}})
	ts.Create(t, &rbacv1.RoleBinding{ObjectMeta: name, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "limited"}, Subjects: []rbacv1.Subject{{Kind: "User", Name: "limited"}}})
	user, err := ts.Env.Environment.AddUser(envtest.User{Name: "limited"}, &rest.Config{QPS: -1})
	ts.Must(t, err)
	NewWithT(t).Eventually(func() error {
		return ts.Client(t, user.Config()).List(t.Context(), &corev1.ConfigMapList{}, client.InNamespace(namespace))
	}, patience).Should(Succeed())
	return user.Config()
}

func TestRefusedCompetingWriteIsNotCounted(t *testing.T) {
	r, cm := newRig(t), ts.ConfigMap(t)
	rule := r.add(ci.Rule{Fault: ci.Conflict(), Times: 1})
	r.Expect(ts.Client(t, r.Wrap(limitedUser(t, cm.Namespace, "get", "update"))).Update(t.Context(), cm)).To(Succeed())
	missing := cm.DeepCopy()
	missing.Name = "missing"
	r.Expect(r.client.Update(t.Context(), missing)).To(MatchError(apierrors.IsNotFound, "IsNotFound"))
	r.Expect(rule).NotTo(ci.HaveFired())
	r.Expect(rule.Events()).To(HaveExactElements(
		And(HaveField("Outcome", ci.OutcomeRefused), HaveField("Detail", ContainSubstring("cannot patch"))),
		And(HaveField("Outcome", ci.OutcomeRefused), HaveField("Detail", ContainSubstring("not found")))))
}

func TestApplyConflict(t *testing.T) {
	r, namespace := newRig(t), ts.Namespace(t)
	apply := func(value string, opts ...client.ApplyOption) error {
		return r.client.Apply(t.Context(), applycorev1.ConfigMap("sample", namespace).WithData(map[string]string{"k": value}), append(opts, client.FieldOwner("me"))...)
	}
	cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "sample"}}
	rule := r.Inject(t, ci.Rule{Fault: ci.ApplyConflict(), Times: 1})
	r.Expect(apply("1")).To(Succeed(), "nobody owns fields of a new object")
	r.Expect(apply("1")).To(Succeed(), "nothing changes")
	r.Expect(ts.Stored(t, cm).ManagedFields).To(HaveExactElements(HaveField("Manager", "me")))
	r.Expect(rule).NotTo(ci.HaveFired())

	for range 2 { // A retry can't help.
		err := apply("2")
		r.Expect(apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict)).To(BeTrue(), "got %v", err)
		r.Expect(err).To(MatchError(ContainSubstring(`"flakekit-rival": .data.k`)))
	}
	r.Expect(apply("2", client.ForceOwnership)).To(Succeed())
	r.Expect(ts.Stored(t, cm).Data).To(HaveKeyWithValue("k", "2"))
}
