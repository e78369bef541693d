// Package v1alpha1 holds Elbowroom's public types: the Remediation resource,
// the configuration file, and the names of reasons, actions and annotations.
// It is the only Go API that the project offers.
//
// +kubebuilder:object:generate=true
// +groupName=elbowroom.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of the Remediation resource.
var GroupVersion = schema.GroupVersion{Group: "elbowroom.dev", Version: "v1alpha1"}

// AddToScheme registers Remediation and RemediationList.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &Remediation{}, &RemediationList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
