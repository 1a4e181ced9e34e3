package testkit_test

import (
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	ci "github.com/flakekit/flakekit/conflictinjector"
	ts "github.com/flakekit/flakekit/internal/testserver"
	"github.com/flakekit/flakekit/testkit"
)

func sampleMeta(t *testing.T) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: ts.Namespace(t), Name: "sample"}
}

func TestMarkPod(t *testing.T) {
	r, pod := newRig(t), &corev1.Pod{ObjectMeta: sampleMeta(t), Spec: podSpec}
	pod.Spec.InitContainers = []corev1.Container{{Name: "init", Image: "i"}, {Name: "sidecar", Image: "i", RestartPolicy: ptr.To(corev1.ContainerRestartPolicyAlways)}}
	ts.Create(t, pod)
	r.inject(ci.Conflict(), 1)
	r.Expect(testkit.MarkPodRunning(r.ctx, r.client, pod)).To(Succeed())
	r.Expect(ts.Stored(t, pod)).To(And(HaveField("Status.Phase", corev1.PodRunning), testkit.HaveCondition(corev1.PodReady, corev1.ConditionFalse)))
	r.Expect(testkit.MarkPodReady(r.ctx, r.client, pod)).To(Succeed())
	r.Expect(ts.Stored(t, pod)).To(And(testkit.HaveCondition("Ready", "True"), HaveField("Status.ContainerStatuses", HaveExactElements(HaveField("Ready", true)))))
	r.Expect(testkit.MarkPodFailed(r.ctx, r.client, pod)).To(Succeed())
	r.Expect(ts.Stored(t, pod).Status.ContainerStatuses[0].State.Terminated.ExitCode).To(BeEquivalentTo(1))
	r.Expect(testkit.MarkPodReady(r.ctx, r.client, pod)).To(MatchError(ContainSubstring("the Pod has ended")))
}

func TestMarkJob(t *testing.T) {
	for name, spec := range map[string]batchv1.JobSpec{
		"plain":   {},
		"indexed": {Completions: ptr.To[int32](3), CompletionMode: ptr.To(batchv1.IndexedCompletion), BackoffLimit: ptr.To[int32](0)},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			spec.Template.Spec = podSpec
			spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
			good, bad := ts.Create(t, &batchv1.Job{ObjectMeta: sampleMeta(t), Spec: *spec.DeepCopy()}), ts.Create(t, &batchv1.Job{ObjectMeta: sampleMeta(t), Spec: *spec.DeepCopy()})
			for range 2 {
				r.Expect(testkit.MarkJobComplete(r.ctx, r.client, good)).To(Succeed())
				r.Expect(testkit.MarkJobFailed(r.ctx, r.client, bad)).To(Succeed())
			}
			r.Expect(ts.Stored(t, good)).To(And(testkit.HaveCondition(batchv1.JobComplete, "True"), HaveField("Status.Succeeded", ptr.Deref(spec.Completions, 1))))
			r.Expect(ts.Stored(t, bad)).To(testkit.HaveCondition(batchv1.JobFailed, "True"))
			r.Expect(testkit.MarkJobComplete(r.ctx, r.client, bad)).NotTo(Succeed())
			r.Expect(testkit.DeleteAndWait(r.ctx, r.client, good)).To(Succeed(), "though by default a Job waits for the garbage collector")
		})
	}
}

func TestMarkWorkloads(t *testing.T) {
	r, labels := newRig(t), map[string]string{"a": "b"}
	selector, template := &metav1.LabelSelector{MatchLabels: labels}, corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: podSpec}
	d := ts.Create(t, &appsv1.Deployment{ObjectMeta: sampleMeta(t), Spec: appsv1.DeploymentSpec{Replicas: ptr.To[int32](3), Selector: selector, Template: template}})
	s := ts.Create(t, &appsv1.StatefulSet{ObjectMeta: sampleMeta(t), Spec: appsv1.StatefulSetSpec{Selector: selector, Template: template}})
	r.Expect(testkit.MarkDeploymentReady(r.ctx, r.client, d)).To(Succeed())
	r.Expect(testkit.MarkStatefulSetReady(r.ctx, r.client, s)).To(Succeed())
	r.Expect(ts.Stored(t, d)).To(And(testkit.HaveCondition(appsv1.DeploymentAvailable, "True"), HaveField("Status.ReadyReplicas", int32(3))))
	r.Expect(ts.Stored(t, s)).To(And(testkit.HaveObservedGeneration(), HaveField("Status.ReadyReplicas", int32(1))))

	r.Expect(testkit.Update(r.ctx, r.client, d, func() error { d.Spec.Replicas = ptr.To[int32](4); return nil })).To(Succeed())
	r.Expect(ts.Stored(t, d)).NotTo(testkit.HaveCondition(appsv1.DeploymentAvailable, "True"), "nothing acts in the background")
}
