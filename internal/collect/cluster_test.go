package collect

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// fakeServer serves an inventory, one object to a page.
type fakeServer struct {
	t   *testing.T
	inv *Inventory
	// refuse may answer a request with an error.
	refuse func(*http.Request) *apierrors.StatusError
}

var (
	forbidden = apierrors.NewForbidden(schema.GroupResource{}, "", http.ErrNotSupported)
	notFound  = apierrors.NewNotFound(schema.GroupResource{}, "")
)

func newFakeServer(t *testing.T) *fakeServer {
	inv := everyKind(t)
	inv.Gaps, inv.Services, inv.NetworkPolicies = nil, nil, nil
	for _, name := range []string{"x", "y"} {
		pod := inv.Pods[0].DeepCopy()
		pod.Namespace, pod.Name = "test", name
		inv.Pods = append(inv.Pods, pod)
	}
	return &fakeServer{t: t, inv: inv, refuse: func(*http.Request) *apierrors.StatusError { return nil }}
}

func (s *fakeServer) read(opts ClusterOptions) (*Inventory, error) {
	server := httptest.NewServer(s)
	defer server.Close()
	return FromCluster(s.t.Context(), &rest.Config{Host: server.URL}, opts)
}

func (s *fakeServer) mustRead(opts ClusterOptions) *Inventory {
	s.t.Helper()
	inv, err := s.read(opts)
	if err != nil {
		s.t.Fatal(err)
	}
	return inv
}

func (s *fakeServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if refusal := s.refuse(r); refusal != nil {
		s.send(w, int(refusal.ErrStatus.Code), core, refusal.ErrStatus.DeepCopy())
		return
	}
	parts := strings.Split(r.URL.Path, "/")
	for i, part := range slices.Backward(parts) {
		if n := slices.IndexFunc(kinds, func(k *kind) bool { return k.resource == part }); n >= 0 {
			objects := slices.DeleteFunc(kinds[n].get(s.inv), func(obj object) bool {
				return parts[i-2] == "namespaces" && obj.GetNamespace() != parts[i-1]
			})
			if i < len(parts)-1 {
				s.send(w, http.StatusOK, kinds[n].GroupVersion(), objects[0].DeepCopyObject())
			} else {
				s.sendPage(w, r, kinds[n], objects)
			}
			return
		}
	}
	_, _ = w.Write([]byte(`{"gitVersion": "v1.36.3"}`))
}

func (s *fakeServer) sendPage(w http.ResponseWriter, r *http.Request, k *kind, objects []object) {
	query := r.URL.Query()
	if query.Get("limit") == "" || (k == eventKind || k == statusKind) && query.Get("fieldSelector") == "" {
		s.t.Errorf("%s asks for too much", r.URL)
	}
	if !strings.HasPrefix(r.Header.Get("Accept"), runtime.ContentTypeProtobuf) {
		s.t.Errorf("%s does not prefer protobuf", r.URL)
	}
	list, _ := scheme.Scheme.New(k.GroupVersion().WithKind(k.Kind + "List"))
	at, _ := strconv.Atoi(query.Get("continue"))
	if at < len(objects) {
		_ = meta.SetList(list, []runtime.Object{objects[at]})
	}
	if at+1 < len(objects) {
		_ = meta.NewAccessor().SetContinue(list, strconv.Itoa(at+1))
	}
	s.send(w, http.StatusOK, k.GroupVersion(), list)
}

func (s *fakeServer) send(w http.ResponseWriter, code int, version schema.GroupVersion, obj runtime.Object) {
	media := runtime.ContentTypeProtobuf
	if version == karpenterV1 {
		media = runtime.ContentTypeJSON
	}
	info, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), media)
	w.Header().Set("Content-Type", media)
	w.WriteHeader(code)
	// A client that has failed elsewhere hangs up.
	_ = scheme.Codecs.WithoutConversion().EncoderForVersion(info.Serializer, version).Encode(obj, w)
}

// refuseIf answers with refusal where the path contains one of the parts.
func refuseIf(refusal *apierrors.StatusError, parts ...string) func(*http.Request) *apierrors.StatusError {
	return func(r *http.Request) *apierrors.StatusError {
		if slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(r.URL.Path+"$", part) }) {
			return refusal
		}
		return nil
	}
}

func TestFromClusterReadsEveryPage(t *testing.T) {
	server := newFakeServer(t)
	var progress []int
	start := time.Now().Truncate(time.Second)
	inv := server.mustRead(ClusterOptions{Namespace: "shop", Progress: func(resource string, count int) {
		if resource == "pods" {
			progress = append(progress, count)
		}
	}})
	if inv.Now.Before(start) {
		t.Errorf("Now is %s, not the clock's time", inv.Now)
	}
	server.inv.Now = inv.Now
	wantSameInventory(t, inv, server.inv)
	wantEqual(t, "the progress", progress, []int{1, 2, 3})
	wantSameInventory(t, mustRead(t, saved(t, inv, YAML)), inv)
}

// The API server goes through all events for each list, and a large cluster has more of them than of anything else.
func TestFromClusterListsOnlyTheAutoscalersEvents(t *testing.T) {
	server := newFakeServer(t)
	var selectors []string
	server.refuse = func(r *http.Request) *apierrors.StatusError {
		if strings.HasSuffix(r.URL.Path, "/events") {
			selectors = append(selectors, r.URL.Query().Get("fieldSelector"))
		}
		return nil
	}
	server.mustRead(ClusterOptions{})
	wantEqual(t, "the lists of events", slices.Sorted(slices.Values(selectors)), []string{"source=cluster-autoscaler", "source=eks-auto-mode/compute", "source=karpenter"})
}

func TestFromClusterRecordsGaps(t *testing.T) {
	gap := func(resource, namespace string) snapshot.Gap {
		return snapshot.Gap{Resource: resource, Namespace: namespace, Cause: "forbidden"}
	}
	type gaps = []snapshot.Gap
	tests := map[string]struct {
		forbid  []string
		want    gaps
		missing string
	}{
		"nodes":                   {[]string{"/nodes"}, gaps{gap("nodes", "")}, "Node/worker-1"},
		"node pools":              {[]string{"/nodepools"}, gaps{gap("nodepools", "")}, "NodePool/default"},
		"other namespaces' pods":  {[]string{"/v1/pods"}, gaps{gap("pods", "shop")}, "Pod/test/x Pod/test/y"},
		"jobs anywhere":           {[]string{"/jobs"}, gaps{gap("jobs", "")}, "Job/shop/migrate"},
		"the list of namespaces":  {[]string{"/namespaces$"}, gaps{gap("namespaces", "shop")}, ""},
		"the list of config maps": {[]string{"/configmaps$"}, nil, ""},
		"the autoscaler's status": {[]string{"/configmaps"}, gaps{gap("configmaps", "")}, "ConfigMap/kube-system/cluster-autoscaler-status"},
		"the version":             {[]string{"/version"}, nil, ""},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			server := newFakeServer(t)
			server.refuse = refuseIf(forbidden, test.forbid...)
			inv := server.mustRead(ClusterOptions{Namespace: "shop"})
			wantEqual(t, "the gaps", inv.Gaps, test.want)
			wantEqual(t, "the contents", strings.Fields(contents(inv)), strings.Fields(strings.Replace(contents(server.inv), test.missing, "", 1)))
		})
	}
}

func TestFromClusterWithoutKarpenterHasNoGap(t *testing.T) {
	// A user without access is refused before the server finds that there is no such resource.
	for _, refusal := range []*apierrors.StatusError{notFound, forbidden} {
		server := newFakeServer(t)
		server.refuse = func(r *http.Request) *apierrors.StatusError {
			if r.URL.Path == "/apis/karpenter.sh" {
				return notFound
			}
			return refuseIf(refusal, "karpenter.sh")(r)
		}
		wantEqual(t, "the gaps", server.mustRead(ClusterOptions{}).Gaps, nil)
	}
}

func TestFromClusterFails(t *testing.T) {
	for want, refuse := range map[string]func(*http.Request) *apierrors.StatusError{
		"listing pods: forbidden":                      refuseIf(forbidden, "/pods"),
		"listing limitranges: Internal error":          refuseIf(apierrors.NewInternalError(http.ErrAbortHandler), "/limitranges"),
		"asking for the cluster's version: log in now": refuseIf(apierrors.NewUnauthorized("log in now"), "/"),
		"listing nodes: too old":                       refuseIf(apierrors.NewResourceExpired("too old"), "/nodes"),
	} {
		server := newFakeServer(t)
		server.refuse = refuse
		_, err := server.read(ClusterOptions{Namespace: "shop"})
		wantError(t, err, want)
	}
}

func TestFromClusterOutlivesAnExpiredToken(t *testing.T) {
	for offer, want := range map[string][]string{"02": {"web-6d4b-a", "x", "y"}, "": {"x", "y"}} {
		server := newFakeServer(t)
		var expired atomic.Bool
		server.refuse = func(r *http.Request) *apierrors.StatusError {
			if r.URL.Query().Get("continue") != "2" || expired.Swap(true) {
				return nil
			}
			refusal := apierrors.NewResourceExpired("too old")
			if refusal.ErrStatus.Continue = offer; offer == "" {
				// Starting over must also drop what is gone by now.
				server.inv.Pods = server.inv.Pods[1:]
			}
			return refusal
		}
		wantEqual(t, "the pods after the offer "+offer, podNames(server.mustRead(ClusterOptions{}).Pods), want)
	}
}

func podNames(pods []*corev1.Pod) []string {
	var names []string
	for _, pod := range pods {
		names = append(names, pod.Name)
	}
	return names
}
