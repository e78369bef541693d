// Package exposure works out what the loss of one node, zone or spot pool would
// leave of each workload. The JSON form is public.
package exposure

import (
	"cmp"
	"maps"
	"slices"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// Keys are the kinds of domain that can be lost at once.
var Keys = []topology.Key{topology.Node, topology.Zone, topology.SpotPool}

// Report is the exposure of some workloads. Its slices are never nil.
type Report struct {
	Workloads []Workload `json:"workloads"`
	// Outages are in the order of Keys, and worst first within each.
	Outages []Outage `json:"outages"`
}

// Workload is where one workload's Ready replicas stand.
type Workload struct {
	Subject v1alpha1.Reference `json:"subject"`
	Desired int                `json:"desired"`
	Ready   int                `json:"ready"`
	// Spreads has one entry for each of Keys.
	Spreads []Spread `json:"spreads"`
}

// Spread counts Ready replicas over the domains of one key, fullest first.
type Spread struct {
	finding.Distribution
	// OnDemand counts the replicas that are in no spot pool.
	OnDemand int `json:"onDemand,omitempty"`
	// Unknown counts the replicas whose node lacks the label, or was not read.
	Unknown int `json:"unknown,omitempty"`
	// Left is how many stay Ready if the first of Domains is lost.
	Left int `json:"left"`
}

// Outage is a domain whose loss would leave some workloads with no Ready replica.
type Outage struct {
	Key  string `json:"key"`
	Name string `json:"name"`
	// Replicated workloads ask for several replicas, so their owners expect them to survive.
	Replicated    []v1alpha1.Reference `json:"replicated"`
	SingleReplica []v1alpha1.Reference `json:"singleReplica"`
}

// Of reports on those of the workloads that are replicated and not scaled to zero.
func Of(workloads []*snapshot.Workload) Report {
	report := Report{Workloads: []Workload{}, Outages: []Outage{}}
	for _, w := range workloads {
		exposed := Workload{Subject: w.Reference, Desired: w.Desired(), Ready: w.ReadyCount()}
		if !w.Replicated() || exposed.Desired == 0 && exposed.Ready == 0 {
			continue
		}
		for _, key := range Keys {
			exposed.Spreads = append(exposed.Spreads, spreadOf(w, key))
		}
		report.Workloads = append(report.Workloads, exposed)
	}
	for i, key := range Keys {
		report.Outages = append(report.Outages, outages(report.Workloads, i, key)...)
	}
	return report
}

func spreadOf(w *snapshot.Workload, key topology.Key) Spread {
	spread := Spread{Distribution: finding.Distribution{Key: key.Name(), Domains: []finding.Domain{}}}
	counts := map[string]int{}
	for _, pod := range w.Pods {
		if !snapshot.IsReady(pod.Pod) {
			continue
		}
		spread.Left++
		switch name := domainOf(pod, key); {
		case name == "":
			spread.Unknown++
		case key == topology.SpotPool && name == topology.OnDemand:
			spread.OnDemand++
		default:
			counts[name]++
		}
	}
	for name, replicas := range counts {
		spread.Domains = append(spread.Domains, finding.Domain{Name: name, Replicas: replicas})
	}
	slices.SortFunc(spread.Domains, func(a, b finding.Domain) int {
		return cmp.Or(b.Replicas-a.Replicas, cmp.Compare(a.Name, b.Name))
	})
	if len(spread.Domains) > 0 {
		spread.Left -= spread.Domains[0].Replicas
	}
	return spread
}

// domainOf is empty where the domain cannot be known.
func domainOf(pod *snapshot.Pod, key topology.Key) string {
	if key == topology.Node {
		// Hostname labels need not be unique, and kubectl knows nodes by name.
		return pod.Spec.NodeName
	}
	if pod.Node == nil {
		return ""
	}
	name, ok := key.Value(pod.Node.Labels)
	if !ok || !key.IsDomain(name) {
		return ""
	}
	if zone, _ := topology.Zone.Value(pod.Node.Labels); key == topology.SpotPool && name != topology.OnDemand && zone == "" {
		return name + "(no zone label)"
	}
	return name
}

// outages gathers the workloads that stand wholly in one domain of the key, which is Keys[index].
func outages(workloads []Workload, index int, key topology.Key) []Outage {
	byDomain := map[string]Outage{}
	for _, w := range workloads {
		spread := w.Spreads[index]
		if spread.Left > 0 || len(spread.Domains) == 0 {
			continue
		}
		name := spread.Domains[0].Name
		outage, seen := byDomain[name]
		if !seen {
			outage = Outage{Key: key.Name(), Name: name, Replicated: []v1alpha1.Reference{}, SingleReplica: []v1alpha1.Reference{}}
		}
		if w.Desired > 1 {
			outage.Replicated = append(outage.Replicated, w.Subject)
		} else {
			outage.SingleReplica = append(outage.SingleReplica, w.Subject)
		}
		byDomain[name] = outage
	}
	return slices.SortedFunc(maps.Values(byDomain), func(a, b Outage) int {
		return cmp.Or(len(b.Replicated)-len(a.Replicated), len(b.SingleReplica)-len(a.SingleReplica), cmp.Compare(a.Name, b.Name))
	})
}
