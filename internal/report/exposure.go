package report

import (
	"fmt"
	"io"
	"slices"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/exposure"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/internal/words"
)

const maxOutages = 5

// Exposure is what the text form of exposure shows.
type Exposure struct {
	exposure.Report
	Gaps []snapshot.Gap
	// Scope is as in Diagnosis.
	Scope string
}

// WriteText writes a picture of each workload, and last, where it stays on screen, the summary.
func (e Exposure) WriteText(w io.Writer, style Style) error {
	p := &page{Style: style}
	for _, workload := range e.Workloads {
		p.line(0, span{bold, located(workload.Subject)}, span{normal, fmt.Sprintf(": %d of %d Ready", workload.Ready, workload.Desired)})
		if workload.Ready > 0 {
			for _, spread := range workload.Spreads {
				p.spread(spread, workload.Ready, e.whyUnknown(spread.Key))
			}
		}
		p.blank()
	}
	p.gaps(e.Gaps)
	if len(e.Workloads) == 0 {
		p.line(0, span{normal, "Nothing runs replicas " + e.Scope + "."})
		return p.writeTo(w)
	}
	p.line(0, span{bold, fmt.Sprintf("What one loss takes wholly down, of %s %s", words.Count(len(e.Workloads), "workload"), e.Scope)})
	for i, key := range slices.Backward(exposure.Keys) {
		unknown := slices.ContainsFunc(e.Workloads, func(w exposure.Workload) bool { return w.Spreads[i].Unknown > 0 })
		p.outages(key, e.Outages, unknown)
	}
	return p.writeTo(w)
}

func (p *page) spread(spread exposure.Spread, ready int, whyUnknown string) {
	p.line(2, span{normal, "Per " + noun(spread.Key) + ": "}, verdict(spread, ready, whyUnknown))
	if len(spread.Domains) == 0 && (spread.OnDemand == 0 || spread.Unknown == 0) {
		return
	}
	rows := slices.Clone(spread.Domains)
	if spread.OnDemand > 0 {
		rows = append(rows, finding.Domain{Name: "(on-demand)", Replicas: spread.OnDemand})
	}
	if spread.Unknown > 0 {
		rows = append(rows, finding.Domain{Name: "(" + whyUnknown + ")", Replicas: spread.Unknown})
	}
	p.bars(4, rows)
}

func verdict(spread exposure.Spread, ready int, whyUnknown string) span {
	switch {
	case len(spread.Domains) > 0 && spread.Left == 0:
		return span{red, fmt.Sprintf("losing %s leaves none", spread.Domains[0].Name)}
	case len(spread.Domains) > 0:
		return span{normal, fmt.Sprintf("losing %s leaves %d of %d", spread.Domains[0].Name, spread.Left, ready)}
	case spread.Unknown > 0:
		return span{yellow, fmt.Sprintf("unknown for %s (%s)", words.Count(spread.Unknown, "replica"), whyUnknown)}
	default:
		return span{normal, "no replica is on spot"}
	}
}

func (e Exposure) whyUnknown(key string) string {
	switch {
	case slices.ContainsFunc(e.Gaps, func(gap snapshot.Gap) bool { return gap.Resource == "nodes" }):
		return "nodes not read"
	case key == topology.Zone.Name():
		return "no zone label"
	case key == topology.SpotPool.Name():
		return "no instance type label"
	default:
		return "no node name"
	}
}

func (p *page) outages(key topology.Key, all []exposure.Outage, unknown bool) {
	outages := lists.Filter(all, func(o exposure.Outage) bool { return o.Key == key.Name() })
	switch {
	case len(outages) == 0 && unknown:
		p.line(2, span{yellow, fmt.Sprintf("Any %s: none known, but the %[1]s of some replicas is unknown", key.Noun())})
	case len(outages) == 0:
		p.line(2, span{green, fmt.Sprintf("Any %s: none", key.Noun())})
	}
	for _, outage := range outages[:min(len(outages), maxOutages)] {
		p.line(2, span{normal, fmt.Sprintf("%s %s: ", capitalised(key.Noun()), outage.Name)},
			span{yellow, words.Count(len(outage.Replicated)+len(outage.SingleReplica), "workload")})
		p.casualties("with several replicas", outage.Replicated)
		p.casualties("with a single replica", outage.SingleReplica)
	}
	if more := len(outages) - maxOutages; more > 0 {
		p.line(2, span{faint, fmt.Sprintf("... and %s; -o yaml lists them all", words.Count(more, "more "+key.Noun()))})
	}
}

func (p *page) casualties(class string, workloads []v1alpha1.Reference) {
	if len(workloads) == 0 {
		return
	}
	names := lists.Map(workloads, func(ref v1alpha1.Reference) string { return ref.Namespace + "/" + ref.Name })
	p.paragraph(4, "- ", span{normal, fmt.Sprintf("%d %s: %s", len(workloads), class, words.List(names))})
}
