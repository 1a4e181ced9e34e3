// Package controllers holds the example operator's reconcilers.
package controllers

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/flakekit/flakekit/examples/kuberay-like/api/v1alpha1"
)

// Setup adds both controllers to mgr.
func Setup(mgr ctrl.Manager) error {
	return errors.Join(
		ctrl.NewControllerManagedBy(mgr).For(&v1alpha1.ComputeCluster{}).Owns(&corev1.Pod{}).
			Complete(&clusterReconciler{mgr.GetClient(), mgr.GetAPIReader()}),
		ctrl.NewControllerManagedBy(mgr).For(&v1alpha1.ComputeService{}).Owns(&v1alpha1.ComputeCluster{}).Owns(&corev1.Service{}).
			Complete(&serviceReconciler{mgr.GetClient()}),
	)
}

func setReady(conditions *[]metav1.Condition, generation int64, ready bool) {
	condition := metav1.Condition{Type: v1alpha1.Ready, Status: metav1.ConditionFalse, Reason: "Starting", ObservedGeneration: generation}
	if ready {
		condition.Status, condition.Reason = metav1.ConditionTrue, "Running"
	}
	meta.SetStatusCondition(conditions, condition)
}
