package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// Spread is one part of a spread annotation.
type Spread struct {
	Key topology.Key
	// Count is zero where none was written.
	Count int
	// Most is the administrator's cap on the number of domains, or zero where the annotation has only been parsed.
	Most int
}

// Domains gives how many the spread asks for, where the pods can reach so many.
func (s Spread) Domains(reachable int) int {
	domains := 2
	if s.Count > 0 {
		domains = s.Count
	} else if s.Key == topology.Zone {
		domains = max(2, reachable)
	}
	return min(domains, cmp.Or(s.Most, domains))
}

// Share is a number of replicas, or a percentage of them.
type Share struct {
	Amount  int
	Percent bool
}

// Of rounds a percentage up, and never asks for more than there are.
func (s Share) Of(replicas int) int {
	if s.Percent {
		return (replicas*s.Amount + 99) / 100
	}
	return min(s.Amount, replicas)
}

// SpreadForms says what a spread annotation accepts.
func SpreadForms() string {
	return "write KEY or KEY=NUMBER, separated by commas, where KEY is " + strings.Join(topology.Names(), ", ") + " or a node label; or none"
}

// ParseSpread reads "zone, instance-type=2". "none" overrides a default.
func ParseSpread(text string) ([]Spread, error) {
	parts := split(text)
	if len(parts) == 1 && strings.EqualFold(parts[0], "none") {
		return nil, nil
	}
	var spreads []Spread
	for _, part := range parts {
		spread, err := parseSpreadPart(part)
		if err != nil {
			return nil, fmt.Errorf("%w: %s", err, SpreadForms())
		}
		if slices.ContainsFunc(spreads, func(s Spread) bool { return s.Key == spread.Key }) {
			return nil, fmt.Errorf("%q names a key a second time: %s", part, SpreadForms())
		}
		spreads = append(spreads, spread)
	}
	return spreads, nil
}

func parseSpreadPart(part string) (Spread, error) {
	name, number, counted := strings.Cut(part, "=")
	name = strings.TrimSpace(name)
	key, builtIn := topology.Named(name)
	if !builtIn {
		if len(validation.IsQualifiedName(name)) > 0 {
			return Spread{}, fmt.Errorf("%q is not a key", part)
		}
		key = topology.Key(name)
	}
	if !counted {
		return Spread{Key: key}, nil
	}
	count, err := strconv.ParseInt(strings.TrimSpace(number), 10, 32)
	if err != nil || count < 1 {
		return Spread{}, fmt.Errorf("%q needs a whole number of 1 or more", part)
	}
	return Spread{Key: key, Count: int(count)}, nil
}

func parseShare(text string) (Share, error) {
	number, percent := strings.CutSuffix(sole(text), "%")
	amount, err := strconv.ParseInt(strings.TrimSpace(number), 10, 32)
	if err != nil || amount < 0 || percent && amount > 100 {
		return Share{}, fmt.Errorf(`%q is not a share: write a whole number such as "1", or a percentage up to "100%%"`, text)
	}
	return Share{Amount: int(amount), Percent: percent}, nil
}

func parseSwitch(text string) (bool, error) {
	switch strings.ToLower(sole(text)) {
	case "true":
		return true, nil
	case "false":
		return false, nil
	default:
		return false, fmt.Errorf(`%q is not a switch: write "true" or "false"`, text)
	}
}

func parseReasons(text string) ([]v1alpha1.Reason, error) {
	known := v1alpha1.Reasons()
	var reasons []v1alpha1.Reason
	for _, part := range split(text) {
		i := slices.IndexFunc(known, func(r v1alpha1.Reason) bool { return strings.EqualFold(string(r), part) })
		if i < 0 {
			return nil, fmt.Errorf("%q is not a reason: write some of %v, separated by commas", part, known)
		}
		reasons = append(reasons, known[i])
	}
	return reasons, nil
}

// split gives the parts of a comma-separated list, without blanks.
func split(text string) []string {
	return lists.Without(lists.Map(strings.Split(text, ","), strings.TrimSpace), func(part string) bool { return part == "" })
}

func sole(text string) string { return strings.Join(split(text), ",") }
