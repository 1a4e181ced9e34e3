// Package v1alpha1 holds the example operator's kinds.
//
// +kubebuilder:object:generate=true
// +groupName=compute.flakekit.example
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is that of these kinds.
var GroupVersion = schema.GroupVersion{Group: "compute.flakekit.example", Version: "v1alpha1"}

// The labels on a cluster's Pods.
const (
	ClusterLabel = "compute.flakekit.example/cluster"
	GroupLabel   = "compute.flakekit.example/group"
	// HeadGroup is the GroupLabel of the head.
	HeadGroup = "head"
)

// Ready is the condition that both kinds report.
const Ready = "Ready"

// AddToScheme registers the kinds.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion, &ComputeCluster{}, &ComputeClusterList{}, &ComputeService{}, &ComputeServiceList{})
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}
