// Package preflight finds out which of a manifest's workloads the API server would refuse, by asking it where that is possible.
package preflight

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	securityapi "k8s.io/pod-security-admission/api"
	securitypolicy "k8s.io/pod-security-admission/policy"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/collect"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

const (
	refusesIt   = "the API server would refuse it: "
	refusesPods = "the API server would refuse its pods: "
)

// Refusals says, by workload, why it or its pods would be refused. Without a client it goes by the snapshot alone.
func Refusals(ctx context.Context, c client.Client, s *snapshot.Snapshot, manifest *collect.Manifest) (map[v1alpha1.Reference]string, error) {
	security, err := securitypolicy.NewEvaluator(securitypolicy.DefaultChecks(), nil)
	if err != nil {
		return nil, err
	}
	refusals := map[v1alpha1.Reference]string{}
	for _, written := range lists.Filter(manifest.Written, collect.Written.IsWhole) {
		var whole, pods answer
		if c != nil {
			whole, pods = askAboutObject(ctx, c, written), askAboutPods(ctx, c, s, manifest, written)
		}
		if !whole.given {
			whole.refusal = changedForbiddenField(s.Workload(written.Ref), written.Object)
		}
		if !pods.given {
			pods.refusal = insecure(security, namespaceLabels(s, manifest, written.Ref.Namespace), written.Template)
		}
		if whole.refusal != "" {
			refusals[written.Ref] = refusesIt + whole.refusal
		} else if pods.refusal != "" {
			refusals[written.Ref] = refusesPods + pods.refusal
		}
	}
	return refusals, ctx.Err()
}

func namespaceLabels(s *snapshot.Snapshot, manifest *collect.Manifest, name string) labels.Set {
	set := s.Namespace(name).Labels
	for _, namespace := range manifest.Namespaces {
		if namespace.Name == name {
			set = labels.Merge(set, namespace.Labels)
		}
	}
	return set
}

// insecure holds a pod to its namespace's level, with the checks of the API server's own plugin. It knows of no exemption.
func insecure(security securitypolicy.Evaluator, namespace labels.Set, template *corev1.PodTemplateSpec) string {
	// A label that cannot be read gives the strictest level, as it does there.
	levels, _ := securityapi.PolicyToEvaluate(namespace, securityapi.Policy{Enforce: securityapi.LevelVersion{Level: securityapi.LevelPrivileged, Version: securityapi.LatestVersion()}})
	if result := securitypolicy.AggregateCheckResults(security.EvaluatePod(levels.Enforce, &template.ObjectMeta, &template.Spec)); !result.Allowed {
		return fmt.Sprintf("they violate PodSecurity %q: %s", levels.Enforce, result.ForbiddenDetail())
	}
	return ""
}

// changedForbiddenField names a field of a live workload that the manifest changes and no update may, or is empty.
func changedForbiddenField(live *snapshot.Workload, object client.Object) string {
	var before, after *metav1.LabelSelector
	switch o := object.(type) {
	case *appsv1.Deployment:
		if live != nil && live.Deployment != nil {
			before, after = live.Deployment.Spec.Selector, o.Spec.Selector
		}
	case *appsv1.DaemonSet:
		if live != nil && live.DaemonSet != nil {
			before, after = live.DaemonSet.Spec.Selector, o.Spec.Selector
		}
	case *appsv1.StatefulSet:
		if live == nil || live.StatefulSet == nil {
			return ""
		}
		was, is := &live.StatefulSet.Spec, &o.Spec
		if was.ServiceName != is.ServiceName || was.PodManagementPolicy != is.PodManagementPolicy || !slices.EqualFunc(was.VolumeClaimTemplates, is.VolumeClaimTemplates, sameClaim) {
			return "serviceName, podManagementPolicy and volumeClaimTemplates cannot be changed"
		}
		before, after = was.Selector, is.Selector
	}
	if !equality.Semantic.DeepEqual(before, after) {
		return fmt.Sprintf("spec.selector cannot be changed, and goes from %s to %s", metav1.FormatLabelSelector(before), metav1.FormatLabelSelector(after))
	}
	return ""
}

// sameClaim compares what is neither trimmed nor defaulted.
func sameClaim(a, b corev1.PersistentVolumeClaim) bool {
	return a.Name == b.Name && ptr.Equal(a.Spec.StorageClassName, b.Spec.StorageClassName) && slices.Equal(a.Spec.AccessModes, b.Spec.AccessModes) &&
		equality.Semantic.DeepEqual(a.Spec.Resources, b.Spec.Resources)
}
