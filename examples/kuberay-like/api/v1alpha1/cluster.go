package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ComputeCluster is a head Pod and groups of worker Pods.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
type ComputeCluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   ClusterSpec   `json:"spec"`
	Status ClusterStatus `json:"status,omitempty"`
}

// ClusterSpec is the Pods that a cluster should have.
type ClusterSpec struct {
	// Image is that of Pods made from now on.
	// +kubebuilder:validation:MinLength=1
	Image string `json:"image"`
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=32
	WorkerGroups []WorkerGroup `json:"workerGroups,omitempty"`
}

// WorkerGroup is a set of like workers.
//
// +kubebuilder:validation:XValidation:rule="!has(self.minReplicas) || !has(self.maxReplicas) || self.minReplicas <= self.maxReplicas",message="minReplicas is above maxReplicas"
type WorkerGroup struct {
	// +kubebuilder:validation:MaxLength=30
	// +kubebuilder:validation:XValidation:rule="self != 'head'",message="the name head is taken"
	Name string `json:"name"`
	// Replicas is held between MinReplicas and MaxReplicas. The default is the minimum.
	Replicas *int32 `json:"replicas,omitempty"`
	// +kubebuilder:validation:Minimum=0
	MinReplicas *int32 `json:"minReplicas,omitempty"`
	// +kubebuilder:validation:Minimum=0
	MaxReplicas *int32 `json:"maxReplicas,omitempty"`
	// WorkersToDelete names Pods to remove, so that a scale-down takes the idle ones.
	WorkersToDelete []string `json:"workersToDelete,omitempty"`
}

// ClusterStatus is what the controller last saw.
type ClusterStatus struct {
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	DesiredWorkers     int32 `json:"desiredWorkers,omitempty"`
	ReadyWorkers       int32 `json:"readyWorkers,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// ComputeClusterList is a list of clusters.
//
// +kubebuilder:object:root=true
type ComputeClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ComputeCluster `json:"items"`
}
