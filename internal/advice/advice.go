// Package advice writes the lasting patch for a problem, for the owner to commit.
package advice

import (
	"encoding/json"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// Adviser writes the patches for one problem.
type Adviser struct {
	*diagnose.Cluster
	workload *snapshot.Workload
	problem  *diagnose.Problem
}

// Writer gives one kind of patch, or nil where that does not help.
type Writer func(*Adviser) *finding.Patch

// Patches lists what some writers make of a problem: alternatives, each of which ends it by itself.
func Patches(c *diagnose.Cluster, w *snapshot.Workload, p *diagnose.Problem, writers []Writer) []finding.Patch {
	a := &Adviser{Cluster: c, workload: w, problem: p}
	patches := []finding.Patch{}
	for _, write := range writers {
		if patch := write(a); patch != nil {
			patches = append(patches, *patch)
		}
	}
	return patches
}

// editable reports whether the workload is one whose template can be patched.
func (a *Adviser) editable() bool {
	return a.workload.Deployment != nil || a.workload.StatefulSet != nil || a.workload.DaemonSet != nil
}

// workloadPatch has the parts of a workload that patches set. The API's own types would write out their required fields too.
type workloadPatch struct {
	Metadata *metadataPatch `json:"metadata,omitempty"`
	Spec     specPatch      `json:"spec,omitzero"`
}

type metadataPatch struct {
	Annotations map[string]string `json:"annotations"`
}

type specPatch struct {
	Replicas       *int32                          `json:"replicas,omitempty"`
	Strategy       *appsv1.DeploymentStrategy      `json:"strategy,omitempty"`
	UpdateStrategy *appsv1.DaemonSetUpdateStrategy `json:"updateStrategy,omitempty"`
	Template       *templatePatch                  `json:"template,omitempty"`
}

type templatePatch struct {
	Spec podPatch `json:"spec"`
}

type podPatch struct {
	PriorityClassName         string                            `json:"priorityClassName,omitempty"`
	Affinity                  *corev1.Affinity                  `json:"affinity,omitempty"`
	TopologySpreadConstraints []corev1.TopologySpreadConstraint `json:"topologySpreadConstraints,omitempty"`
	Containers                []corev1.Container                `json:"containers,omitempty"`
}

// patchPods is a merge patch, which replaces lists whole, unless it has to name a container.
func (a *Adviser) patchPods(pod podPatch, format string, args ...any) *finding.Patch {
	patch := a.patchWorkload(workloadPatch{Spec: specPatch{Template: &templatePatch{Spec: pod}}}, format, args...)
	if len(pod.Containers) > 0 {
		patch.Type = finding.StrategicPatch
	}
	switch w := a.workload; {
	case w.StatefulSet != nil && w.StatefulSet.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType:
		patch.Description += "; then delete its pods one at a time, since its update strategy is OnDelete"
	case w.StatefulSet != nil && len(a.problem.Pods) > 0:
		patch.Description += "; then delete the Pending pod, which a StatefulSet does not replace by itself"
	case w.DaemonSet != nil && w.DaemonSet.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType:
		patch.Description += "; then delete its pods, since its update strategy is OnDelete"
	case w.Deployment != nil && w.Deployment.Spec.Paused:
		patch.Description += "; then resume its rollout, which is paused"
	}
	return patch
}

func (a *Adviser) patchWorkload(body workloadPatch, format string, args ...any) *finding.Patch {
	return mergePatch(a.workload.Reference, body, fmt.Sprintf(format, args...))
}

func mergePatch[T workloadPatch | poolPatch](target v1alpha1.Reference, body T, description string) *finding.Patch {
	encoded, _ := json.Marshal(body) // these types always encode
	target.UID = ""
	return &finding.Patch{Target: target, Description: description, Type: finding.MergePatch, Patch: encoded}
}
