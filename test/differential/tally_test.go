package differential

import (
	"fmt"
	"strings"
	"testing"

	"github.com/elbowroom/elbowroom/internal/fit"
)

var ruleNames = map[fit.Rule]string{
	fit.Cordon: "Cordon", fit.Taint: "Taint", fit.NodeAffinity: "NodeAffinity", fit.Volume: "Volume", fit.Room: "Room",
	fit.Attachments: "Attachments", fit.HostPort: "HostPort", fit.Affinity: "Affinity", fit.AntiAffinity: "AntiAffinity", fit.Repelled: "Repelled",
	fit.SpreadLabel: "SpreadLabel", fit.Spread: "Spread",
}

// tally counts what a run has covered: agreement means little if every pod fits, or none.
type tally struct {
	clusters, pairs, scheduled int
	// nodes counts verdicts on single nodes, by the set of rules that kept the pod off.
	nodes map[fit.Rule]int
}

func (y *tally) String() string {
	var verdicts int
	for _, count := range y.nodes {
		verdicts += count
	}
	var alone []string
	for rule := fit.Rule(1); rule < fit.Every; rule <<= 1 {
		alone = append(alone, fmt.Sprintf("%s %d", ruleNames[rule], y.nodes[rule]))
	}
	return fmt.Sprintf("%d pairs on %d clusters: %d scheduled, %d did not\n%d verdicts on single nodes, of which %d fit\nrefused by one rule alone: %s",
		y.pairs, y.clusters, y.scheduled, y.pairs-y.scheduled, verdicts, y.nodes[0], strings.Join(alone, ", "))
}

func (y *tally) requireVariety(t *testing.T) {
	if rarer := min(y.scheduled, y.pairs-y.scheduled); rarer < y.pairs/4 {
		t.Errorf("only %d of %d pairs had the rarer verdict, want a quarter", rarer, y.pairs)
	}
	for rule := fit.Rule(1); rule < fit.Every; rule <<= 1 {
		if y.nodes[rule] == 0 {
			t.Errorf("rule %s (%#b) never decided a verdict alone", ruleNames[rule], rule)
		}
	}
}
