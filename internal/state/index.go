package state

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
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

// ReadHistory lists all Remediations. Those from a cache must not be changed.
func ReadHistory(ctx context.Context, reader client.Reader) (History, error) {
	var list v1alpha1.RemediationList
	err := reader.List(ctx, &list, client.UnsafeDisableDeepCopy)
	return HistoryOf(&list), err
}

// OpenRemediations lists, from the cache, the open one of a repair ID, or all by AnyOpen.
func (c *Cluster) OpenRemediations(ctx context.Context, id marks.ID) (History, error) {
	var list v1alpha1.RemediationList
	err := c.View.List(ctx, &list, client.MatchingFields{IndexOpen: string(id)}, client.UnsafeDisableDeepCopy)
	return HistoryOf(&list), err
}
