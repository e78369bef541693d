package bench

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	restwatch "k8s.io/client-go/rest/watch"

	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/lab"
)

// overlay serves a population from memory, and passes all other requests on to a real API server.
type overlay struct {
	*population
	upstream http.Handler
	// busy makes pods change.
	busy atomic.Bool
}

// objectsOf gives those of a resource that belong to one app, or nil for a resource that is not served.
func (o *overlay) objectsOf(resource string, n int) []runtime.Object {
	switch resource {
	case "nodes":
		if n >= o.nodes {
			return []runtime.Object{}
		}
		return []runtime.Object{o.nodeAt(n)}
	case "deployments":
		return []runtime.Object{o.appAt(n).deployment}
	case "replicasets":
		return []runtime.Object{o.appAt(n).set}
	case "pods":
		return lists.Map(o.appAt(n).pods, func(pod *corev1.Pod) runtime.Object { return pod })
	default:
		return nil
	}
}

func (o *overlay) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	resource := path.Base(r.URL.Path)
	sample := o.objectsOf(resource, 0)
	if sample == nil || r.Method != http.MethodGet {
		o.upstream.ServeHTTP(w, r)
		return
	}
	kind := sample[0].GetObjectKind().GroupVersionKind()
	format, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), runtime.ContentTypeProtobuf)
	encoder := scheme.Codecs.WithoutConversion().EncoderForVersion(format.Serializer, kind.GroupVersion())
	w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)

	// An error below means that the controller has gone, or shows in what it does.
	if r.URL.Query().Has("watch") {
		frames := streaming.NewEncoder(format.StreamSerializer.NewFrameWriter(w), format.StreamSerializer.Serializer)
		_ = o.watch(w, r, resource, restwatch.NewEncoder(frames, encoder))
		return
	}
	limit, _ := strconv.Atoi(r.URL.Query().Get("limit"))
	n, _ := strconv.Atoi(r.URL.Query().Get("continue"))
	var items []runtime.Object
	for ; n < o.apps() && (limit == 0 || len(items) < limit); n++ {
		items = append(items, o.objectsOf(resource, n)...)
	}
	page, _ := scheme.Scheme.New(kind.GroupVersion().WithKind(kind.Kind + "List"))
	_ = meta.SetList(page, items)
	if page.(metav1.ListInterface).SetResourceVersion("1"); n < o.apps() {
		page.(metav1.ListInterface).SetContinue(strconv.Itoa(n))
	}
	_ = encoder.Encode(page, w)
}

func (o *overlay) watch(w http.ResponseWriter, r *http.Request, resource string, stream *restwatch.Encoder) error {
	if r.URL.Query().Has("sendInitialEvents") {
		for n := range o.apps() {
			for _, object := range o.objectsOf(resource, n) {
				if err := stream.Encode(&watch.Event{Type: watch.Added, Object: object}); err != nil {
					return err
				}
			}
		}
		end := o.objectsOf(resource, 0)[0]
		end.(metav1.Object).SetAnnotations(map[string]string{metav1.InitialEventsAnnotationKey: "true"})
		if err := stream.Encode(&watch.Event{Type: watch.Bookmark, Object: end}); err != nil {
			return err
		}
	}
	ticker := time.NewTicker(time.Second / changesPerSecond)
	for n := 0; r.Context().Err() == nil; <-ticker.C {
		if resource == "pods" && o.busy.Load() {
			pod := o.appAt(n / 2 % o.apps()).pods[0]
			if n++; n%2 == 1 {
				fixture.Unready(pod)
			}
			pod.ResourceVersion = strconv.Itoa(1_000_000_000 + n)
			if err := stream.Encode(&watch.Event{Type: watch.Modified, Object: pod}); err != nil {
				return err
			}
		}
		w.(http.Flusher).Flush()
	}
	return nil
}

// BenchmarkLargest runs the controller on 5,000 nodes and 150,000 pods, which are served from memory. It observes, since they take no writes.
func BenchmarkLargest(b *testing.B) {
	program := build(b, "elbowroom-controller")
	cluster, err := lab.Start(b.Context(), lab.Options{SchedulerOnly: true, Progress: os.Stderr})
	must(b, err)
	defer cluster.Stop()
	must(b, cluster.Client.Create(b.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}))
	address, err := url.Parse(cluster.Config.Host)
	must(b, err)
	upstream := httputil.NewSingleHostReverseProxy(address)
	upstream.ErrorLog = log.New(io.Discard, "", 0)
	upstream.Transport, err = rest.TransportFor(cluster.Config)
	must(b, err)

	for _, watchList := range []bool{true, false} {
		b.Run(fmt.Sprint("WatchList-", watchList), func(b *testing.B) {
			api := &overlay{population: population{nodes: 5000}.load(b), upstream: upstream}
			server := httptest.NewServer(api)
			defer server.Close()
			kubeconfig, config := filepath.Join(b.TempDir(), "kubeconfig"), filepath.Join(b.TempDir(), "config.yaml")
			must(b, os.WriteFile(kubeconfig, fmt.Appendf(nil, "{clusters: [{name: c, cluster: {server: %q}}], contexts: [{name: c, context: {cluster: c}}], current-context: c}", server.URL), 0o600))
			must(b, os.WriteFile(config, []byte("mode: observe\nsettleTime: 0s\n"), 0o600))

			began, r := time.Now(), rig{Cluster: cluster}
			r.controller, err = cluster.RunWithEnv("controller", program, []string{fmt.Sprint("KUBE_FEATURE_WatchListClient=", watchList)}, "--local", "--kubeconfig", kubeconfig, "--config", config)
			must(b, err)
			defer r.controller.Kill()
			must(b, lab.Wait(b.Context(), 10*time.Minute, "the first pass", func(context.Context) (bool, error) {
				return strings.Contains(r.controller.Log(), "watching the cluster"), nil
			}))
			started := time.Since(began)
			api.busy.Store(true)
			r.reportUsage(b, func() { time.Sleep(watchedTime) })
			b.ReportMetric(started.Seconds(), "start-s")
		})
	}
}
