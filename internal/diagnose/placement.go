package diagnose

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/rules"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/internal/words"
)

// concentrated is the percentage of replicas in one spot pool from which they count as concentrated.
const concentrated = 80

// placement judges where running replicas stand. That says nothing while they are still being placed.
func (c *Cluster) placement(w *snapshot.Workload, asked policy.WorkloadPolicy) []*Problem {
	if !w.Replicated() || w.Desired() == 0 || w.Unsettled() != "" {
		return nil
	}
	var problems []*Problem
	for _, s := range rules.Measure(c.Now, w, asked) {
		if s.Source == rules.SpreadAnnotation && !c.Snapshot.KnowsKey(s.Key) {
			continue
		}
		if s.Available < s.Wanted {
			problems = append(problems, c.tooFewFor(s))
		}
		if s.Excess > 0 {
			problems = append(problems, c.broken(w, s))
		}
	}
	if w.Desired() < 2 {
		return problems
	}
	if len(problems) == 0 {
		problems = c.singlePoint(w)
	}
	return append(problems, c.spotConcentration(w)...)
}

func (c *Cluster) broken(w *snapshot.Workload, s *rules.Compliance) *Problem {
	p := problem(s.Reason(), "replicas stand %s, against %s", standing(s), s.Rule)
	switch {
	case s.Source == rules.MinOnDemand:
		p.Message = fmt.Sprintf("%d of %s %s off spot, and %s asks for %d", s.Counts[topology.OnDemand],
			words.Count(s.Replicas, "replica"), words.Verb(s.Counts[topology.OnDemand], "is", "are"), s.Rule, s.Wanted)
	case s.AllInOne():
		// The rule may count other workloads' pods too, or not count some nodes.
		if node := w.Replicas()[0].Node; s.Crowd(node) == w.Desired() {
			p.Message = fmt.Sprintf("%s run %s, against %s", allReplicas(w.Desired()), whereabouts(s.Key, node), s.Rule)
		}
	}
	if s.Source == rules.SpreadAnnotation {
		p.because(fmt.Sprintf("%s asks for %s with at most %s in each", v1alpha1.AnnotationSpread, domains(s.Available, s.Key), words.Count(s.Cap(), "replica")))
	}
	if s.Source == rules.SpreadConstraint && !s.Soft {
		p.Conflict = rules.ConflictOf(c.Now, s.Check())
	}
	if p.Conflict != nil {
		p.because(fmt.Sprintf("%s; no move helps, and a rollout may stall", p.Conflict))
	} else {
		p.because(fmt.Sprintf("moving %s would satisfy the rule", words.Count(s.Excess, "replica")))
	}
	p.because(c.sharedSelectors(s.Check().Pod)...)
	if p.Key, p.Violations = s.Key, []*rules.Compliance{s}; !c.unseen {
		p.Distribution = c.picture(c.Now, s.Check(), s.Key, s.Check().Offers(s.Key))
	}
	return p
}

// standing gives the counts as people say them: 2/1/0.
func standing(s *rules.Compliance) string {
	const shown = 8
	counts := slices.Sorted(maps.Values(s.Counts))
	slices.Reverse(counts)
	if s.HasEmpty() {
		counts = append(counts, 0)
	}
	var parts []string
	for i, count := range counts {
		if i < shown || i == len(counts)-1 {
			parts = append(parts, strconv.Itoa(count))
		} else if i == shown {
			parts = append(parts, "…")
		}
	}
	return strings.Join(parts, "/")
}

func (c *Cluster) tooFewFor(s *rules.Compliance) *Problem {
	p := problem(v1alpha1.ReasonNotEnoughDomains, "%s needs %s, and %s", s.Rule, domains(s.Wanted, s.Key), onlySoMany(s.Available))
	if s.Source == rules.MinOnDemand {
		p.Message = fmt.Sprintf("%s needs on-demand nodes, and none that the pods can use exists or may be launched", s.Rule)
	}
	offers := s.Check().Offers(s.Key)
	p.Key, p.Violations, p.Distribution = s.Key, []*rules.Compliance{s}, c.picture(c.Now, s.Check(), s.Key, offers)
	for _, node := range s.Check().Passing(offers, fit.Fixed|fit.Room) {
		if over := c.Now.OverLimit(node); over != nil && s.Crowd(node) == 0 {
			p.Offer = node
			return p.because(fmt.Sprintf("%s would help, but %s", node.Name, describeOverrun(node.Pool, over)))
		}
	}
	return p
}

func (c *Cluster) singlePoint(w *snapshot.Workload) []*Problem {
	for _, key := range []topology.Key{topology.Node, topology.Zone} {
		counts := countBy(w, key)
		for _, count := range counts {
			if len(counts) > 1 || count < w.Desired() {
				continue
			}
			p := problem(v1alpha1.ReasonSinglePointOfFailure, "%s run %s, and go down with it",
				allReplicas(count), whereabouts(key, w.Replicas()[0].Node)).rated(finding.Info)
			p.Key = key
			return []*Problem{p}
		}
	}
	return nil
}

func (c *Cluster) spotConcentration(w *snapshot.Workload) []*Problem {
	for pool, count := range countBy(w, topology.SpotPool) {
		if pool == topology.OnDemand || count*100 < concentrated*w.Desired() {
			continue
		}
		share := fmt.Sprintf("%d of %d replicas", count, w.Desired())
		if count == w.Desired() {
			share = allReplicas(count)
		}
		p := problem(v1alpha1.ReasonSpotConcentration, "%s run on spot %s, which one reclaim can take at once", share, pool)
		p.Key = topology.SpotPool
		p.Distribution = c.picture(c.Now, c.Now.Check(w.Replicas()[0].Successor()), topology.SpotPool, nil)
		return []*Problem{p}
	}
	return nil
}

func countBy(w *snapshot.Workload, key topology.Key) map[string]int {
	counts := map[string]int{}
	for _, pod := range w.Replicas() {
		if domain, ok := key.Value(pod.Node.Labels); ok && key.IsDomain(domain) {
			counts[domain]++
		}
	}
	return counts
}
