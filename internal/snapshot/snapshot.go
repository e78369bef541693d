// Package snapshot is a cluster at one moment, linked up and sorted so that
// everything computed from it comes out the same each time.
package snapshot

import (
	"cmp"
	"slices"
	"strings"
	"unique"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/topology"
)

// Snapshot is never changed once built.
type Snapshot struct {
	Objects
	Capacity

	// Nodes, Pods and Workloads are sorted by name. Pods leaves out those that have finished.
	Nodes     []*Node
	Pods      []*Pod
	Workloads []*Workload
	// InFlux are those of Pods that are terminating or wait for a node.
	InFlux []*Pod
	// Daemons are the workloads that are DaemonSets.
	Daemons []*Workload

	nodes      map[string]*Node
	owners     *owners
	namespaces map[string]*corev1.Namespace
	claims     map[types.NamespacedName]*corev1.PersistentVolumeClaim
	volumes    map[string]*corev1.PersistentVolume
	classes    map[string]*storagev1.StorageClass
	csiNodes   map[string]*storagev1.CSINode
}

// New links objects into a snapshot.
func New(objects Objects, capacity Capacity) *Snapshot {
	return link(objects, capacity, surveyAll(objects.Pods))
}

func link(objects Objects, capacity Capacity, pods []*surveyed) *Snapshot {
	s := &Snapshot{
		Objects:    objects,
		Capacity:   capacity,
		nodes:      make(map[string]*Node, len(objects.Nodes)),
		owners:     newOwners(&objects),
		namespaces: byName(objects.Namespaces),
		claims:     map[types.NamespacedName]*corev1.PersistentVolumeClaim{},
		volumes:    byName(objects.Volumes),
		classes:    byName(objects.StorageClasses),
		csiNodes:   byName(objects.CSINodes),
	}
	for _, claim := range objects.Claims {
		s.claims[types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}] = claim
	}
	s.DisruptionBudgets, s.Quotas, s.LimitRanges, s.Events = Sorted(s.DisruptionBudgets), Sorted(s.Quotas), Sorted(s.LimitRanges), Sorted(s.Events)
	s.linkNodes()
	s.linkPods(pods)
	return s
}

func (s *Snapshot) linkNodes() {
	// In one piece, since most questions go through all nodes in order.
	all := make([]Node, len(s.Objects.Nodes))
	for i, object := range Sorted(s.Objects.Nodes) {
		all[i] = Node{Node: object, Index: i, Allocatable: ResourcesOf(object.Status.Allocatable), Open: !object.Spec.Unschedulable && len(object.Spec.Taints) == 0}
		s.Nodes, s.nodes[object.Name] = append(s.Nodes, &all[i]), &all[i]
	}
	for _, pool := range slices.Concat(s.Pools, s.Static) {
		for _, name := range pool.Nodes {
			if node := s.nodes[name]; node != nil {
				node.Pool = pool
			}
		}
	}
}

// linkPods looks into one pod of each owner, and makes the rest in one piece. On a large cluster the time goes into reaching memory.
func (s *Snapshot) linkPods(pods []*surveyed) {
	all, nodes, counts := make([]Pod, len(pods)), make(map[unique.Handle[string]]*Node, len(s.Nodes)), make([]int, len(s.Nodes))
	for _, node := range s.Nodes {
		nodes[unique.Make(node.Name)] = node
	}
	s.Pods = make([]*Pod, len(pods))
	for i, p := range pods {
		all[i], s.Pods[i] = Pod{Pod: p.object, Requests: p.requests, Stamp: p.stamp, Node: nodes[p.node]}, &all[i]
		if node := all[i].Node; node != nil {
			counts[node.Index]++
		}
		if p.inFlux {
			s.InFlux = append(s.InFlux, &all[i])
		}
	}
	for first, end := 0, 1; first < len(pods); first, end = end, end+1 {
		for end < len(pods) && pods[end].sharesOwner(pods[first]) {
			end++
		}
		w := s.owners.of(pods[first].object)
		if w.Pods == nil {
			w.Pods = s.Pods[first:end:end]
		} else {
			w.Pods = append(w.Pods, s.Pods[first:end]...)
		}
		for i := first; i < end; i++ {
			all[i].Workload = w
			if node := all[i].Node; node != nil {
				node.Pods = slices.Grow(node.Pods, counts[node.Index]-len(node.Pods))
				node.add(&all[i], pods[i].mirror || w.Kind == KindDaemonSet)
			}
		}
	}

	s.Workloads = SortedWorkloads(s.owners.all)
	for _, w := range s.Workloads {
		if w.DaemonSet != nil {
			s.Daemons = append(s.Daemons, w)
		}
	}
}

// Node gives the node of this name, or nil.
func (s *Snapshot) Node(name string) *Node { return s.nodes[name] }

// Workload gives the workload of a built-in kind that ref names, or nil.
func (s *Snapshot) Workload(ref v1alpha1.Reference) *Workload {
	return s.owners.byKey[ownerKey{kind: ref.Kind, namespace: ref.Namespace, name: ref.Name}]
}

// Pod gives the very pod that ref names, or nil.
func (s *Snapshot) Pod(ref v1alpha1.Reference) *Pod {
	i, found := slices.BinarySearchFunc(s.Pods, ref, func(p *Pod, ref v1alpha1.Reference) int {
		return cmp.Or(cmp.Compare(p.Namespace, ref.Namespace), cmp.Compare(p.Name, ref.Name))
	})
	if !found || s.Pods[i].UID != ref.UID {
		return nil
	}
	return s.Pods[i]
}

// Namespace gives the Namespace of this name, or a bare one where it was not read.
func (s *Snapshot) Namespace(name string) *corev1.Namespace {
	if namespace := s.namespaces[name]; namespace != nil {
		return namespace
	}
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelMetadataName: name}}}
}

// Claim gives a PersistentVolumeClaim, or nil.
func (s *Snapshot) Claim(namespace, name string) *corev1.PersistentVolumeClaim {
	return s.claims[types.NamespacedName{Namespace: namespace, Name: name}]
}

// Volume gives a PersistentVolume, or nil.
func (s *Snapshot) Volume(name string) *corev1.PersistentVolume { return s.volumes[name] }

// StorageClass gives a StorageClass, or nil.
func (s *Snapshot) StorageClass(name string) *storagev1.StorageClass { return s.classes[name] }

// AttachLimit gives how many volumes of a CSI driver a node can have, and false where no limit is known.
func (s *Snapshot) AttachLimit(node, driver string) (int, bool) {
	if csi := s.csiNodes[node]; csi != nil {
		for _, d := range csi.Spec.Drivers {
			if d.Name == driver && d.Allocatable != nil && d.Allocatable.Count != nil {
				return int(*d.Allocatable.Count), true
			}
		}
	}
	return 0, false
}

// PriorityClass gives a PriorityClass, or nil.
func (s *Snapshot) PriorityClass(name string) *schedulingv1.PriorityClass {
	return lists.Find(s.PriorityClasses, func(class *schedulingv1.PriorityClass) bool { return class.Name == name })
}

// KnowsKey reports whether a key is built in, or a label that a node has or could get.
func (s *Snapshot) KnowsKey(key topology.Key) bool {
	request := NodeRequest{Labels: map[string][]string{string(key): nil}}
	has := func(labels map[string]string) bool { _, ok := labels[string(key)]; return ok }
	return key.Name() != string(key) || slices.ContainsFunc(s.Nodes, func(n *Node) bool { return has(n.Labels) }) ||
		slices.ContainsFunc(s.Pools, func(pool *Pool) bool {
			return slices.ContainsFunc(pool.Catalogue.Offers(request), func(o Offer) bool { return has(o.Labels) })
		})
}

// Unread reports whether objects of a resource are missing from a namespace, or from any if that is empty.
func (s *Snapshot) Unread(resource, namespace string) bool {
	return slices.ContainsFunc(s.Gaps, func(gap Gap) bool {
		return gap.Resource == resource && (namespace == "" || gap.Namespace != namespace)
	})
}

// AtLeast reports whether the cluster is of Kubernetes 1.minor or later. Without
// the server's version it goes by the newest kubelet, which is never newer, and
// without that it takes the cluster for a supported one.
func (s *Snapshot) AtLeast(minor uint) bool {
	if v, err := version.ParseGeneric(s.Version); err == nil {
		return v.Minor() >= minor
	}
	known := false
	for _, node := range s.Nodes {
		if v, err := version.ParseGeneric(node.Status.NodeInfo.KubeletVersion); err == nil && v.Major() == 1 {
			if v.Minor() >= minor {
				return true
			}
			known = true
		}
	}
	const oldestSupported = 30
	return !known && minor <= oldestSupported
}

// CompareReferences orders by namespace, name and kind.
func CompareReferences(a, b v1alpha1.Reference) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
}

// SortedWorkloads gives a copy of workloads in the order of CompareReferences.
func SortedWorkloads(workloads []*Workload) []*Workload {
	return slices.SortedFunc(slices.Values(workloads), func(a, b *Workload) int { return CompareReferences(a.Reference, b.Reference) })
}

// Sorted gives a copy of objects in the order of namespace and name.
func Sorted[T metav1.Object](objects []T) []T {
	type keyed struct {
		namespace, name string
		object          T
	}
	keys := make([]keyed, len(objects))
	for i, object := range objects {
		keys[i] = keyed{object.GetNamespace(), object.GetName(), object}
	}
	slices.SortFunc(keys, func(a, b keyed) int {
		if a.namespace != b.namespace {
			return strings.Compare(a.namespace, b.namespace)
		}
		return strings.Compare(a.name, b.name)
	})
	sorted := slices.Clone(objects)
	for i := range keys {
		sorted[i] = keys[i].object
	}
	return sorted
}

func byName[T metav1.Object](objects []T) map[string]T {
	named := make(map[string]T, len(objects))
	for _, object := range objects {
		named[object.GetName()] = object
	}
	return named
}
