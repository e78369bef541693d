package state

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/internal/collect"
	"github.com/elbowroom/elbowroom/internal/collect/trim"
)

// CacheOptions are what the manager's cache needs for Informers: trimmed objects, and no ConfigMap but one.
func CacheOptions() cache.Options {
	return cache.Options{
		DefaultTransform: newTrimmer(),
		NewInformer: func(source toolscache.ListerWatcher, empty runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
			return toolscache.NewSharedIndexInformer(paged(toolscache.ToListerWatcherWithContext(source)), empty, resync, indexers)
		},
		ByObject: map[client.Object]cache.ByObject{
			&corev1.ConfigMap{}: {Field: fields.OneTermEqualSelector("metadata.name", trim.AutoscalerStatusName)},
		},
	}
}

func newTrimmer() toolscache.TransformFunc {
	shrink := collect.NewShrinker()
	return func(object any) (any, error) {
		if typed, ok := object.(client.Object); ok {
			shrink(typed)
		}
		return object, nil
	}
}

// paged bounds the memory of a cache's start where the API server cannot stream a list, as by default before 1.32 and
// in 1.33. An informer would then ask for all objects in one answer, and hold them untrimmed until it has the last.
func paged(source toolscache.ListerWatcherWithContext) *toolscache.ListWatch {
	shrink := collect.NewShrinker()
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := source.ListWithContext(ctx, options)
		if err != nil {
			return nil, err
		}
		return page, meta.EachListItem(page, func(item runtime.Object) error {
			shrink(item.(client.Object))
			return nil
		})
	})
	return &toolscache.ListWatch{
		WatchFuncWithContext: source.WatchWithContext,
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			// The server pages only a list that names no version.
			options.ResourceVersion, options.ResourceVersionMatch, options.Limit = "", "", 0
			list, _, err := pages.ListWithAlloc(ctx, options)
			return list, err
		},
	}
}
