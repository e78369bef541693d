package advice

import (
	"strings"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/internal/words"
)

// AskForDiversity sets the spread annotation. It has one value, so every problem of the workload that wants it gets the same patch.
func (a *Adviser) AskForDiversity() *finding.Patch {
	w, asked := a.workload, a.PolicyOf(a.workload)
	if w.Deployment == nil && w.StatefulSet == nil || asked.Diverse() || asked.OptedOut ||
		w.Template.Annotations[v1alpha1.AnnotationSpread] != "" || !a.wantsAnnotation(a.problem) {
		return nil
	}
	var names, nouns []string
	for _, p := range a.Problems(w) {
		if a.wantsAnnotation(p) {
			names, nouns = append(names, p.Key.Name()), append(nouns, p.Key.Noun())
		}
	}
	annotations := map[string]string{v1alpha1.AnnotationSpread: strings.Join(names, ", ")}
	return a.patchWorkload(workloadPatch{Metadata: &metadataPatch{Annotations: annotations}},
		"have Elbowroom's controller, which must be running, keep the replicas in more than one %s", words.List(nouns))
}

// wantsAnnotation leaves nodes and zones to a spread constraint. One over instance types would make Karpenter buy a node of every type.
func (a *Adviser) wantsAnnotation(p *diagnose.Problem) bool {
	clumped := p.Reason == v1alpha1.ReasonReplicasClumped && p.Key != topology.Node && p.Key != topology.Zone
	return (clumped || p.Reason == v1alpha1.ReasonSpotConcentration) && a.hasAnother(p.Key)
}

// hasAnother reports whether a replica has a place in a second domain, without which the annotation could not be met.
func (a *Adviser) hasAnother(key topology.Key) bool {
	replicas := a.workload.Replicas()
	check := a.Now.Check(replicas[0].Successor())
	found := map[string]bool{}
	add := func(nodes []*snapshot.Node) bool {
		for _, node := range nodes {
			if domain, ok := key.Value(node.Labels); ok {
				found[domain] = true
			}
		}
		return len(found) > 1
	}
	return add(lists.Map(replicas, func(pod *snapshot.Pod) *snapshot.Node { return pod.Node })) ||
		add(check.Passing(a.Snapshot.Nodes, fit.Every&^fit.Spread)) || add(check.Launchable(key))
}
