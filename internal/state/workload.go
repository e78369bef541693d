package state

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// Workload reads one workload, without its pods, and its namespace. The workload is nil if it does not exist. Neither may be changed.
func (c *Cluster) Workload(ctx context.Context, ref v1alpha1.Reference) (*snapshot.Workload, *corev1.Namespace, error) {
	var objects snapshot.Objects
	var object client.Object
	switch ref.Kind {
	case snapshot.KindDeployment:
		objects.Deployments = []*appsv1.Deployment{{}}
		object = objects.Deployments[0]
	case snapshot.KindStatefulSet:
		objects.StatefulSets = []*appsv1.StatefulSet{{}}
		object = objects.StatefulSets[0]
	case snapshot.KindDaemonSet:
		objects.DaemonSets = []*appsv1.DaemonSet{{}}
		object = objects.DaemonSets[0]
	default:
		return nil, nil, nil
	}
	err := c.View.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, object, client.UnsafeDisableDeepCopy)
	if err != nil || ref.UID != "" && object.GetUID() != ref.UID {
		return nil, nil, client.IgnoreNotFound(err)
	}
	var namespace corev1.Namespace
	if err := c.View.Get(ctx, client.ObjectKey{Name: ref.Namespace}, &namespace, client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
		return nil, nil, err
	}
	return snapshot.New(objects, snapshot.Capacity{}).Workloads[0], &namespace, nil
}
