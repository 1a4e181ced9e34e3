package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ComputeService keeps a Service pointed at a ready cluster. A new image gets a
// new cluster, and traffic moves only when that one is ready.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
type ComputeService struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   ServiceSpec   `json:"spec"`
	Status ServiceStatus `json:"status,omitempty"`
}

// ServiceSpec is the cluster to serve from.
type ServiceSpec struct {
	Cluster ClusterSpec `json:"cluster"`
}

// ServiceStatus names the service's clusters.
type ServiceStatus struct {
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// ActiveCluster gets the traffic.
	ActiveCluster string `json:"activeCluster,omitempty"`
	// PendingCluster will get it once it is ready.
	PendingCluster string `json:"pendingCluster,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// ComputeServiceList is a list of services.
//
// +kubebuilder:object:root=true
type ComputeServiceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ComputeService `json:"items"`
}
