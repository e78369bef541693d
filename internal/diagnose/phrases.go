package diagnose

import (
	"fmt"

	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/internal/words"
)

// allReplicas is for two or more.
func allReplicas(n int) string {
	if n == 2 {
		return "both replicas"
	}
	return fmt.Sprintf("all %d replicas", n)
}

// domains gives "1 zone" or "2 instance families".
func domains(n int, key topology.Key) string {
	if key == topology.InstanceFamily && n != 1 {
		return fmt.Sprintf("%d instance families", n)
	}
	return words.Count(n, key.Noun())
}

func onlySoMany(n int) string {
	if n == 0 {
		return "none exists or may be launched"
	}
	return fmt.Sprintf("only %d %s or may be launched", n, words.Verb(n, "exists", "exist"))
}

// whereabouts names the node's domain, to follow "the replicas run".
func whereabouts(key topology.Key, node *snapshot.Node) string {
	domain, _ := key.Value(node.Labels)
	switch {
	case key == topology.Node:
		return "on " + node.Name
	case key == topology.Zone:
		return "in " + domain
	case key == topology.SpotPool:
		return "on spot " + domain
	case key.Name() == string(key):
		return fmt.Sprintf("on nodes with %s=%s", key, domain)
	default:
		return "on " + domain + " nodes"
	}
}
