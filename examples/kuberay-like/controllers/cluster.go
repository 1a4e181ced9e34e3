package controllers

import (
	"context"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flakekit/flakekit/examples/kuberay-like/api/v1alpha1"
)

type clusterReconciler struct {
	client.Client
	// Pods are counted on the server: a cache that is behind would make us create
	// the same ones again.
	live client.Reader
}

func (r *clusterReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	cluster := &v1alpha1.ComputeCluster{}
	if err := r.Get(ctx, req.NamespacedName, cluster); err != nil || !cluster.DeletionTimestamp.IsZero() {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	var pods corev1.PodList
	if err := r.live.List(ctx, &pods, client.InNamespace(cluster.Namespace), client.MatchingLabels{v1alpha1.ClusterLabel: cluster.Name}); err != nil {
		return ctrl.Result{}, err
	}
	byGroup := map[string][]corev1.Pod{}
	for _, pod := range pods.Items {
		if group := pod.Labels[v1alpha1.GroupLabel]; pod.DeletionTimestamp.IsZero() {
			byGroup[group] = append(byGroup[group], pod)
		}
	}

	// The head is a group of one, and a group that has left the spec is one of none.
	groups := append([]v1alpha1.WorkerGroup{{Name: v1alpha1.HeadGroup, Replicas: ptr.To[int32](1)}}, cluster.Spec.WorkerGroups...)
	for name := range byGroup {
		if !slices.ContainsFunc(groups, func(g v1alpha1.WorkerGroup) bool { return g.Name == name }) {
			groups = append(groups, v1alpha1.WorkerGroup{Name: name})
		}
	}
	status := v1alpha1.ClusterStatus{ObservedGeneration: cluster.Generation, Conditions: slices.Clone(cluster.Status.Conditions)}
	allReady := true
	for _, group := range groups {
		ready, err := r.scale(ctx, cluster, group, byGroup[group.Name])
		if err != nil {
			return ctrl.Result{}, err
		}
		if allReady = allReady && ready == desired(group); group.Name != v1alpha1.HeadGroup {
			status.DesiredWorkers += desired(group)
			status.ReadyWorkers += ready
		}
	}
	setReady(&status.Conditions, cluster.Generation, allReady)
	if equality.Semantic.DeepEqual(status, cluster.Status) {
		return ctrl.Result{}, nil
	}
	cluster.Status = status
	return ctrl.Result{}, r.Status().Update(ctx, cluster)
}

func desired(g v1alpha1.WorkerGroup) int32 {
	return min(max(ptr.Deref(g.Replicas, 0), ptr.Deref(g.MinReplicas, 0)), ptr.Deref(g.MaxReplicas, math.MaxInt32))
}

// scale brings a group to its size, and returns how many of its Pods are ready.
func (r *clusterReconciler) scale(ctx context.Context, cluster *v1alpha1.ComputeCluster, group v1alpha1.WorkerGroup, pods []corev1.Pod) (int32, error) {
	var kept, ready int32
	for _, pod := range pods {
		if kept == desired(group) || pod.Status.Phase == corev1.PodFailed || slices.Contains(group.WorkersToDelete, pod.Name) {
			if err := r.Delete(ctx, &pod); client.IgnoreNotFound(err) != nil {
				return 0, err
			}
			continue
		}
		kept++
		if slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		}) {
			ready++
		}
	}
	for ; kept < desired(group); kept++ {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				GenerateName: cluster.Name + "-" + group.Name + "-", Namespace: cluster.Namespace,
				Labels: map[string]string{v1alpha1.ClusterLabel: cluster.Name, v1alpha1.GroupLabel: group.Name},
			},
			Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "compute", Image: cluster.Spec.Image}}},
		}
		if err := ctrl.SetControllerReference(cluster, pod, r.Scheme()); err != nil {
			return 0, err
		}
		if err := r.Create(ctx, pod); err != nil {
			return 0, err
		}
	}
	return ready, nil
}
