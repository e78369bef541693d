package karpenter

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/providers/instancetype"
	"github.com/elbowroom/elbowroom/providers/karpenter/nodeclass"
)

// class is what a node class and its provider decide about nodes, whichever pool launches them.
type class struct {
	*provider
	ref   karpv1.NodeClassReference
	known *knowledge

	// read is false where the class is not among the objects. Its disk is then open, and the rest has the provider's defaults.
	read bool
	os   string
	// subnets holds the ID of each zone that the class can launch in, or is nil where any zone may do.
	subnets map[string]string
	// size is false for a type that the class cannot run on.
	size func(*instancetype.Type) (capacity, allocatable snapshot.Resources, ok bool)

	// seen has the types of its nodes.
	seen map[string]*shape
	// onSale gives every type that is on sale, the cheapest first, or none where there is no list.
	onSale func() []*shape
}

// shape is an instance type, as one class makes a node of it.
type shape struct {
	*instancetype.Type
	// labels follow from the type, and are those of a node that was seen.
	labels                map[string]string
	capacity, allocatable snapshot.Resources
	certainty             snapshot.Certainty
}

// classOf gives the class that a pool or a NodeClaim refers to.
func (k *knowledge) classOf(pointer *karpv1.NodeClassReference) *class {
	ref := *cmp.Or(pointer, &karpv1.NodeClassReference{})
	if c := k.classes[ref]; c != nil {
		return c
	}
	c := &class{provider: providerOf(ref), ref: ref, known: k, os: "linux", seen: map[string]*shape{}}
	c.onSale = sync.OnceValue(c.list)
	c.configure(c)
	k.classes[ref] = c
	return c
}

// isMissing reports whether classes of its kind were read, and this one is not among them.
func (c *class) isMissing() bool {
	all := c.known.nodeClasses
	others := map[string]int{nodeclass.EC2Version.Group: len(all.EC2), nodeclass.AKSVersion.Group: len(all.AKS), nodeclass.AutoModeVersion.Group: len(all.AutoMode)}
	return !c.read && others[c.ref.Group] > 0
}

// sold gives what the cloud has said of a type, or nil. It is false where it was not asked.
func (c *class) sold(name string) (t *cloud.InstanceType, asked bool) {
	return c.known.sold[name], c.cloud != "" && len(c.known.sold) > 0
}

// isListed reports whether the types that the provider sells are known.
func (c *class) isListed() bool {
	_, asked := c.sold("")
	return asked || c.cloud == amazon
}

func (c *class) list() []*shape {
	names := slices.Sorted(maps.Keys(c.known.sold))
	if _, asked := c.sold(""); !asked && c.cloud == amazon {
		names = lists.Map(instancetype.EC2().Types, func(t *instancetype.Type) string { return t.Name })
	} else if !asked {
		return nil
	}
	shapes := lists.Filter(lists.Map(names, c.shapeOf), func(s *shape) bool { return s != nil })
	slices.SortStableFunc(shapes, cheaper)
	return shapes
}

func cheaper(a, b *shape) int { return instancetype.Cheaper(a.Type, b.Type) }

// shapeOf gives the best that is known of a type, or nil if the class has none of that name.
func (c *class) shapeOf(name string) *shape {
	if seen := c.seen[name]; seen != nil {
		return seen
	}
	t, certainty := c.machine(name)
	if t == nil {
		return nil
	}
	if certainty == snapshot.Assumed {
		return c.borrowed(t)
	}
	s, ok := &shape{Type: t, certainty: certainty}, false
	if s.capacity, s.allocatable, ok = c.size(t); !ok {
		return nil
	}
	return s
}

// machine asks the cloud's answer, then the catalogue, then the name.
func (c *class) machine(name string) (*instancetype.Type, snapshot.Certainty) {
	sold, asked := c.sold(name)
	if asked && sold == nil {
		return nil, 0
	}
	if c.cloud != azure {
		if t := instancetype.EC2().Get(name); t != nil {
			return t, snapshot.Listed
		}
	}
	if asked {
		return instancetype.Sold(sold), snapshot.Listed
	}
	if c.cloud == amazon && instancetype.EC2().HasFamily(topology.Family(name)) {
		return nil, 0
	}
	if t := instancetype.Estimate(name); t != nil {
		return t, snapshot.Estimated
	}
	t := &instancetype.Type{Name: name}
	t.Traits = instancetype.AzureTraits(t)
	return t, snapshot.Assumed
}

// borrowed gives a type that nothing describes the size of another class's node, if there is one. That class may reserve more or less.
func (c *class) borrowed(t *instancetype.Type) *shape {
	if other := c.known.shapes[t.Name]; other != nil {
		s := *other
		s.certainty = snapshot.Estimated
		return &s
	}
	return &shape{Type: t, certainty: snapshot.Assumed}
}

// label gives the value that a type has for a label, where that is known.
func (s *shape) label(key string) (string, bool) {
	value, seen := s.labels[key]
	switch {
	case seen:
	case key == corev1.LabelInstanceTypeStable:
		value = s.Name
	case key == corev1.LabelArchStable:
		value = s.Architecture
	default:
		value = s.Traits[traitOf(key)]
	}
	return value, seen || value != ""
}

// lacks reports whether a type is known not to have a label for which it has no value.
func (c *class) lacks(s *shape, key string) bool {
	switch {
	case key == corev1.LabelArchStable:
		return false
	case s.certainty == snapshot.Seen && c.known.keys[key] != nil, c.cloud == amazon && s.Traits != nil && s.Traits["instance-cpu"] != "":
		return true
	default:
		return s.certainty != snapshot.Assumed && s.Devices.IsZero() && namesDevice(key)
	}
}

// basis says where the size of a type that has not been seen comes from.
func (c *class) basis(s *shape) string {
	_, asked := c.sold(s.Name)
	source := "the catalogue of EC2 types"
	switch {
	case s.certainty == snapshot.Seen:
		return ""
	case s.certainty != snapshot.Listed:
		return "an estimate"
	case asked:
		source = "the cloud's list of types"
	}
	if c.read {
		return source + " and " + c.ref.Kind + "/" + c.ref.Name
	}
	return source + " and the usual reserves"
}
