package awsfake

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const account = "111122223333"

// InstanceType is a kind of machine. Each has three interfaces of ten addresses, and so takes 29 pods, unless Interfaces is set.
type InstanceType struct {
	Name string
	// Architecture is amd64, which is the default, or arm64.
	Architecture    string
	CPUs, MemoryMiB int
	// Prices has the zones that sell it, each with its spot price, or zero for none in the history.
	Prices map[string]float64

	Interfaces int
	// GPUs are NVIDIA's.
	GPUs     int
	GPUModel string

	OnDemandOnly, LocalDisks, Xen, Metal, BIOSOnly bool
}

// Source is one of the user's groups. Only Name, InstanceTypes and Zones are needed.
type Source struct {
	Name                 string
	InstanceTypes, Zones []string
	// Labels and Taints of a self-managed group become node-template tags.
	Labels map[string]string
	Taints []corev1.Taint
	// Max is 10 by default.
	Size, Max int
	Spot      bool
	// Tags are on the node group, and ScalingTags on the Auto Scaling group, which passes them on to instances.
	Tags, ScalingTags map[string]string
	// AMIType is AL2023_x86_64_STANDARD by default, Version the cluster's, and Role "node".
	AMIType, Version, Role string
	LaunchTemplate         *LaunchTemplate

	// SelfManaged makes it a bare Auto Scaling group, which has a launch configuration unless LaunchTemplate is set.
	SelfManaged  bool
	Weighted     bool
	Hooks        []string
	TargetGroups []string
}

// LaunchTemplate has one version, whose number is 3.
type LaunchTemplate struct {
	Image                  *Image
	InstanceType, UserData string
	Subnet, PlacementGroup string
	DiskGiB, CPUCores      int
	Spot                   bool
}

// Image is a custom AMI.
type Image struct {
	// Architecture is amd64, which is the default, or arm64. BootMode is as EC2 writes it.
	Architecture, BootMode string
	UnsupportedTypes       []string
}

const templateVersion = "3"

// AddInstanceTypes adds to what the region sells, or replaces types of the same names.
func (s *Server) AddInstanceTypes(types ...InstanceType) {
	defer s.lock()()
	for _, t := range types {
		t.Prices = maps.Clone(t.Prices)
		s.types[t.Name] = t
	}
}

// AddSource adds a group that is ready, with a subnet in each of its zones.
func (s *Server) AddSource(source Source) {
	defer s.lock()()
	var subnets []string
	for _, zone := range source.Zones {
		subnets, s.subnets["subnet-"+zone] = append(subnets, "subnet-"+zone), zone
	}
	var template *templateRef
	if source.LaunchTemplate != nil {
		template = &templateRef{ID: "lt-" + strconv.Itoa(s.next()), Name: source.Name, Version: templateVersion}
		s.templates[template.ID] = new(*source.LaunchTemplate)
	}
	var group *scalingGroup
	if source.SelfManaged {
		group = s.seedScalingGroup(source, subnets, template)
	} else {
		group = s.seedNodegroup(source, subnets, template)
	}
	group.seeded, group.desired, group.running = true, source.Size, source.Size
	for key, value := range source.ScalingTags {
		group.tags[key] = tag{Key: key, Value: value, PropagateAtLaunch: true}
	}
}

func (s *Server) seedNodegroup(source Source, subnets []string, template *templateRef) *scalingGroup {
	version := cmp.Or(source.Version, Version)
	n := &nodegroup{seeded: true, since: time.Now(), nodegroupBody: nodegroupBody{
		Name: source.Name, Status: "ACTIVE", CreatedAt: time.Now().Unix(), InstanceTypes: source.InstanceTypes, Subnets: subnets,
		CapacityType: map[bool]string{true: "SPOT", false: "ON_DEMAND"}[source.Spot],
		AMIType:      cmp.Or(source.AMIType, "AL2023_x86_64_STANDARD"), Version: version, ReleaseVersion: version + ".1-20260101",
		NodeRole: "arn:aws:iam::" + account + ":role/" + cmp.Or(source.Role, "node"),
		Labels:   maps.Clone(source.Labels), Tags: maps.Clone(source.Tags), LaunchTemplate: template,
		Scaling: &scalingConfig{Desired: source.Size, Max: cmp.Or(source.Max, 10)},
	}}
	if template == nil {
		n.DiskSize = new(20)
	} else if source.LaunchTemplate.Image != nil {
		n.AMIType, n.ReleaseVersion = "CUSTOM", imageID(template.ID)
	}
	for _, t := range source.Taints {
		n.Taints = append(n.Taints, taint{Key: t.Key, Value: t.Value, Effect: eksEffects[t.Effect]})
	}
	s.nodegroups[n.Name] = n
	return s.back(n)
}

func (s *Server) seedScalingGroup(source Source, subnets []string, template *templateRef) *scalingGroup {
	g := &scalingGroup{
		name: source.Name, created: time.Now(), max: cmp.Or(source.Max, 10), types: source.InstanceTypes, subnets: subnets, spot: source.Spot,
		weighted: source.Weighted, hooks: slices.Clone(source.Hooks), targetGroups: slices.Clone(source.TargetGroups), tags: s.discoveryTags(),
	}
	if template != nil {
		g.template = &templateRef{ID: template.ID, Name: template.Name, Version: "$Latest"}
	}
	for key, value := range source.Labels {
		g.setTag(labelTag+key, value)
	}
	for _, t := range source.Taints {
		g.setTag(taintTag+t.Key, t.Value+":"+string(t.Effect))
	}
	s.scalingGroups[g.name] = g
	return g
}

// Remove takes a group away at once, as if its owner had deleted it.
func (s *Server) Remove(name string) {
	defer s.lock()()
	if n := s.nodegroups[name]; n != nil {
		delete(s.scalingGroups, n.scalingName)
	}
	delete(s.nodegroups, name)
	delete(s.scalingGroups, name)
}

func (s *Server) next() int {
	s.serial++
	return s.serial
}

func imageID(templateID string) string { return strings.Replace(templateID, "lt-", "ami-", 1) }
