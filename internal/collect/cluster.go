package collect

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/elbowroom/elbowroom/internal/collect/trim"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

const (
	concurrentKinds = 4
	maxRestarts     = 3
)

// ClusterOptions adjusts FromCluster.
type ClusterOptions struct {
	// Namespace is read for the kinds that the user may not list in all namespaces.
	Namespace string
	// Progress, if set, gets the count of a resource so far after each page. Calls do not overlap.
	Progress func(resource string, count int)
}

// FromCluster reads all namespaces, since all their pods fill the nodes. What
// the user may not read becomes a Gap, except that reading no pods is an error.
func FromCluster(ctx context.Context, cfg *rest.Config, opts ClusterOptions) (*Inventory, error) {
	api, err := newAPIClient(cfg)
	if err != nil {
		return nil, err
	}
	c := &clusterReader{api: api, opts: opts, builder: newBuilder()}
	if c.builder.header.Version, err = api.version(ctx); err != nil {
		return nil, fmt.Errorf("asking for the cluster's version: %w", err)
	}
	// Pods take longest, so they start first.
	others := lists.Without(kinds, func(k *kind) bool { return k == podKind || k.unlisted || k.nodeClass })
	if err := c.readAll(ctx, append([]*kind{podKind}, others...)); err != nil {
		return nil, err
	}
	pools := slices.Collect(maps.Values(c.builder.objects[poolKind]))
	classes := lists.Filter(kinds, func(k *kind) bool {
		return slices.ContainsFunc(pools, func(pool object) bool { return k.isClassOf(pool.(*karpv1.NodePool)) })
	})
	if err := c.readAll(ctx, classes); err != nil {
		return nil, err
	}
	c.builder.header.Now = time.Now().UTC().Truncate(time.Second)
	return c.builder.inventory(), nil
}

type clusterReader struct {
	api  *apiClient
	opts ClusterOptions

	mutex   sync.Mutex
	builder *builder
}

func (c *clusterReader) readAll(ctx context.Context, wanted []*kind) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentKinds)
	for _, k := range wanted {
		group.Go(func() error {
			if err := c.read(ctx, k); err != nil {
				return fmt.Errorf("listing %s: %w", k.resource, err)
			}
			return nil
		})
	}
	return group.Wait()
}

func (c *clusterReader) read(ctx context.Context, k *kind) error {
	denied := c.list(ctx, k, metav1.NamespaceAll)
	if (k.Group == karpenterV1.Group || k.nodeClass) && (apierrors.IsForbidden(denied) || apierrors.IsNotFound(denied)) {
		// Access is checked first, so only discovery shows that there is nothing to be denied.
		if c.api.lacksGroup(ctx, k.Group) {
			return nil
		}
		if apierrors.IsNotFound(denied) {
			denied = fmt.Errorf("the cluster does not serve %s in %s", k.resource, k.GroupVersion())
		}
		c.addGap(k, "", denied)
		return nil
	}
	if !apierrors.IsForbidden(denied) {
		return denied
	}
	return c.readWhatIsAllowed(ctx, k, denied)
}

// readWhatIsAllowed follows a list that was denied cluster-wide.
func (c *clusterReader) readWhatIsAllowed(ctx context.Context, k *kind, denied error) error {
	namespace, err := c.opts.Namespace, denied
	switch {
	case k == statusKind:
		if err = c.get(ctx, k, metav1.NamespaceSystem, trim.AutoscalerStatusName); err == nil {
			return nil
		}
	case namespace == "":
	case k == namespaceKind:
		err = c.get(ctx, k, "", namespace)
	case k.namespaced:
		err = c.list(ctx, k, namespace)
	}
	switch {
	case err == nil:
		c.addGap(k, namespace, denied)
	case apierrors.IsForbidden(err) && k != podKind:
		c.addGap(k, "", denied)
	default:
		return err
	}
	return nil
}

func (c *clusterReader) addGap(k *kind, namespace string, cause error) {
	text := cause.Error()
	if apierrors.IsForbidden(cause) {
		// The server's text names the user, which a snapshot should not.
		text = "forbidden"
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.builder.header.Gaps = append(c.builder.header.Gaps, snapshot.Gap{Resource: k.resource, Namespace: namespace, Cause: text})
}

// get reads one object, if it exists.
func (c *clusterReader) get(ctx context.Context, k *kind, namespace, name string) error {
	obj := k.empty()
	if err := c.api.request(k, namespace).Name(name).Do(ctx).Into(obj); err != nil {
		return client.IgnoreNotFound(err)
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.builder.add(k, obj)
}

// list starts over when the server has forgotten its place and offers no other.
func (c *clusterReader) list(ctx context.Context, k *kind, namespace string) error {
	for restarts := 0; ; restarts++ {
		var err error
		for _, selector := range fieldSelectors(k) {
			if err = c.api.list(ctx, k, namespace, selector, func(page []object) error { return c.addPage(k, page) }); err != nil {
				break
			}
		}
		if !apierrors.IsResourceExpired(err) || restarts == maxRestarts {
			return err
		}
		c.mutex.Lock()
		c.builder.forget(k)
		c.mutex.Unlock()
	}
}

// fieldSelectors has one entry for each list that k takes, since a selector knows no "or".
func fieldSelectors(k *kind) []string {
	switch k {
	case statusKind:
		return []string{"metadata.name=" + trim.AutoscalerStatusName}
	case eventKind:
		// The server matches "source" against reportingComponent where source.component is empty.
		return lists.Map(trim.EventSources, func(source string) string { return "source=" + source })
	}
	return []string{""}
}

func (c *clusterReader) addPage(k *kind, page []object) error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, item := range page {
		if err := c.builder.add(k, item); err != nil {
			return err
		}
	}
	if c.opts.Progress != nil {
		c.opts.Progress(k.resource, len(c.builder.objects[k]))
	}
	return nil
}
