package diagnose

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/snapshot"
)

const (
	// outageTime is how long a node that has failed counts towards an outage. After that it is the new normal.
	outageTime = 30 * time.Minute
	// An outage takes at least outageNodes nodes and one in outageShare, or all of a zone that has several.
	outageNodes = 3
	outageShare = 5
)

// Outage describes a failure of many nodes at once, or is empty. Moving pods during one only adds to the load.
func Outage(s *snapshot.Snapshot) string {
	failed := 0
	inZone, failedInZone := map[string]int{}, map[string]int{}
	for _, node := range s.Nodes {
		zone := node.Labels[corev1.LabelTopologyZone]
		inZone[zone]++
		if hasJustFailed(node, s.Now) {
			failed++
			failedInZone[zone]++
		}
	}
	for _, zone := range slices.Sorted(maps.Keys(failedInZone)) {
		if zone != "" && inZone[zone] > 1 && failedInZone[zone] == inZone[zone] {
			return fmt.Sprintf("all %d nodes of zone %s are not Ready", inZone[zone], zone)
		}
	}
	if failed >= outageNodes && failed*outageShare >= len(s.Nodes) {
		return fmt.Sprintf("%d of %d nodes are not Ready", failed, len(s.Nodes))
	}
	return ""
}

func hasJustFailed(node *snapshot.Node, now time.Time) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		// A node that is still starting has been not Ready since it was created.
		neverReady := c.Status == corev1.ConditionFalse && c.LastTransitionTime.Sub(node.CreationTimestamp.Time) < time.Minute
		return c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue && !neverReady && now.Sub(c.LastTransitionTime.Time) < outageTime
	})
}
