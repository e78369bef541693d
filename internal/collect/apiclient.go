package collect

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/elbowroom/elbowroom/internal/collect/podlist"
	"github.com/elbowroom/elbowroom/internal/lists"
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
func (a *apiClient) list(ctx context.Context, k *kind, namespace, fieldSelector string, take func([]object) error) error {
	pages := pageReader{kind: k}
	for token := ""; ; {
		request := a.request(k, namespace).Param("limit", strconv.Itoa(pageSize))
		if fieldSelector != "" {
			request.Param("fieldSelector", fieldSelector)
		}
		if token != "" {
			request.Param("continue", token)
		}
		items, next, err := pages.read(ctx, request)
		if fresh := freshToken(err); fresh != "" && fresh != token {
			token = fresh
			continue
		}
		if err != nil {
			return err
		}
		if err := take(items); err != nil || next == "" {
			return err
		}
		token = next
	}
}

// pageReader reads the pages of one list into one buffer.
type pageReader struct {
	kind   *kind
	buffer bytes.Buffer
	pods   podlist.Decoder
}

func (p *pageReader) read(ctx context.Context, request *rest.Request) (items []object, next string, err error) {
	body, err := request.Stream(ctx)
	if err != nil {
		return nil, "", err
	}
	p.buffer.Reset()
	_, err = p.buffer.ReadFrom(body)
	if err = errors.Join(err, body.Close()); err == nil {
		items, next, err = p.decode(p.buffer.Bytes())
	}
	if err != nil {
		return nil, "", fmt.Errorf("reading a page: %w", err)
	}
	return items, next, nil
}

func (p *pageReader) decode(answer []byte) (items []object, next string, err error) {
	if p.kind == podKind && podlist.IsProtobuf(answer) {
		pods, page, err := p.pods.Decode(answer)
		return lists.Map(pods, func(pod *corev1.Pod) object { return pod }), page.Continue, err
	}
	page, err := scheme.Scheme.New(p.kind.GroupVersion().WithKind(p.kind.Kind + "List"))
	if err != nil {
		return nil, "", err
	}
	if err := runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), answer, page); err != nil {
		return nil, "", err
	}
	// Each item is copied out, so that one kept object does not hold its whole page.
	err = meta.EachListItemWithAlloc(page, func(item runtime.Object) error {
		items = append(items, item.(object))
		return nil
	})
	return items, page.(metav1.ListInterface).GetContinue(), err
}

// freshToken is the server's offer to go on from the same key at a later
// moment. That is good enough: the kinds are read at different moments anyway.
func freshToken(err error) string {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsResourceExpired(err) {
		return status.ErrStatus.Continue
	}
	return ""
}
