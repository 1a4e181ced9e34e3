package testkit_test

import (
	"testing"

	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ci "github.com/flakekit/flakekit/conflictinjector"
	ts "github.com/flakekit/flakekit/internal/testserver"
	"github.com/flakekit/flakekit/testkit"
)

func named(namespace, log string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "sample"}, Data: map[string]string{"log": log}}
}

func TestCreateSurvivesConflictsAndALostResponse(t *testing.T) {
	for name, cm := range map[string]*corev1.ConfigMap{
		"named":        named("", "x"),
		"empty":        {ObjectMeta: metav1.ObjectMeta{Name: "sample"}},
		"generateName": {ObjectMeta: metav1.ObjectMeta{GenerateName: "made-"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			cm.Namespace = ts.Namespace(t)
			r.inject(ci.QuotaConflict("team"), 1)
			r.inject(ci.PlainConflict(), 1, ci.VerbCreate)
			r.inject(ci.LostResponse(), 1)
			r.Expect(testkit.Create(r.ctx, r.client, cm, transient)).To(Succeed())
			var all corev1.ConfigMapList
			ts.Must(t, r.client.List(r.ctx, &all, client.InNamespace(cm.Namespace)))
			r.Expect(all.Items).To(HaveExactElements(And(HaveField("UID", cm.UID), HaveField("Name", cm.Name))))
		})
	}
}

func TestCreateDoesNotClaimAnothersObject(t *testing.T) {
	r, cm := newRig(t), ts.ConfigMap(t)
	r.Expect(testkit.Create(r.ctx, r.client, named(cm.Namespace, ""))).To(And(beAlreadyExists, beFirstAttempt))
	r.inject(ci.GatewayTimeout(0), 1, ci.VerbCreate)
	r.Expect(testkit.Create(r.ctx, r.client, named(cm.Namespace, ""), transient)).To(And(beAlreadyExists, Not(beUnknown)))

	namespace := ts.Namespace(t)
	r.inject(ci.GatewayTimeout(0), 1, ci.VerbCreate)
	r.lost = func() { ts.Create(t, named(namespace, "a rival's")) }
	r.Expect(testkit.Create(r.ctx, r.client, named(namespace, "mine"), transient)).To(And(beAlreadyExists, beUnknown))
}

func TestCreateOrUpdate(t *testing.T) {
	r, cm := newRig(t), named(ts.Namespace(t), "template,")
	r.inject(ci.QuotaConflict("team"), 1)
	r.inject(ci.LostResponse(), 1)
	r.Expect(testkit.CreateOrUpdate(r.ctx, r.client, cm, appending(cm, "x"), transient)).To(BeEquivalentTo("created"))
	r.Expect(testkit.CreateOrUpdate(r.ctx, r.client, cm, appending(cm, ""))).To(BeEquivalentTo("unchanged"))
	r.Expect(testkit.CreateOrUpdate(r.ctx, r.client, cm, nil)).To(BeEquivalentTo("unchanged"))
	r.Expect(r.log(cm)).To(Equal("template,x"))

	// It loses a race to a delete, and then one to a create.
	rivals := []func(){
		func() { ts.Must(t, ts.Env.Client.Delete(r.ctx, cm)) },
		func() { ts.Create(t, named(cm.Namespace, "rival,")) },
		func() {},
	}
	r.Expect(testkit.CreateOrUpdate(r.ctx, r.client, cm, func() error {
		rivals[0]()
		rivals = rivals[1:]
		return appending(cm, "y")()
	})).To(BeEquivalentTo("updated"))
	r.Expect(r.log(cm)).To(Equal("rival,y"))
}

func TestDeleteNeverRemovesASuccessor(t *testing.T) {
	for name, target := range map[string]func(*corev1.ConfigMap) *corev1.ConfigMap{
		"by UID":  (*corev1.ConfigMap).DeepCopy,
		"by name": func(cm *corev1.ConfigMap) *corev1.ConfigMap { return named(cm.Namespace, "") },
	} {
		t.Run(name, func(t *testing.T) {
			r, cm := newRig(t), ts.ConfigMap(t)
			r.inject(ci.PlainConflict(), 2, ci.VerbDelete)
			r.inject(ci.LostResponse(), 1)
			r.lost = func() { ts.Create(t, named(cm.Namespace, "successor")) }
			r.Expect(testkit.Delete(r.ctx, r.client, target(cm), transient)).To(Succeed())
			r.Expect(testkit.Delete(r.ctx, r.client, cm)).To(And(beConflict, beFirstAttempt))
			r.Expect(r.log(cm)).To(Equal("successor"))
		})
	}
}

func TestDelete(t *testing.T) {
	r := newRig(t)
	job := ts.Create(t, &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: ts.Namespace(t), Name: "job"}, Spec: batchv1.JobSpec{
		Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{RestartPolicy: "Never", Containers: []corev1.Container{{Name: "c", Image: "i"}}}},
	}})
	stale := testkit.WithDeleteOptions(client.Preconditions(*metav1.NewRVDeletionPrecondition("1").Preconditions))
	r.Expect(testkit.Delete(r.ctx, r.client, job, stale)).To(And(beConflict, beFirstAttempt))

	// Without this policy a Job would wait for the garbage collector.
	r.inject(ci.LostResponse(), 1)
	r.Expect(testkit.Delete(r.ctx, r.client, job, transient, testkit.WithDeleteOptions(client.PropagationPolicy(metav1.DeletePropagationBackground)))).To(Succeed())
	r.Expect(testkit.Delete(r.ctx, r.client, job)).To(And(beNotFound, beFirstAttempt))
}
