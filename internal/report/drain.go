package report

import (
	"fmt"

	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/words"
)

func (p *page) drain(d *finding.Drain) {
	if d == nil {
		return
	}
	list := func(title span, all []finding.Leaving) {
		if len(all) == 0 {
			return
		}
		p.line(0, title)
		for _, l := range all {
			text := fmt.Sprintf("%s: %s on %s", located(l.Subject), words.Count(l.Pods, "pod"), l.Node)
			if l.Why != "" {
				text += "; " + l.Why
			}
			p.paragraph(2, "- ", span{normal, text})
		}
		p.blank()
	}
	list(span{red, "Would have no Ready replica until a pod has started again"}, d.Down)
	list(span{green, "Would be replaced first, if the controller runs"}, d.Surged)
	if len(d.Held) > 0 {
		p.paragraph(0, "", span{yellow, fmt.Sprintf("Karpenter leaves %s alone, as karpenter.sh/do-not-disrupt is set there.", words.List(d.Held))})
	}
	if d.Paused {
		p.paragraph(0, "", span{yellow, "The pool's disruption budgets allow no further drift at present."})
	}
	if len(d.Down) == 0 {
		p.paragraph(0, "", span{normal, "No workload would lose its last Ready replica."})
	}
}
