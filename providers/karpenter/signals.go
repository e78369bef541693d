package karpenter

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// zoneCounts finds the zones that Karpenter lists when a spread cannot be met. It is the only place where it names them.
var zoneCounts = regexp.MustCompile(`key=topology\.kubernetes\.io/zone \(counts = ((?:[\w.-]+: \d+, )+)`)

// EventSources are the names under which Karpenter reports. The second is EKS Auto Mode's.
var EventSources = []string{"karpenter", "eks-auto-mode/compute"}

func fromKarpenter(event *corev1.Event) bool {
	return slices.Contains(EventSources, event.Source.Component) || slices.Contains(EventSources, event.ReportingController)
}

func signals(all []*corev1.Event) map[types.UID]snapshot.Signal {
	return snapshot.LatestSignals(all, snapshot.Karpenter, func(event *corev1.Event) snapshot.SignalKind {
		if !fromKarpenter(event) {
			return 0
		}
		switch event.Reason {
		case events.Nominated:
			return snapshot.Launching
		case events.InsufficientCapacityError:
			return snapshot.DeclinedNoCapacity
		case events.FailedScheduling:
			return classify(event.Message)
		default:
			return 0
		}
	})
}

// classify goes by wording that is not an API. A message joins one error for
// each NodePool, so the cause that is nearest to success is looked for first.
func classify(message string) snapshot.SignalKind {
	has := func(text string) bool { return strings.Contains(message, text) }
	switch {
	case has("exceed limits for nodepool") || has("node limits have been exhausted"):
		return snapshot.DeclinedLimit
	case has("unsatisfiable topology constraint"):
		return snapshot.Declined
	case has("no instance type has enough resources") || has("no instance type which") && !has("had a required offering"):
		// Karpenter words a shortage so too: a type with no available offering counts as too small.
		return snapshot.DeclinedTooLarge
	case has("incompatible requirements") || has("no instance type") || has("filtered out all available instance types"):
		return snapshot.DeclinedLabels
	default:
		return snapshot.Declined
	}
}

func zonesNamed(event *corev1.Event) []string {
	match := zoneCounts.FindStringSubmatch(event.Message)
	if match == nil {
		return nil
	}
	return lists.Map(strings.Split(strings.TrimSuffix(match[1], ", "), ", "), func(entry string) string {
		zone, _, _ := strings.Cut(entry, ":")
		return zone
	})
}
