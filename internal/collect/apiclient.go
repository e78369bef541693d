package collect

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
)

const pageSize = 500

// apiClient makes the few kinds of request that FromCluster needs. It needs no
// discovery, which on a cluster with many CRDs takes longer than the lists.
type apiClient struct{ rest *rest.RESTClient }

func newAPIClient(cfg *rest.Config) (*apiClient, error) {
	cfg = rest.CopyConfig(cfg)
	// Karpenter's types register themselves in this scheme.
	cfg.NegotiatedSerializer = scheme.Codecs.WithoutConversion()
	// The server answers in JSON for custom resources.
	cfg.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	if cfg.QPS == 0 {
		// The default of 5 a second would spend a minute on 150,000 pods. concurrentKinds bounds the load.
		cfg.QPS = -1
	}
	if cfg.UserAgent == "" {
		cfg.UserAgent = rest.DefaultKubernetesUserAgent()
	}
	client, err := rest.UnversionedRESTClientFor(cfg)
	return &apiClient{client}, err
}

// version is empty where the user may not ask for it.
func (a *apiClient) version(ctx context.Context) (string, error) {
	result := a.rest.Get().AbsPath("/version").SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
	if err := result.Error(); err != nil {
		if apierrors.IsForbidden(err) {
			return "", nil
		}
		return "", err
	}
	body, _ := result.Raw() // Its error is the one above.
	var info version.Info
	err := json.Unmarshal(body, &info)
	return info.GitVersion, err
}

func (a *apiClient) lacksGroup(ctx context.Context, group string) bool {
	return apierrors.IsNotFound(a.rest.Get().AbsPath("/apis", group).Do(ctx).Error())
}

func (a *apiClient) request(k *kind, namespace string) *rest.Request {
	root := "/apis"
	if k.Group == "" {
		root = "/api"
	}
	return a.rest.Get().AbsPath(root, k.Group, k.Version).NamespaceIfScoped(namespace, namespace != "").Resource(k.resource)
}

// list hands over one page at a time. client-go's pager would answer an
// expired token by fetching the whole list in one piece.
func (a *apiClient) list(ctx context.Context, k *kind, namespace, fieldSelector string, take func(page runtime.Object) error) error {
	for token := ""; ; {
		request := a.request(k, namespace).Param("limit", strconv.Itoa(pageSize))
		if fieldSelector != "" {
			request.Param("fieldSelector", fieldSelector)
		}
		if token != "" {
			request.Param("continue", token)
		}
		page, err := scheme.Scheme.New(k.GroupVersion().WithKind(k.Kind + "List"))
		if err != nil {
			return err
		}
		err = request.Do(ctx).Into(page)
		if fresh := freshToken(err); fresh != "" && fresh != token {
			token = fresh
			continue
		}
		if err != nil {
			return err
		}
		list, err := meta.ListAccessor(page)
		if err != nil {
			return fmt.Errorf("reading a page: %w", err)
		}
		if err := take(page); err != nil {
			return err
		}
		if token = list.GetContinue(); token == "" {
			return nil
		}
	}
}

// freshToken is the server's offer to go on from the same key at a later
// moment. That is good enough: the kinds are read at different moments anyway.
func freshToken(err error) string {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsResourceExpired(err) {
		return status.ErrStatus.Continue
	}
	return ""
}
