package chart

import (
	"context"
	"fmt"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/test/lab"
)

// patience is for a slow machine.
const patience = 4 * time.Minute

// Values gives the values that hold a controller's configuration.
func Values(configuration string) string {
	return "config:\n  " + strings.ReplaceAll(configuration, "\n", "\n  ")
}

// CreateNamespace makes the release's namespace, at the restricted Pod Security level.
func CreateNamespace(ctx context.Context, cluster *lab.Cluster) error {
	return client.IgnoreAlreadyExists(cluster.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: Namespace, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}))
}

// Apply installs the objects, and gives the controller's pod for a Kubelet to run. It leaves out the
// Deployment and what serves only it, since its pods would take room on the lab's nodes.
func (o Objects) Apply(ctx context.Context, cluster *lab.Cluster) (*corev1.PodSpec, error) {
	var controller appsv1.Deployment
	if err := o.Get("Deployment", Release, &controller); err != nil {
		return nil, err
	}
	if err := CreateNamespace(ctx, cluster); err != nil {
		return nil, err
	}
	for _, object := range o {
		if kind := object.GetKind(); kind == "Deployment" || kind == "PodDisruptionBudget" || object.GetName() == "elbowroom-controller" {
			continue
		}
		if err := cluster.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), client.FieldOwner("chart")); err != nil {
			return nil, fmt.Errorf("applying %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return &controller.Spec.Template.Spec, lab.Wait(ctx, patience, "the CRD to be served", func(ctx context.Context) (bool, error) {
		return cluster.Client.List(ctx, &v1alpha1.RemediationList{}) == nil, nil
	})
}
