package cli

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/elbowroom/elbowroom/internal/collect"
)

func TestHelpAndVersion(t *testing.T) {
	h := newHarness(t)
	h.run().want(0, "elbowroom [command]", "--kubeconfig", "!kubectl elbowroom")
	h.run("--version").want(0, "elbowroom devel\n")
	h.run("version").want(0, "elbowroom devel\n")
	h.run("diagnos").want(2, "did you mean diagnose?")
	h.run("snapshot", "deploy/web").want(2, "takes no arguments")
	h.program = "/usr/local/bin/kubectl-elbowroom"
	h.run("diagnose", "--help").want(0, "kubectl elbowroom diagnose [KIND/NAME]", "kubectl elbowroom diagnose -A", "!--tls-server-name")
	h.run("diagnose", "--nonsense").want(2, "See 'kubectl elbowroom diagnose --help'")
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space left") }

func TestLostOutputIsExitCode2(t *testing.T) {
	for _, args := range []string{"diagnose", "diagnose -n data -o json", "exposure", "snapshot", "version", "--help", "fix deploy/web --yes"} {
		h := newHarness(t)
		h.stdout = fullDisk{}
		h.run(strings.Fields(args)...).want(2, "writing the output: no space left")
	}
}

func TestNoKubeconfig(t *testing.T) {
	h := newHarness(t)
	t.Setenv("KUBECONFIG", h.file("kubeconfig", ""))
	h.run("diagnose").want(2, "no cluster is configured")
}

func TestServerErrorsAndWarningsStayText(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Warning", "299 - \"old\u202e\"")
		w.WriteHeader(http.StatusInternalServerError)
		_, _ = io.WriteString(w, `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": "\u001b[2Jbad\nNo findings"}`)
	}))
	defer server.Close()
	h := newHarness(t)
	h.useServer(server.URL)
	h.adjust = func(a *app) { a.cluster.collect = collect.FromCluster }
	h.run("diagnose").want(2, `\x1b[2Jbad`, `warning: old\u202e`, "!\x1b", "!\u202e", "!\nNo findings")
	server.Close()
	h.run("diagnose").want(2, "reading the cluster")
}

func TestColourNeedsATerminalThatWantsIt(t *testing.T) {
	for _, test := range []struct {
		columns             int
		noColor, term, want string
	}{{80, "", "xterm", "\x1b["}, {0, "", "xterm", "!\x1b"}, {80, "1", "xterm", "!\x1b"}, {80, "", "dumb", "!\x1b"}} {
		h := newHarness(t)
		t.Setenv("NO_COLOR", test.noColor)
		t.Setenv("TERM", test.term)
		h.adjust = func(a *app) { a.outColumns = test.columns }
		h.run("diagnose").want(1, test.want)
		h.run("diagnose", "-o", "json").want(1, "!\x1b")
	}
}

// signalling closes written at the first write that has text in it.
type signalling struct {
	io.Writer
	written chan struct{}
	done    bool
}

func (s *signalling) Write(data []byte) (int, error) {
	if len(data) > 0 && !s.done {
		s.done = true
		close(s.written)
	}
	return s.Writer.Write(data)
}

func TestProgress(t *testing.T) {
	t.Setenv("TERM", "xterm")
	slowRun := func(columns int) string {
		h := newHarness(t)
		h.adjust = func(a *app) {
			stderr := &signalling{Writer: a.errOut, written: make(chan struct{})}
			a.errOut, a.errColumns, a.pace.quiet = stderr, columns, 0
			a.cluster.collect = func(_ context.Context, _ *rest.Config, options collect.ClusterOptions) (*collect.Inventory, error) {
				options.Progress("pods", 500)
				select {
				case <-stderr.written:
				case <-time.After(10 * time.Second):
				}
				return h.inventory, nil
			}
		}
		return h.run("diagnose", "-A").want(1).stderr
	}
	if got := slowRun(0); got != "Reading the cluster: 500 pods...\n" {
		t.Errorf("a log gets %q", got)
	}
	if got := slowRun(12); !strings.HasPrefix(got, "Reading the"+eraseLine) || !strings.HasSuffix(got, eraseLine) || strings.Contains(got, "\n") {
		t.Errorf("a narrow terminal gets %q", got)
	}
	if got := newHarness(t).run("diagnose", "-A").stderr; got != "" {
		t.Errorf("a quick run prints %q", got)
	}
}

func TestCompletion(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := map[string]string{"/apis/apps/v1/namespaces/shop/deployments": "live", "/api/v1/namespaces": "shop"}[r.URL.Path]
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"kind": "PartialObjectMetadataList", "apiVersion": "meta.k8s.io/v1",
			"items": [{"metadata": {"name": "`+name+`"}}, {"metadata": {"name": "$(x)"}}]}`)
	}))
	defer server.Close()
	h := newHarness(t)
	h.useServer(server.URL)
	h.program = completerName
	saved := h.file("saved.json", h.saved())
	for line, want := range map[string]string{
		"dia":                           "diagnose",
		"diagnose d":                    "daemonset/ deployment/",
		"fix ":                          "daemonset/ deployment/ statefulset/",
		"fix deploy/":                   "deploy/live",
		"diagnose deploy ":              "live",
		"diagnose deploy/web ":          "",
		"diagnose -n ":                  "shop",
		"diagnose --context ":           "lab",
		"diagnose -o ":                  "text json yaml",
		"diagnose -f FILE deploy/":      "deploy/cart deploy/web",
		"exposure -f FILE pod/w":        "pod/web-0 pod/web-1",
		"diagnose -f FILE rollout/":     "rollout/canary",
		"diagnose -f FILE -n ":          "data shop",
		"diagnose -f FILE -n shop sts/": "",
	} {
		args := strings.Split(line, " ")
		for i := range args {
			args[i] = strings.Replace(args[i], "FILE", saved, 1)
		}
		var offers []string
		for offer := range strings.Lines(h.run(args...).want(0).stdout) {
			if !strings.HasPrefix(offer, ":") {
				offers = append(offers, strings.Fields(offer)[0])
			}
		}
		if got := strings.Join(offers, " "); got != want {
			t.Errorf("%q offers %q, want %q", line, got, want)
		}
	}
}
