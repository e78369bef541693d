package fit

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/internal/words"
)

// Rule is a kind of scheduling rule. Rules are bits, and combine into sets.
type Rule uint

// The rules, in the order in which a node's obstacles are listed.
const (
	Cordon Rule = 1 << iota
	Taint
	NodeAffinity
	Volume
	Room
	// Attachments is a node's limit on the volumes of a CSI driver.
	Attachments
	HostPort
	Affinity
	AntiAffinity
	// Repelled is another pod's anti-affinity to this one.
	Repelled
	// SpreadLabel is a node's lack of a label that a hard spread divides by.
	SpreadLabel
	Spread
)

// Sets of rules.
const (
	// Fixed rules keep a pod off a node whatever runs there.
	Fixed = Cordon | Taint | NodeAffinity | Volume | SpreadLabel
	// Every rule.
	Every = Spread<<1 - 1
)

// Obstacle is one reason why a pod does not fit a node.
type Obstacle struct {
	Rule Rule

	// Resource, Need and Free are set for Room, and the last two for Attachments.
	Resource   corev1.ResourceName
	Need, Free int64
	// Taint is set for Taint.
	Taint corev1.Taint
	// Pod is the pod in the way, for HostPort, AntiAffinity and Repelled.
	Pod *snapshot.Pod
	// Key is the topology key of an affinity or spread rule.
	Key topology.Key
	// Count pods are in the node's domain and Least in the emptiest one, for Spread.
	Count, Least, MaxSkew int
	// Detail names the port, the volume or the driver.
	Detail string
}

// Summary words the obstacle without what differs from node to node, to follow "3 nodes: ".
func (o Obstacle) Summary() string {
	switch o.Rule {
	case Cordon:
		return "cordoned"
	case Taint:
		return "tainted " + o.Taint.ToString()
	case NodeAffinity:
		return "not selected by the pod's nodeSelector or node affinity"
	case Volume:
		return o.Detail
	case Room:
		return "less than " + snapshot.Amount(o.Resource, o.Need) + " free"
	case Attachments:
		return "at the limit on attached volumes of " + o.Detail
	case HostPort:
		return fmt.Sprintf("host port %s held by %s", o.Detail, o.Pod.Workload)
	case Affinity:
		return fmt.Sprintf("no pod %s that its affinity asks for", o.beside())
	case AntiAffinity:
		return fmt.Sprintf("anti-affinity to %s %s", o.Pod.Workload, o.beside())
	case Repelled:
		return fmt.Sprintf("repelled by the anti-affinity of %s %s", o.Pod.Workload, o.beside())
	case SpreadLabel:
		return fmt.Sprintf("no label %s, which its spread needs", o.Key)
	default:
		return fmt.Sprintf("its spread over %ss would pass maxSkew %d", o.Key.Noun(), o.MaxSkew)
	}
}

// alike is true only of obstacles that have one Summary.
func (o Obstacle) alike(p *Obstacle) bool {
	return o.Rule == p.Rule && o.Resource == p.Resource && o.Need == p.Need && o.Taint == p.Taint && o.Key == p.Key &&
		o.MaxSkew == p.MaxSkew && o.Detail == p.Detail && (o.Pod == nil || o.Pod.Workload == p.Pod.Workload)
}

func (o Obstacle) beside() string {
	if o.Key == topology.Node || o.Key == topology.InstanceType {
		return "on the same " + o.Key.Noun()
	}
	return "in the same " + o.Key.Noun()
}

// Figure words an amount without its resource, for a sentence that has already named it.
func Figure(name corev1.ResourceName, amount int64) string {
	figure, _, _ := strings.Cut(snapshot.Amount(name, amount), " ")
	return figure
}

// On words the obstacle for one node, with the numbers.
func (o Obstacle) On(node *snapshot.Node) string {
	switch o.Rule {
	case Room:
		return fmt.Sprintf("needs %s, %s has %s free", snapshot.Amount(o.Resource, o.Need), node.Name, Figure(o.Resource, o.Free))
	case Attachments:
		return fmt.Sprintf("needs %s of %s, %s can attach %d more", words.Count(int(o.Need), "volume"), o.Detail, node.Name, max(o.Free, 0))
	case HostPort:
		return fmt.Sprintf("host port %s on %s is held by %s/%s", o.Detail, node.Name, o.Pod.Namespace, o.Pod.Name)
	case Spread:
		return fmt.Sprintf("%s: its %s would hold %d pods and the emptiest %d, with maxSkew %d", node.Name, o.Key.Noun(), o.Count+1, o.Least, o.MaxSkew)
	default:
		return node.Name + ": " + o.Summary()
	}
}
