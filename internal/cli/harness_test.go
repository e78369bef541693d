package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/elbowroom/elbowroom/internal/collect"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/test/fixture"
)

// shop is a cluster in which only shop/web has a problem, and a move cures it.
func shop() *collect.Inventory {
	c := fixture.New()
	c.Nodes("a", "b")
	c.Namespace("empty", nil)
	c.Deployment("web", fixture.In("shop"), fixture.PreferApart(topology.Node)).On("a", "a")
	c.Deployment("cart", fixture.In("shop")).On("a")
	c.StatefulSet("db", fixture.In("data")).On("b")
	c.DaemonSet("agent", fixture.In("data")).On("a", "b")
	c.Job("migrate", fixture.In("data")).On("b")
	rollout := &metav1.ObjectMeta{Name: "canary", UID: "canary"}
	kind := appsv1.SchemeGroupVersion.WithKind("Rollout")
	kind.Group = "argoproj.io"
	c.Pod("canary-0", "b", fixture.In("data")).OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(rollout, kind)}
	return &collect.Inventory{Objects: c.Objects()}
}

// harness runs the program against a cluster in memory, with "shop" as the context's namespace.
type harness struct {
	t         *testing.T
	ctx       context.Context
	inventory *collect.Inventory
	// api is built into the client that fix and cleanup get.
	api     *fake.ClientBuilder
	client  client.Client
	program string
	stdin   string
	stdout  io.Writer
	// adjust may change the app before it runs.
	adjust func(*app)
}

func newHarness(t *testing.T) *harness {
	h := &harness{t: t, ctx: t.Context(), inventory: shop(), api: fake.NewClientBuilder(), program: "elbowroom", adjust: func(*app) {}}
	// Nothing of the user's is read, not even inside a pod.
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	t.Setenv("KUBERNETES_MASTER", "")
	h.useServer("https://never-dialled.invalid")
	return h
}

func (h *harness) useServer(address string) {
	h.t.Setenv("KUBECONFIG", h.file("kubeconfig", fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "current-context": "lab",
		"clusters": [{"name": "lab", "cluster": {"server": %q}}],
		"contexts": [{"name": "lab", "context": {"cluster": "lab", "namespace": "shop"}}]}`, address)))
}

func (h *harness) file(name, content string) string {
	path := filepath.Join(h.t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		h.t.Fatal(err)
	}
	return path
}

// saved gives the cluster as a snapshot file's content.
func (h *harness) saved() string {
	var content strings.Builder
	if err := h.inventory.Save(&content, collect.JSON); err != nil {
		h.t.Fatal(err)
	}
	return content.String()
}

type result struct {
	t              *testing.T
	args           []string
	code           int
	stdout, stderr string
}

func (h *harness) run(args ...string) result {
	var stdout, stderr strings.Builder
	streams := genericiooptions.IOStreams{In: strings.NewReader(h.stdin), Out: &stdout, ErrOut: &stderr}
	if h.stdout != nil {
		streams.Out = h.stdout
	}
	a := newApp(streams)
	a.pace = pace{quiet: time.Hour, redraw: time.Millisecond, logLine: time.Hour, poll: time.Millisecond, patience: time.Minute}
	a.cluster.collect = func(context.Context, *rest.Config, collect.ClusterOptions) (*collect.Inventory, error) {
		return h.inventory, nil
	}
	a.cluster.newClient = func(_ *rest.Config, options client.Options) (client.Client, error) {
		if h.client == nil {
			h.client = h.api.WithScheme(options.Scheme).Build()
		}
		return h.client, nil
	}
	h.adjust(a)
	code := a.run(h.ctx, append([]string{h.program}, args...))
	return result{t: h.t, args: args, code: code, stdout: stdout.String(), stderr: stderr.String()}
}

// want checks the exit code, and that each text was printed; one that begins with ! must not have been.
func (r result) want(code int, texts ...string) result {
	r.t.Helper()
	output := r.stdout + r.stderr
	if r.code != code {
		r.t.Errorf("%q: exit code %d, want %d:\n%s", r.args, r.code, code, output)
	}
	for _, text := range texts {
		if part, unwanted := strings.CutPrefix(text, "!"); strings.Contains(output, part) == unwanted {
			r.t.Errorf("%q: want %q in:\n%s", r.args, text, output)
		}
	}
	return r
}
