package state

import (
	"cmp"
	"context"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/marks"
)

// IndexOpen finds the Remediations that have not finished: by repair ID, or all of them by AnyOpen.
const (
	IndexOpen = "open"
	AnyOpen   = "any"
)

// IndexRemediations adds IndexOpen to a cache.
func IndexRemediations(ctx context.Context, indexer client.FieldIndexer) error {
	return indexer.IndexField(ctx, &v1alpha1.Remediation{}, IndexOpen, func(object client.Object) []string {
		if r, ok := object.(*v1alpha1.Remediation); ok && !r.Status.Phase.Finished() {
			return []string{string(marks.IDOf(r.UID)), AnyOpen}
		}
		return nil
	})
}

// ReadHistory lists Remediations. Those from a cache must not be changed.
func ReadHistory(ctx context.Context, reader client.Reader, options ...client.ListOption) (History, error) {
	var list v1alpha1.RemediationList
	err := reader.List(ctx, &list, append(options, client.UnsafeDisableDeepCopy)...)
	h := History(lists.Pointers(list.Items))
	slices.SortFunc(h, func(a, b *v1alpha1.Remediation) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID))
	})
	return h, err
}

// OpenRemediations lists, from a cache, the open one of a repair ID, or all by AnyOpen.
func OpenRemediations(ctx context.Context, cached client.Reader, id marks.ID) (History, error) {
	return ReadHistory(ctx, cached, client.MatchingFields{IndexOpen: string(id)})
}
