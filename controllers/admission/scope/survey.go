package scope

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/state"
	"github.com/elbowroom/elbowroom/internal/surge"
)

// survey is whose pods admission changes outside any repair. It is never changed once made.
type survey struct {
	// wide has the namespaces, or everything, in which a Deployment gets lanes with no annotation of its own.
	wide sets.Set[string]
	// workloads has the entries of those that differ from their namespace.
	workloads map[v1alpha1.Reference]string
	// surging has the entry for the evictions of each namespace and workload that asks for surges.
	surging map[v1alpha1.Reference]string
	lowest  int32
}

// surveyOf judges the namespaces and the workloads that have changed, and takes the other workloads from the last survey, if there is one.
func surveyOf(last *survey, c *diagnose.Cluster, changed []*snapshot.Workload, adjusted func(*snapshot.Workload) bool) *survey {
	s := &survey{wide: sets.New[string](), workloads: map[v1alpha1.Reference]string{}, lowest: policy.LowestPriority(c.Snapshot.PriorityClasses)}
	// With everything listed, a new namespace's first pods need not wait for a pass.
	if GivesLanes(c.Policy, &corev1.Namespace{}, nil) {
		s.wide.Insert(everything)
	} else {
		for _, namespace := range c.Snapshot.Namespaces {
			if GivesLanes(c.Policy, namespace, nil) {
				s.wide.Insert(namespace.Name)
			}
		}
	}
	if last != nil {
		maps.Copy(s.workloads, last.workloads)
		maps.DeleteFunc(s.workloads, func(ref v1alpha1.Reference, _ string) bool { return c.Snapshot.Workload(ref) == nil })
	}
	s.surveySurges(last, c, changed)
	for _, w := range changed {
		delete(s.workloads, w.Reference)
		var usual, changes bool
		switch {
		case w.DaemonSet != nil:
			usual, changes = c.Policy.GrantsIn(w.Namespace), c.Policy.DeniedBy(w, c.PolicyOf(w), false) == ""
		case w.Deployment != nil || w.StatefulSet != nil:
			usual, changes = s.wide.HasAny(everything, w.Namespace), adjusted(w) || GivesLanes(c.Policy, c.Snapshot.Namespace(w.Namespace), w)
		}
		if changes && !usual {
			s.workloads[w.Reference] = entryOf(w.Reference)
		} else if usual && !changes {
			s.workloads[w.Reference] = spared + entryOf(w.Reference)
		}
	}
	return s
}

func (s *survey) surveySurges(last *survey, c *diagnose.Cluster, changed []*snapshot.Workload) {
	s.surging = map[v1alpha1.Reference]string{}
	if c.Policy.Surge.Workloads != v1alpha1.SurgeAnnotated {
		return
	}
	if last != nil {
		maps.Copy(s.surging, last.surging)
		maps.DeleteFunc(s.surging, func(ref v1alpha1.Reference, _ string) bool { return c.Snapshot.Workload(ref) == nil })
	}
	for _, namespace := range c.Snapshot.Namespaces {
		if namespace.Annotations[v1alpha1.AnnotationSurge] != "" && c.Policy.Surges(namespace.Name, c.Policy.ForWorkload(&snapshot.Workload{}, namespace)) != "" {
			s.surging[v1alpha1.Reference{Namespace: namespace.Name}] = evictionsIn + namespace.Name
		}
	}
	for _, w := range changed {
		if delete(s.surging, w.Reference); surge.Scope(c.Snapshot, c.Policy, w) != "" {
			s.surging[w.Reference] = evictionsIn + w.Namespace
		}
	}
}

// GivesLanes reports whether a workload's new pods get lanes. Without one it judges a Deployment that has no annotation.
func GivesLanes(p policy.Policy, namespace *corev1.Namespace, w *snapshot.Workload) bool {
	if w == nil {
		w = &snapshot.Workload{Reference: v1alpha1.Reference{Kind: snapshot.KindDeployment, Namespace: namespace.Name}}
	}
	asked := p.ForWorkload(w, namespace)
	return asked.Diverse() && p.DeniedBy(w, asked, false) == ""
}

// repaired lists the workloads that Remediations are about, or name in a step.
func repaired(open state.History) sets.Set[string] {
	list := sets.New[string]()
	for _, r := range open {
		list.Insert(entryOf(state.SubjectOf(r)))
		for _, step := range r.Status.Steps {
			if step.Workload != nil {
				list.Insert(entryOf(*step.Workload))
			}
		}
	}
	return list
}
