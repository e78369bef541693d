package preflight

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/internal/collect"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// answer is the API server's to a dry run. It gives none to a user who may not write, or about what the manifest has yet to create.
type answer struct {
	given   bool
	refusal string
}

// askAboutObject creates or replaces a Deployment, StatefulSet or DaemonSet as a dry run.
func askAboutObject(ctx context.Context, c client.Client, written collect.Written) answer {
	if !slices.Contains([]string{snapshot.KindDeployment, snapshot.KindStatefulSet, snapshot.KindDaemonSet}, written.Ref.Kind) || written.Object == nil {
		return answer{}
	}
	fresh := func() client.Object {
		object := written.Object.DeepCopyObject().(client.Object)
		object.SetUID("")
		object.SetResourceVersion("")
		return object
	}
	err := c.Create(ctx, fresh(), client.DryRunAll)
	if apierrors.IsAlreadyExists(err) {
		err = c.Update(ctx, fresh(), client.DryRunAll)
	}
	// A policy may refuse this user what it allows the pipeline, so only validation is taken at its word.
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsInvalid(err) {
		_, cause, _ := strings.Cut(status.Error(), " is invalid: ")
		return answer{given: cause != "", refusal: cause}
	}
	return answer{given: err == nil}
}

// askAboutPods creates one of a workload's pods as a dry run.
func askAboutPods(ctx context.Context, c client.Client, s *snapshot.Snapshot, manifest *collect.Manifest, written collect.Written) answer {
	namespace := written.Ref.Namespace
	// The manifest may change what admission goes by.
	if !maps.Equal(namespaceLabels(s, manifest, namespace), s.Namespace(namespace).Labels) ||
		slices.ContainsFunc(manifest.LimitRanges, func(limits *corev1.LimitRange) bool { return limits.Namespace == namespace }) {
		return answer{}
	}
	err := c.Create(ctx, podOf(written), client.DryRunAll)
	status, isStatus := errors.AsType[*apierrors.StatusError](err)
	if !isStatus || !apierrors.IsForbidden(err) && !apierrors.IsInvalid(err) && !apierrors.IsBadRequest(err) {
		return answer{given: err == nil}
	}
	cause := status.Error()
	if slices.ContainsFunc(besideThePoint, func(words string) bool { return strings.Contains(cause, words) }) {
		return answer{}
	}
	// The pod's name is another each time.
	return answer{given: true, refusal: podName.ReplaceAllString(cause, "")}
}

var (
	// besideThePoint are refusals of the user, for want of an object that the manifest may hold, and for room that old pods may free.
	besideThePoint = []string{`cannot create resource "pods"`, "error looking up service account", "no PriorityClass with name", `RuntimeClass "`, "exceeded quota"}
	podName        = regexp.MustCompile(`^(pods|Pod) "[^"]*" is (forbidden|invalid): `)
)

func podOf(written collect.Written) *corev1.Pod {
	template := written.Template.DeepCopy()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: written.Ref.Namespace, GenerateName: written.Ref.Name + "-", Labels: template.Labels, Annotations: template.Annotations},
		Spec:       template.Spec,
	}
	// Some policies refuse a pod that has no controller.
	if owner, owned := owners[written.Ref.Kind]; owned {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: owner.APIVersion, Kind: owner.Kind, Name: written.Ref.Name, UID: "dry-run", Controller: new(true)}}
	}
	if set, ok := written.Object.(*appsv1.StatefulSet); ok {
		for _, claim := range set.Spec.VolumeClaimTemplates {
			pod.Spec.Volumes = append(slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == claim.Name }), corev1.Volume{
				Name: claim.Name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}},
			})
		}
	}
	return pod
}

// owners gives, by a workload's kind, what controls its pods.
var owners = map[string]metav1.TypeMeta{
	snapshot.KindDeployment:  {APIVersion: "apps/v1", Kind: snapshot.KindReplicaSet},
	snapshot.KindReplicaSet:  {APIVersion: "apps/v1", Kind: snapshot.KindReplicaSet},
	snapshot.KindStatefulSet: {APIVersion: "apps/v1", Kind: snapshot.KindStatefulSet},
	snapshot.KindDaemonSet:   {APIVersion: "apps/v1", Kind: snapshot.KindDaemonSet},
	"Job":                    {APIVersion: "batch/v1", Kind: "Job"},
	"CronJob":                {APIVersion: "batch/v1", Kind: "Job"},
	"ReplicationController":  {APIVersion: "v1", Kind: "ReplicationController"},
}
