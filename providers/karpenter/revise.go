package karpenter

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/awslabs/operatorpkg/status"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/providers/karpenter/nodeclass"
)

// Revised gives a pool as it would be with another spec, or an error if that would drift one of its nodes.
func Revised(s *snapshot.Snapshot, pool *snapshot.Pool, edit func(*karpv1.NodePool) (*karpv1.NodePool, error)) (*snapshot.Pool, error) {
	before := pool.Catalogue.(*catalogue)
	after, err := edit(before.nodePool)
	if err != nil {
		return nil, err
	}
	drifts := driftOf(before.nodePool, after)
	for _, name := range pool.Nodes {
		if drifts(s.Node(name).Labels) != "" {
			return nil, fmt.Errorf("it would drift node %s", name)
		}
	}
	revised := *pool
	revised.Catalogue, revised.Limits, revised.Replicas = newCatalogue(after, before.class), corev1.ResourceList(after.Spec.Limits), after.Spec.Replicas
	if !equality.Semantic.DeepEqual(before.nodePool.Spec.Template, after.Spec.Template) {
		revised.Barren = ""
	}
	if revised.Replicas != nil {
		revised.Expect(staticSize(after) - staticSize(before.nodePool))
	}
	return &revised, nil
}

// With gives Karpenter's objects once a manifest's have been applied, and reports whether that changes what can be launched.
func (in Input) With(manifest Input) (applied Input, changed bool) {
	applied = in
	applied.Pools = snapshot.LayOver(in.Pools, manifest.Pools, func(old, pool *karpv1.NodePool) *karpv1.NodePool {
		merged := karpv1.NodePool{ObjectMeta: pool.ObjectMeta}
		if old != nil {
			merged = *old
		}
		a, b := &merged.Spec, &pool.Spec
		changed = changed || !equality.Semantic.DeepEqual(a.Template, b.Template) || !equality.Semantic.DeepEqual(a.Limits, b.Limits) || !ptr.Equal(a.Replicas, b.Replicas)
		// Whether it would be Ready is then not known.
		if !ptr.Equal(a.Template.Spec.NodeClassRef, b.Template.Spec.NodeClassRef) {
			merged.ResourceVersion, merged.Status.Conditions = "", nil
		}
		if !ptr.Equal(a.Replicas, b.Replicas) || old == nil {
			merged.ResourceVersion = ""
		}
		merged.Spec = pool.Spec
		return &merged
	})
	applied.Classes = nodeclass.All{
		EC2: snapshot.LayOver(in.Classes.EC2, manifest.Classes.EC2, func(old, class *nodeclass.EC2NodeClass) *nodeclass.EC2NodeClass {
			return &nodeclass.EC2NodeClass{ObjectMeta: class.ObjectMeta, Spec: class.Spec, Status: cmp.Or(old, class).Status}
		}),
		AKS: snapshot.LayOver(in.Classes.AKS, manifest.Classes.AKS, func(_, class *nodeclass.AKSNodeClass) *nodeclass.AKSNodeClass { return class }),
		AutoMode: snapshot.LayOver(in.Classes.AutoMode, manifest.Classes.AutoMode, func(old, class *nodeclass.NodeClass) *nodeclass.NodeClass {
			return &nodeclass.NodeClass{ObjectMeta: class.ObjectMeta, Spec: class.Spec, Status: cmp.Or(old, class).Status}
		}),
	}
	// A node of a class that changes no longer shows what that class launches.
	applied.Claims = slices.Clone(in.Claims)
	for _, pool := range applied.Pools {
		if !classChanges(pool, in.Classes, applied.Classes) {
			continue
		}
		changed = true
		for i, claim := range applied.Claims {
			if claim.Labels[karpv1.NodePoolLabelKey] == pool.Name {
				applied.Claims[i] = claim.DeepCopy()
				applied.Claims[i].Status.Conditions = append(applied.Claims[i].Status.Conditions, status.Condition{Type: karpv1.ConditionTypeDrifted, Status: metav1.ConditionTrue})
			}
		}
	}
	return applied, changed
}

// Unverified names the pools that take up a node class of which it cannot be told whether it exists.
func Unverified(before, after Input) []string {
	known := survey(&snapshot.Objects{}, after)
	return lists.Map(lists.Filter(after.Pools, func(pool *karpv1.NodePool) bool {
		ref := pool.Spec.Template.Spec.NodeClassRef
		inUse := slices.ContainsFunc(before.Pools, func(old *karpv1.NodePool) bool { return ptr.Equal(old.Spec.Template.Spec.NodeClassRef, ref) })
		return !inUse && !known.classOf(ref).read && !known.classOf(ref).isMissing()
	}), (*karpv1.NodePool).GetName)
}

// Drifting says, by node, why Karpenter would replace it if its objects changed so.
func Drifting(nodes []*corev1.Node, before, after Input) map[string]string {
	causes := map[string]string{}
	for _, pool := range after.Pools {
		old := lists.Find(before.Pools, func(old *karpv1.NodePool) bool { return old.Name == pool.Name })
		if old == nil {
			continue
		}
		drifts := driftOf(old, pool)
		if classChanges(pool, before.Classes, after.Classes) {
			drifts = func(map[string]string) string { return "the node class changes" }
		}
		for _, node := range nodes {
			if node.Labels[karpv1.NodePoolLabelKey] == pool.Name && drifts(node.Labels) != "" {
				causes[node.Name] = drifts(node.Labels)
			}
		}
	}
	return causes
}

func classChanges(pool *karpv1.NodePool, before, after nodeclass.All) bool {
	switch ref := ptr.Deref(pool.Spec.Template.Spec.NodeClassRef, karpv1.NodeClassReference{}); ref.Group {
	case nodeclass.EC2Version.Group:
		return specsDiffer(ref.Name, before.EC2, after.EC2, func(class *nodeclass.EC2NodeClass) nodeclass.EC2Spec { return class.Spec })
	case nodeclass.AKSVersion.Group:
		return specsDiffer(ref.Name, before.AKS, after.AKS, func(class *nodeclass.AKSNodeClass) nodeclass.AKSSpec {
			return nodeclass.AKSSpec{MaxPods: class.Spec.MaxPods, OSDiskSizeGB: cmp.Or(class.Spec.OSDiskSizeGB, aksDiskGB)}
		})
	case nodeclass.AutoModeVersion.Group:
		return specsDiffer(ref.Name, before.AutoMode, after.AutoMode, autoModeDisk)
	default:
		return false
	}
}

// specsDiffer is false for a class that was not read.
func specsDiffer[C metav1.Object, S nodeclass.EC2Spec | nodeclass.AKSSpec | int64](name string, before, after []C, spec func(C) S) bool {
	named := func(class C) bool { return class.GetName() == name }
	return slices.ContainsFunc(before, named) && !equality.Semantic.DeepEqual(spec(lists.Find(before, named)), spec(lists.Find(after, named)))
}
