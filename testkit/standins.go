package testkit

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// envtest has no kubelet and no controller manager. These write the status that
// those would, once, when they are called. They are UpdateStatus inside, and make
// no Pod or ReplicaSet.

// MarkPodRunning marks a Pod and its containers as running, and not yet ready.
func MarkPodRunning(ctx context.Context, c client.Client, pod *corev1.Pod, opts ...Option) error {
	return markPod(ctx, c, pod, corev1.PodRunning, corev1.ConditionFalse, opts)
}

// MarkPodReady marks a Pod and its containers as running and ready.
func MarkPodReady(ctx context.Context, c client.Client, pod *corev1.Pod, opts ...Option) error {
	return markPod(ctx, c, pod, corev1.PodRunning, corev1.ConditionTrue, opts)
}

// MarkPodFailed marks a Pod as failed, its containers having exited with 1.
func MarkPodFailed(ctx context.Context, c client.Client, pod *corev1.Pod, opts ...Option) error {
	return markPod(ctx, c, pod, corev1.PodFailed, corev1.ConditionFalse, opts)
}

func markPod(ctx context.Context, c client.Client, pod *corev1.Pod, phase corev1.PodPhase, ready corev1.ConditionStatus, opts []Option) error {
	return UpdateStatus(ctx, c, pod, func() error {
		s, now := &pod.Status, metav1.Now()
		if (s.Phase == corev1.PodFailed || s.Phase == corev1.PodSucceeded) && s.Phase != phase {
			return errors.New("the Pod has ended, and no kubelet would start it again")
		}
		s.Phase, s.ObservedGeneration, s.StartTime = phase, pod.Generation, ptr.To(ptr.Deref(s.StartTime, now))
		for _, condition := range []corev1.PodCondition{
			{Type: corev1.PodScheduled, Status: corev1.ConditionTrue}, {Type: corev1.PodInitialized, Status: corev1.ConditionTrue},
			{Type: corev1.ContainersReady, Status: ready}, {Type: corev1.PodReady, Status: ready},
		} {
			condition.LastTransitionTime = now
			if i := slices.IndexFunc(s.Conditions, func(c corev1.PodCondition) bool { return c.Type == condition.Type }); i < 0 {
				s.Conditions = append(s.Conditions, condition)
			} else if s.Conditions[i].Status != condition.Status {
				s.Conditions[i] = condition
			}
		}
		statusOf := func(container corev1.Container, lasting bool) corev1.ContainerStatus {
			status := corev1.ContainerStatus{Name: container.Name, Image: container.Image, Ready: !lasting || ready == corev1.ConditionTrue, Started: ptr.To(lasting && phase == corev1.PodRunning)}
			switch {
			case !lasting:
				status.State.Terminated = &corev1.ContainerStateTerminated{Reason: "Completed", StartedAt: *s.StartTime, FinishedAt: *s.StartTime}
			case phase == corev1.PodFailed:
				status.State.Terminated = &corev1.ContainerStateTerminated{Reason: "Error", ExitCode: 1, StartedAt: *s.StartTime, FinishedAt: now}
			default:
				status.State.Running = &corev1.ContainerStateRunning{StartedAt: *s.StartTime}
			}
			return status
		}
		s.InitContainerStatuses, s.ContainerStatuses = nil, nil
		for _, container := range pod.Spec.InitContainers {
			sidecar := ptr.Deref(container.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
			s.InitContainerStatuses = append(s.InitContainerStatuses, statusOf(container, sidecar))
		}
		for _, container := range pod.Spec.Containers {
			s.ContainerStatuses = append(s.ContainerStatuses, statusOf(container, true))
		}
		return nil
	}, opts...)
}

// MarkJobComplete marks a Job as having all its completions.
func MarkJobComplete(ctx context.Context, c client.Client, job *batchv1.Job, opts ...Option) error {
	err := finishJob(ctx, c, job, batchv1.JobReasonCompletionsReached, opts, batchv1.JobSuccessCriteriaMet, batchv1.JobComplete)
	// Kubernetes 1.30 keeps the interim condition for Jobs with a success policy.
	if apierrors.IsInvalid(err) && strings.Contains(err.Error(), "cannot set SuccessCriteriaMet") {
		return finishJob(ctx, c, job, batchv1.JobReasonCompletionsReached, opts, batchv1.JobComplete)
	}
	return err
}

// MarkJobFailed marks a Job as having used up its backoff limit.
func MarkJobFailed(ctx context.Context, c client.Client, job *batchv1.Job, opts ...Option) error {
	return finishJob(ctx, c, job, batchv1.JobReasonBackoffLimitExceeded, opts, batchv1.JobFailureTarget, batchv1.JobFailed)
}

// finishJob sets the conditions, of which the last is the final one. From Kubernetes 1.31 the
// server accepts that only together with its interim one.
func finishJob(ctx context.Context, c client.Client, job *batchv1.Job, reason string, opts []Option, conditions ...batchv1.JobConditionType) error {
	final := conditions[len(conditions)-1]
	return UpdateStatus(ctx, c, job, func() error {
		s, now := &job.Status, metav1.Now()
		for _, condition := range s.Conditions {
			if condition.Type == final && condition.Status == corev1.ConditionTrue {
				return nil
			}
		}
		s.StartTime, s.Active, s.Ready, s.Terminating, s.UncountedTerminatedPods = ptr.To(ptr.Deref(s.StartTime, now)), 0, ptr.To[int32](0), ptr.To[int32](0), nil
		for _, kind := range conditions {
			s.Conditions = append(slices.DeleteFunc(s.Conditions, func(c batchv1.JobCondition) bool { return c.Type == kind }),
				batchv1.JobCondition{Type: kind, Status: corev1.ConditionTrue, Reason: reason, LastProbeTime: now, LastTransitionTime: now})
		}
		if final == batchv1.JobFailed {
			s.Failed = max(s.Failed, min(ptr.Deref(job.Spec.BackoffLimit, 0), math.MaxInt32-1)+1)
			return nil
		}
		s.CompletionTime, s.Succeeded = &now, max(s.Succeeded, ptr.Deref(job.Spec.Completions, 1))
		if indexed := ptr.Deref(job.Spec.CompletionMode, "") == batchv1.IndexedCompletion; indexed && s.Succeeded == 1 {
			s.CompletedIndexes = "0"
		} else if indexed && s.Succeeded > 1 {
			s.CompletedIndexes = fmt.Sprint("0-", s.Succeeded-1)
		}
		return nil
	}, opts...)
}

// MarkDeploymentReady marks a Deployment's current generation as rolled out and available.
func MarkDeploymentReady(ctx context.Context, c client.Client, d *appsv1.Deployment, opts ...Option) error {
	return UpdateStatus(ctx, c, d, func() error {
		n, now := ptr.Deref(d.Spec.Replicas, 1), metav1.Now()
		d.Status = appsv1.DeploymentStatus{
			ObservedGeneration: d.Generation, Replicas: n, UpdatedReplicas: n, ReadyReplicas: n, AvailableReplicas: n, CollisionCount: d.Status.CollisionCount,
			Conditions: []appsv1.DeploymentCondition{
				{Type: appsv1.DeploymentAvailable, Status: corev1.ConditionTrue, Reason: "MinimumReplicasAvailable", LastUpdateTime: now, LastTransitionTime: now},
				{Type: appsv1.DeploymentProgressing, Status: corev1.ConditionTrue, Reason: "NewReplicaSetAvailable", LastUpdateTime: now, LastTransitionTime: now},
			},
		}
		return nil
	}, opts...)
}

// MarkStatefulSetReady marks a StatefulSet's current generation as rolled out and available.
func MarkStatefulSetReady(ctx context.Context, c client.Client, s *appsv1.StatefulSet, opts ...Option) error {
	return UpdateStatus(ctx, c, s, func() error {
		n, revision := ptr.Deref(s.Spec.Replicas, 1), fmt.Sprint(s.Name, "-", s.Generation)
		s.Status = appsv1.StatefulSetStatus{
			ObservedGeneration: s.Generation, Replicas: n, CurrentReplicas: n, UpdatedReplicas: n, ReadyReplicas: n, AvailableReplicas: n,
			CurrentRevision: revision, UpdateRevision: revision, CollisionCount: s.Status.CollisionCount,
		}
		return nil
	}, opts...)
}
