package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/words"
)

const (
	maxRows = 8
	maxBar  = 24
	// maxColumn keeps one very long name from pushing every bar off the screen.
	maxColumn = 63
)

// bars draws replicas per domain. Of many domains it keeps the fullest and the
// emptiest, which between them show the skew.
func (p *page) bars(indent int, domains []finding.Domain) {
	rows, hidden := domains, []finding.Domain(nil)
	const head, tail = maxRows - 3, 2
	if len(domains) > maxRows {
		sorted := slices.SortedStableFunc(slices.Values(domains), func(a, b finding.Domain) int { return cmp.Compare(b.Replicas, a.Replicas) })
		rows, hidden = slices.Concat(sorted[:head], sorted[len(sorted)-tail:]), sorted[head:len(sorted)-tail]
	}
	column, most := 0, 0
	for _, row := range rows {
		column, most = max(column, min(width(row.Name), maxColumn)), max(most, row.Replicas)
	}
	for i, row := range rows {
		if i == head && len(hidden) > 0 {
			p.line(indent, span{faint, describeHidden(hidden)})
		}
		spans := []span{{normal, fmt.Sprintf("%s  %*d", padded(row.Name, column), len(strconv.Itoa(most)), row.Replicas)}}
		if row.Replicas > 0 {
			spans = append(spans, span{normal, " "}, span{cyan, bar(row.Replicas, most)})
		}
		if row.Note != "" {
			spans = append(spans, span{faint, " (" + row.Note + ")"})
		}
		p.line(indent, spans...)
	}
}

// bar has a block for each replica while they fit, and is never empty.
func bar(replicas, most int) string {
	if most > maxBar {
		replicas = max(1, replicas*maxBar/most)
	}
	return strings.Repeat("■", replicas)
}

func describeHidden(sorted []finding.Domain) string {
	most, fewest := sorted[0].Replicas, sorted[len(sorted)-1].Replicas
	if most == fewest {
		return fmt.Sprintf("... %d more with %s each", len(sorted), words.Count(most, "replica"))
	}
	return fmt.Sprintf("... %d more with %d to %d replicas each", len(sorted), fewest, most)
}
