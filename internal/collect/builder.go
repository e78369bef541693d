package collect

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/elbowroom/elbowroom/internal/collect/trim"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// maxObjects bounds memory. A cluster at Kubernetes' own limits has about a fifth as many.
const maxObjects = 2_000_000

// builder gathers objects, each once and trimmed as it arrives.
type builder struct {
	// header holds the inventory's time, version and gaps.
	header  snapshot.Objects
	objects map[*kind]map[types.NamespacedName]object
	count   int
	sharing sharing
}

func newBuilder() *builder {
	return &builder{objects: map[*kind]map[types.NamespacedName]object{}, sharing: newSharing()}
}

func (b *builder) add(k *kind, obj object) error {
	if !trim.Wanted(obj) {
		return nil
	}
	name := types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetName()}
	earlier, seen := b.objects[k][name]
	if seen && isNewer(earlier, obj) {
		return nil
	}
	if !seen {
		if b.count++; b.count > maxObjects {
			return fmt.Errorf("there are more objects than the limit of %d", maxObjects)
		}
	}
	Trim(obj)
	// Some sources set the kind and some do not; the Go type says it anyway.
	obj.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	b.sharing.add(obj)
	if b.objects[k] == nil {
		b.objects[k] = map[types.NamespacedName]object{}
	}
	b.objects[k][name] = obj
	return nil
}

// forget drops the objects of one kind.
func (b *builder) forget(k *kind) {
	b.count -= len(b.objects[k])
	delete(b.objects, k)
}

// isNewer reports false where either object lacks a resourceVersion.
func isNewer(a, b object) bool {
	order, err := resourceversion.CompareResourceVersion(a.GetResourceVersion(), b.GetResourceVersion())
	return err == nil && order > 0
}

func (b *builder) inventory() *Inventory {
	inv := &Inventory{Objects: b.header}
	inv.Gaps = sortedGaps(inv.Gaps)
	for _, k := range kinds {
		for _, obj := range snapshot.Sorted(slices.Collect(maps.Values(b.objects[k]))) {
			k.add(inv, obj)
		}
	}
	return inv
}

func sortedGaps(gaps []snapshot.Gap) []snapshot.Gap {
	return slices.Compact(slices.SortedFunc(slices.Values(gaps), func(a, b snapshot.Gap) int {
		return cmp.Or(strings.Compare(a.Resource, b.Resource), strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Object, b.Object), strings.Compare(a.Cause, b.Cause))
	}))
}
