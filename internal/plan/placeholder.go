package plan

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/steer"
)

// Placeholder gives a pod that takes the room which a pod's successor will need, where the placement says.
// It runs in Elbowroom's own namespace, the only one in which Elbowroom may create a pod.
func Placeholder(c *diagnose.Cluster, pod *snapshot.Pod, placement *v1alpha1.Placement, namespace string, id marks.ID, lease marks.Lease) *corev1.Pod {
	successor, _ := admit(c, pod)
	requests := successor.Requests.With(corev1.ResourcePods, 0).List()
	// Extended resources and huge pages are refused without an equal limit.
	limits := requests.DeepCopy()
	delete(limits, corev1.ResourceCPU)
	placeholder := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: PlaceholderName(id, pod.Ref()), Namespace: namespace,
			Labels: map[string]string{marks.PlaceholderFor: string(id)},
		},
		Spec: corev1.PodSpec{
			NodeSelector:                  successor.Spec.NodeSelector,
			Tolerations:                   successor.Spec.Tolerations,
			PriorityClassName:             marks.PlaceholderClass,
			AutomountServiceAccountToken:  new(false),
			TerminationGracePeriodSeconds: new(int64(0)),
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot: new(true), RunAsUser: new(int64(65535)),
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
			Containers: []corev1.Container{{
				Name: "placeholder", Image: c.Policy.Capacity.PlaceholderImage,
				Resources: corev1.ResourceRequirements{Requests: requests, Limits: limits},
				SecurityContext: &corev1.SecurityContext{
					AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
					Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				},
			}},
		},
	}
	placeholder.Annotations = lease.PodHolds(placeholder)
	steer.Narrow(&placeholder.Spec, snapshot.RequiredNodeTerms(&successor.Spec)...)
	for _, pin := range c.Now.Check(successor).VolumePins() {
		steer.Narrow(&placeholder.Spec, pin.Terms...)
	}
	steer.Require(placeholder, placement, id)
	lead(c, placeholder, pod, successor, placement)
	return placeholder
}

// PlaceholderName is the same each time, so that a retry makes no second one.
func PlaceholderName(id marks.ID, pod v1alpha1.Reference) string {
	return "elbowroom-placeholder-" + string(id)[:8] + "-" + string(marks.IDOf(pod.UID))[:8]
}
