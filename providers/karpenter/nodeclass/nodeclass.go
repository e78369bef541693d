// Package nodeclass has the parts of the providers' node classes that decide where a node can be and how much room it has.
// The providers' own types would link their clouds' SDKs. What is not named here, such as user data, is never decoded.
//
// +kubebuilder:object:generate=true
package nodeclass

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// The API versions of the classes.
var (
	EC2Version      = schema.GroupVersion{Group: "karpenter.k8s.aws", Version: "v1"}
	AKSVersion      = schema.GroupVersion{Group: "karpenter.azure.com", Version: "v1beta1"}
	AutoModeVersion = schema.GroupVersion{Group: "eks.amazonaws.com", Version: "v1"}
)

// Karpenter's own types register themselves in this scheme too.
func init() {
	for version, types := range map[schema.GroupVersion][]runtime.Object{
		EC2Version:      {&EC2NodeClass{}, &EC2NodeClassList{}},
		AKSVersion:      {&AKSNodeClass{}, &AKSNodeClassList{}},
		AutoModeVersion: {&NodeClass{}, &NodeClassList{}},
	} {
		metav1.AddToGroupVersion(scheme.Scheme, version)
		scheme.Scheme.AddKnownTypes(version, types...)
	}
}

// All is the classes of a cluster.
//
// +kubebuilder:object:generate=false
type All struct {
	EC2      []*EC2NodeClass
	AKS      []*AKSNodeClass
	AutoMode []*NodeClass
}

// EC2NodeClass is the class of Karpenter's AWS provider.
//
// +kubebuilder:object:root=true
type EC2NodeClass struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   EC2Spec   `json:"spec,omitzero"`
	Status AWSStatus `json:"status,omitzero"`
}

// EC2Spec is an EC2NodeClass's.
type EC2Spec struct {
	AMIFamily           string             `json:"amiFamily,omitempty"`
	AMISelectorTerms    []AMISelectorTerm  `json:"amiSelectorTerms,omitempty"`
	BlockDeviceMappings []BlockDevice      `json:"blockDeviceMappings,omitempty"`
	InstanceStorePolicy string             `json:"instanceStorePolicy,omitempty"`
	NetworkInterfaces   []NetworkInterface `json:"networkInterfaces,omitempty"`
	Kubelet             Kubelet            `json:"kubelet,omitzero"`
}

// AMISelectorTerm names a family of images, as in al2023@latest.
type AMISelectorTerm struct {
	Alias string `json:"alias,omitempty"`
}

// BlockDevice is one of a node's disks.
type BlockDevice struct {
	DeviceName string `json:"deviceName,omitempty"`
	RootVolume bool   `json:"rootVolume,omitempty"`
	EBS        EBS    `json:"ebs,omitzero"`
}

// EBS is a disk's volume.
type EBS struct {
	VolumeSize *resource.Quantity `json:"volumeSize,omitempty"`
}

// NetworkInterface is one that a node is launched with.
type NetworkInterface struct {
	NetworkCardIndex int64  `json:"networkCardIndex"`
	InterfaceType    string `json:"interfaceType,omitempty"`
}

// Kubelet has the settings that change a node's allocatable.
type Kubelet struct {
	MaxPods        int64             `json:"maxPods,omitempty"`
	PodsPerCore    int64             `json:"podsPerCore,omitempty"`
	KubeReserved   map[string]string `json:"kubeReserved,omitempty"`
	SystemReserved map[string]string `json:"systemReserved,omitempty"`
	EvictionHard   map[string]string `json:"evictionHard,omitempty"`
}

// AWSStatus has the subnets that a class's selectors have found.
type AWSStatus struct {
	Subnets []Subnet `json:"subnets,omitempty"`
}

// Subnet is where one lies.
type Subnet struct {
	Zone   string `json:"zone"`
	ZoneID string `json:"zoneID,omitempty"`
}

// AKSNodeClass is the class of Karpenter's Azure provider, and so of AKS node auto provisioning.
//
// +kubebuilder:object:root=true
type AKSNodeClass struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec AKSSpec `json:"spec,omitzero"`
}

// AKSSpec is an AKSNodeClass's.
type AKSSpec struct {
	OSDiskSizeGB int64 `json:"osDiskSizeGB,omitempty"`
	MaxPods      int64 `json:"maxPods,omitempty"`
}

// NodeClass is the class of EKS Auto Mode.
//
// +kubebuilder:object:root=true
type NodeClass struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   AutoModeSpec `json:"spec,omitzero"`
	Status AWSStatus    `json:"status,omitzero"`
}

// AutoModeSpec is a NodeClass's.
type AutoModeSpec struct {
	EphemeralStorage EphemeralStorage `json:"ephemeralStorage,omitzero"`
}

// EphemeralStorage is the disk that pods use.
type EphemeralStorage struct {
	Size *resource.Quantity `json:"size,omitempty"`
}

// EC2NodeClassList is a page of them.
//
// +kubebuilder:object:root=true
type EC2NodeClassList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []EC2NodeClass `json:"items"`
}

// AKSNodeClassList is a page of them.
//
// +kubebuilder:object:root=true
type AKSNodeClassList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []AKSNodeClass `json:"items"`
}

// NodeClassList is a page of them.
//
// +kubebuilder:object:root=true
type NodeClassList struct { //nolint:revive // a scheme takes the kind from the name
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []NodeClass `json:"items"`
}
