package report

import (
	"cmp"
	"fmt"

	"github.com/elbowroom/elbowroom/internal/snapshot"
)

const classLoss = "the zones, disks and kubelet settings of new nodes are unknown"

// gapWords gives, by resource, what users call it and what cannot be judged without it.
var gapWords = map[string]struct{ name, loss string }{
	"nodes":                  {"nodes", "no placement can be judged"},
	"pods":                   {"pods", "the free room on each node is unknown"},
	"nodepools":              {"NodePools", "the nodes that Karpenter could launch are unknown"},
	"nodeclaims":             {"NodeClaims", "nodes that are on their way may be missed"},
	"ec2nodeclasses":         {"EC2NodeClasses", classLoss},
	"aksnodeclasses":         {"AKSNodeClasses", classLoss},
	"nodeclasses":            {"NodeClasses", classLoss},
	"configmaps":             {"cluster-autoscaler's status", "its node groups, if it runs here, are unknown"},
	"namespaces":             {"Namespaces", "their labels and default annotations are unknown"},
	"deployments":            {"Deployments", "their rollouts and annotations are not judged"},
	"replicasets":            {"ReplicaSets", "their rollouts are not judged"},
	"statefulsets":           {"StatefulSets", "their replica counts and annotations are not judged"},
	"daemonsets":             {"DaemonSets", "the room that they take on a new node is unknown"},
	"jobs":                   {"Jobs", "their pods are not traced to a CronJob"},
	"replicationcontrollers": {"ReplicationControllers", "their annotations are not judged"},
	"poddisruptionbudgets":   {"PodDisruptionBudgets", "a budget may forbid a step"},
	"resourcequotas":         {"ResourceQuotas", "a quota may forbid a new pod"},
	"limitranges":            {"LimitRanges", "default requests are unknown"},
	"persistentvolumeclaims": {"PersistentVolumeClaims", "volume zones are not judged"},
	"persistentvolumes":      {"PersistentVolumes", "volume zones are not judged"},
	"storageclasses":         {"StorageClasses", "the zones of new volumes are not judged"},
	"csinodes":               {"CSINodes", "the limits on attached volumes are not judged"},
	"runtimeclasses":         {"RuntimeClasses", "what they add to a manifest's pods is unknown"},
	"priorityclasses":        {"PriorityClasses", "the priority of new pods is unknown"},
	"events":                 {"events", "what the autoscalers reported is unknown"},
}

// GapMessage says what could not be read, and what could not be judged for that.
func GapMessage(gap snapshot.Gap) string {
	if gap.Object != "" {
		return fmt.Sprintf("%s was not fully judged: %s.", gap.Object, gap.Cause)
	}
	known := gapWords[gap.Resource]
	what := cmp.Or(known.name, gap.Resource)
	if gap.Namespace != "" {
		what += " outside namespace " + gap.Namespace
	}
	return fmt.Sprintf("Could not read %s (%s), so %s.", what, gap.Cause, cmp.Or(known.loss, "findings may be missing"))
}
