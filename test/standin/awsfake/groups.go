package awsfake

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	labelTag = "k8s.io/cluster-autoscaler/node-template/label/"
	taintTag = "k8s.io/cluster-autoscaler/node-template/taint/"
)

// Group is a managed node group or a self-managed Auto Scaling group.
type Group struct {
	Name string
	// AutoscalerName is that of its Auto Scaling group, which is what cluster-autoscaler shows. It is empty until that exists.
	AutoscalerName string
	// InstanceType and Zone are the first of each, as cluster-autoscaler takes them.
	InstanceType, Zone string
	// Labels and Taints are those of its nodes, with the type, zone, architecture and all that EKS adds.
	Labels map[string]string
	Taints []corev1.Taint
	// Size is what it has been asked for, and Running what it has launched.
	Min, Max, Size, Running int
	// Ready groups have been created, and are not being deleted.
	Ready bool
	// Seeded groups come from AddSource, and the others from the API.
	Seeded, SelfManaged, Spot bool
	// Tags are on the node group, and ScalingTags on the Auto Scaling group.
	Tags, ScalingTags map[string]string
}

// Groups lists the groups that exist, by name.
func (s *Server) Groups() []Group {
	defer s.lock()()
	var groups []Group
	for _, n := range s.nodegroups {
		group := s.describe(n.Name, n.InstanceTypes, n.Subnets, s.scalingGroups[n.scalingName])
		group.Ready, group.Seeded, group.Spot = n.Status == "ACTIVE" || n.Status == "DEGRADED", n.seeded, n.CapacityType == "SPOT"
		group.Min, group.Max, group.Tags, group.Taints = n.Scaling.Min, n.Scaling.Max, maps.Clone(n.Tags), nil
		maps.Copy(group.Labels, n.Labels)
		group.Labels["eks.amazonaws.com/nodegroup"], group.Labels["eks.amazonaws.com/capacityType"] = n.Name, n.CapacityType
		for _, t := range n.Taints {
			group.Taints = append(group.Taints, corev1.Taint{Key: t.Key, Value: t.Value, Effect: kubernetesEffect(t.Effect)})
		}
		groups = append(groups, group)
	}
	for _, g := range s.scalingGroups {
		if g.nodegroup == nil {
			group := s.describe(g.name, g.types, g.subnets, g)
			group.Ready, group.Seeded, group.Spot, group.SelfManaged = g.deleted.IsZero(), g.seeded, g.spot, true
			groups = append(groups, group)
		}
	}
	slices.SortFunc(groups, func(a, b Group) int { return strings.Compare(a.Name, b.Name) })
	return groups
}

func (s *Server) describe(name string, types, subnets []string, g *scalingGroup) Group {
	group := Group{Name: name, InstanceType: first(types), Zone: s.subnets[first(subnets)], ScalingTags: map[string]string{}}
	group.Labels = map[string]string{
		corev1.LabelInstanceTypeStable: group.InstanceType, corev1.LabelTopologyZone: group.Zone, corev1.LabelTopologyRegion: s.region,
		corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64",
	}
	if s.types[group.InstanceType].Architecture == "arm64" {
		group.Labels[corev1.LabelArchStable] = "arm64"
	}
	if g == nil {
		return group
	}
	group.AutoscalerName, group.Min, group.Max, group.Size, group.Running = g.name, g.min, g.max, g.desired, g.running
	for _, t := range sorted(g.tags) {
		group.ScalingTags[t.Key] = t.Value
		// The tags stand for what a self-managed group's user data does. They put nothing on a managed group's nodes.
		if key, ok := strings.CutPrefix(t.Key, labelTag); ok && g.nodegroup == nil {
			group.Labels[key] = t.Value
		} else if key, ok := strings.CutPrefix(t.Key, taintTag); ok {
			value, effect, _ := strings.Cut(t.Value, ":")
			group.Taints = append(group.Taints, corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)})
		}
	}
	return group
}

// SetSize sets a group's desired capacity, by either of its names, and gives how many instances then run.
// As on AWS, a failed launch is no error: it leaves a failed activity, and a DEGRADED node group.
func (s *Server) SetSize(name string, size int) (running int, err error) {
	defer s.lock()()
	if n := s.nodegroups[name]; n != nil {
		name = n.scalingName
	}
	g := s.scalingGroups[name]
	if g == nil {
		return 0, fmt.Errorf("there is no Auto Scaling group %q", name)
	}
	if size < g.min || size > g.max {
		return g.running, fmt.Errorf("%s takes %d to %d instances, not %d", name, g.min, g.max, size)
	}
	g.desired = size
	switch failure := s.launchFailure(g); {
	case size < g.running:
		g.record("Terminating EC2 instance", "Successful", "")
		g.running = size
	case size > g.running && failure != "":
		g.record("Launching a new EC2 instance.  Status Reason: "+failure, "Failed", failure)
		g.nodegroup.setHealth("DEGRADED", issue{Code: "AsgInstanceLaunchFailures", Message: failure})
	case size > g.running:
		g.record("Launching a new EC2 instance", "Successful", "")
		g.running = size
		g.nodegroup.setHealth("ACTIVE")
	}
	return g.running, nil
}

// launchFailure is empty if any of the group's pools can launch.
func (s *Server) launchFailure(g *scalingGroup) (message string) {
	for _, instanceType := range g.types {
		for _, subnet := range g.subnets {
			if message = s.launchFailures[pool{instanceType, s.subnets[subnet]}]; message == "" || !g.spot {
				return ""
			}
		}
	}
	return message
}

func (s *Server) advance(now time.Time) {
	for name, n := range s.nodegroups {
		switch elapsed := now.Sub(n.since); {
		case n.Status == "CREATING" && elapsed >= s.creationTime && n.doom != nil:
			n.Status, n.Health.Issues = "CREATE_FAILED", []issue{*n.doom}
		case n.Status == "CREATING" && elapsed >= s.creationTime:
			n.Status = "ACTIVE"
			s.back(n)
		case n.Status == "DELETING" && elapsed >= s.deletionTime:
			delete(s.scalingGroups, n.scalingName)
			delete(s.nodegroups, name)
		}
	}
	maps.DeleteFunc(s.scalingGroups, func(_ string, g *scalingGroup) bool {
		return !g.deleted.IsZero() && now.Sub(g.deleted) >= s.deletionTime
	})
}

// back makes a node group's Auto Scaling group, which gets none of the node group's tags.
func (s *Server) back(n *nodegroup) *scalingGroup {
	n.scalingName = fmt.Sprintf("eks-%s-%08x-0000-0000-0000-000000000000", n.Name, s.next())
	g := &scalingGroup{
		name: n.scalingName, nodegroup: n, created: time.Now(), min: n.Scaling.Min, max: n.Scaling.Max, desired: n.Scaling.Desired, running: n.Scaling.Desired,
		types: n.InstanceTypes, subnets: n.Subnets, spot: n.CapacityType == "SPOT", tags: s.discoveryTags(),
		template: &templateRef{ID: "lt-eks", Name: "eks", Version: "1"},
	}
	g.setTag("eks:cluster-name", s.cluster)
	g.setTag("eks:nodegroup-name", n.Name)
	s.scalingGroups[g.name] = g
	return g
}

func (s *Server) discoveryTags() map[string]tag {
	tags := map[string]tag{}
	for key, value := range map[string]string{"k8s.io/cluster-autoscaler/enabled": "true", "k8s.io/cluster-autoscaler/" + s.cluster: "owned", "kubernetes.io/cluster/" + s.cluster: "owned"} {
		tags[key] = tag{Key: key, Value: value, PropagateAtLaunch: true}
	}
	return tags
}

func first(list []string) string {
	if len(list) == 0 {
		return ""
	}
	return list[0]
}

// sorted gives the values in the order of their keys.
func sorted[V any](m map[string]V) []V {
	var values []V
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}
