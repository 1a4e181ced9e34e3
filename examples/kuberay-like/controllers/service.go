package controllers

import (
	"context"
	"crypto/sha256"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flakekit/flakekit/examples/kuberay-like/api/v1alpha1"
)

type serviceReconciler struct{ client.Client }

func (r *serviceReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	service := &v1alpha1.ComputeService{}
	if err := r.Get(ctx, req.NamespacedName, service); err != nil || !service.DeletionTimestamp.IsZero() {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	// A cluster is named for its image, so any other change is made in place.
	wanted := &v1alpha1.ComputeCluster{ObjectMeta: metav1.ObjectMeta{
		Name: fmt.Sprintf("%s-%.3x", service.Name, sha256.Sum256([]byte(service.Spec.Cluster.Image))), Namespace: service.Namespace,
	}}
	if _, err := ctrl.CreateOrUpdate(ctx, r.Client, wanted, func() error {
		wanted.Spec = *service.Spec.Cluster.DeepCopy()
		return ctrl.SetControllerReference(service, wanted, r.Scheme())
	}); err != nil {
		return ctrl.Result{}, err
	}

	status := *service.Status.DeepCopy()
	status.ObservedGeneration, status.PendingCluster = service.Generation, wanted.Name
	if status.ActiveCluster == wanted.Name ||
		wanted.Status.ObservedGeneration == wanted.Generation && meta.IsStatusConditionTrue(wanted.Status.Conditions, v1alpha1.Ready) {
		if err := r.route(ctx, service, wanted.Name); err != nil {
			return ctrl.Result{}, err
		}
		status.ActiveCluster, status.PendingCluster = wanted.Name, ""
	}
	setReady(&status.Conditions, service.Generation, status.ActiveCluster != "")
	if !equality.Semantic.DeepEqual(status, service.Status) {
		// An old cluster goes only once the switch is on record.
		service.Status = status
		return ctrl.Result{}, r.Status().Update(ctx, service)
	}
	return ctrl.Result{}, r.retire(ctx, service)
}

// route points the service's traffic at the head of a cluster.
func (r *serviceReconciler) route(ctx context.Context, service *v1alpha1.ComputeService, cluster string) error {
	front := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: service.Name, Namespace: service.Namespace}}
	_, err := ctrl.CreateOrUpdate(ctx, r.Client, front, func() error {
		front.Spec.ClusterIP = corev1.ClusterIPNone
		front.Spec.Selector = map[string]string{v1alpha1.ClusterLabel: cluster, v1alpha1.GroupLabel: v1alpha1.HeadGroup}
		return ctrl.SetControllerReference(service, front, r.Scheme())
	})
	return err
}

// retire deletes the service's clusters that are neither active nor pending.
func (r *serviceReconciler) retire(ctx context.Context, service *v1alpha1.ComputeService) error {
	var clusters v1alpha1.ComputeClusterList
	if err := r.List(ctx, &clusters, client.InNamespace(service.Namespace)); err != nil {
		return err
	}
	for _, cluster := range clusters.Items {
		if metav1.IsControlledBy(&cluster, service) && cluster.Name != service.Status.ActiveCluster && cluster.Name != service.Status.PendingCluster {
			if err := r.Delete(ctx, &cluster); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	return nil
}
