// Package apply makes every change that Elbowroom makes to pods and nodes.
// Each write names its object by UID, and can be repeated without harm.
package apply

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
)

// Writer changes the cluster.
type Writer struct {
	client client.Client
}

// New takes a client that reads from the API server, not from a cache.
func New(c client.Client) *Writer { return &Writer{client: c} }

// WithoutEvictionRetries wraps a client's transport. The client would otherwise obey the Retry-After
// of a refused eviction ten times over, and evict on the strength of checks that are long stale.
func WithoutEvictionRetries(next http.RoundTripper) http.RoundTripper { return noEvictionRetries{next} }

type noEvictionRetries struct{ next http.RoundTripper }

func (t noEvictionRetries) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err == nil && strings.HasSuffix(request.URL.Path, "/eviction") {
		response.Header.Del("Retry-After")
	}
	return response, err
}

// ErrChanged means that an object is no longer in the state that a write was decided for.
var ErrChanged = errors.New("it has changed")

// attempts has no pause, since each reads the object afresh from the API server.
var attempts = wait.Backoff{Steps: 5}

// Edit patches the object as it is now. An object that is gone, or is another of the same name, is left alone.
func Edit[T any, P interface {
	*T
	client.Object
}](ctx context.Context, c client.Client, ref v1alpha1.Reference, change func(P) error) error {
	err := retry.RetryOnConflict(attempts, func() error {
		object := P(new(T))
		if err := c.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, object); err != nil {
			return err
		}
		if ref.UID != "" && object.GetUID() != ref.UID {
			return nil
		}
		before := object.DeepCopyObject().(P) //nolint:errcheck,forcetypeassert // a copy has its original's type
		if err := change(object); err != nil || equality.Semantic.DeepEqual(before, object) {
			return err
		}
		return c.Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("changing %s: %w", ref, err)
	}
	return nil
}

func (w *Writer) editPod(ctx context.Context, ref v1alpha1.Reference, change func(*corev1.Pod)) error {
	return Edit(ctx, w.client, ref, func(pod *corev1.Pod) error {
		change(pod)
		return nil
	})
}
