package e2e_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/lab"
)

func TestPrometheusScrapesTheControllerAndAnAlertFiresAndResolves(t *testing.T) {
	binary, err := exec.LookPath("prometheus")
	if err != nil {
		fmt.Printf("SKIPPED: %s needs prometheus on PATH\n", t.Name())
		t.Skip(err)
	}
	w := newWorld(t, lab.Options{})
	w.addNode(lab.Node{Name: "worker-1", Spot: true})
	w.create(deployment("web", 2, fixture.PreferApart(hostname)))
	w.ready("web", 2)
	w.startController(modeAll)
	p := w.startPrometheus(binary)

	const web = `workload_namespace="default", workload_kind="Deployment", workload="web"`
	p.finds(`ALERTS{alertname="ElbowroomDiversityUnmet", alertstate="firing", namespace="default", reason="ReplicasClumped", ` + web + `}`)
	p.finds(`ALERTS{alertname="ElbowroomSpotConcentration", alertstate="firing", ` + web + `}`)
	p.finds(`elbowroom_spot_exposure_ratio{` + web + `} == 1`)

	w.addNodes("worker-2")
	w.ends("web", v1alpha1.PhaseSucceeded)
	p.finds(`absent(ALERTS) and absent(elbowroom_findings) and on() elbowroom_leader == 1`)
	p.finds(`elbowroom_spot_exposure_ratio{` + web + `} == 0.5`)
	p.finds(`elbowroom_repairs_total{action="MovePod", outcome="Succeeded"} == 1`)
	p.finds(`elbowroom_steps_total{action="MovePod"} == 1`)
	p.finds(`elbowroom_repair_duration_seconds_count{outcome="Succeeded"} == 1`)
	p.finds(`elbowroom_webhook_duration_seconds_count > 0`)

	w.kubectl("delete", "deployment", "web")
	p.finds(`absent(elbowroom_spot_exposure_ratio) and on() elbowroom_leader == 1`)
	w.controller.Kill()
	p.finds(`ALERTS{alertname="ElbowroomDown", alertstate="firing"}`)
}

func TestSlackHearsOfAFindingOnceAndOfItsEnd(t *testing.T) {
	w := newWorld(t, lab.Options{})
	var mutex sync.Mutex
	var channel []byte
	slack := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		mutex.Lock()
		defer mutex.Unlock()
		body, _ := io.ReadAll(r.Body)
		channel = append(channel, body...)
	}))
	defer slack.Close()
	heard := func(text string) int {
		mutex.Lock()
		defer mutex.Unlock()
		return strings.Count(string(channel), text)
	}
	w.addNodes("worker-1")
	w.create(deployment("web", 2, fixture.PreferApart(hostname)))
	w.ready("web", 2)
	w.env = append(w.env, "ELBOWROOM_SLACK_URL="+slack.URL+"/s3cret")
	w.startController("mode: observe\n")

	const warning = "*ReplicasClumped* `Deployment/web` in `default`"
	w.until("the warning", func() bool { return heard(warning) > 0 })
	w.kubectl("delete", "deployment", "web")
	w.until("its resolution", func() bool { return heard("*Resolved* ReplicasClumped") > 0 })
	w.expect("warnings", heard(warning), 1)
	w.expect("times that the URL was logged", strings.Count(w.controller.Log(), "s3cret"), 0)
}

// prometheus is a real server that scrapes the controller.
type prometheus struct {
	w       *world
	address string
}

// startPrometheus loads the chart's rules, with their waits and windows cut to seconds.
func (w *world) startPrometheus(binary string) prometheus {
	w.Helper()
	rules, err := os.ReadFile("../../charts/elbowroom/files/alerts.yaml")
	w.must(err)
	hurried := strings.ReplaceAll(regexp.MustCompile(`for: \d+m`).ReplaceAllString(string(rules), "for: 2s"), "[3m]", "[5s]")
	token := w.file("token", w.tokenOf("prometheus"))
	w.kubectl("create", "clusterrolebinding", "prometheus", "--clusterrole=elbowroom-metrics-reader", "--serviceaccount=default:prometheus")
	configuration := fmt.Sprintf(`
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs:
- job_name: elbowroom
  # As the ServiceMonitor has it.
  scheme: https
  authorization: {credentials_file: %q}
  tls_config: {insecure_skip_verify: true}
  static_configs:
  - targets: [%q]
    # As the Prometheus Operator would add.
    labels: {namespace: elbowroom-system, pod: elbowroom-0}
`, w.file("alerts.yaml", hurried), token, w.metricsAddress())
	server, err := w.Cluster.Run("prometheus", binary, "--web.listen-address=127.0.0.1:0",
		"--config.file="+w.file("prometheus.yaml", configuration), "--storage.tsdb.path=prometheus-data")
	w.must(err)
	listening := regexp.MustCompile(`msg="Listening on".* address=(127\.0\.0\.1:\d+)`)
	w.until("Prometheus to start", func() bool {
		if server.Exited() {
			w.Fatalf("Prometheus has exited:\n%s", server.Log())
		}
		return listening.MatchString(server.Log()) && strings.Contains(server.Log(), "ready to receive web requests")
	})
	return prometheus{w, listening.FindStringSubmatch(server.Log())[1]}
}

// finds waits until a query has a result.
func (p prometheus) finds(query string) {
	p.w.Helper()
	p.w.until("a result for "+query, func() bool {
		request, err := http.NewRequestWithContext(p.w.ctx, http.MethodGet, "http://"+p.address+"/api/v1/query?query="+url.QueryEscape(query), nil)
		p.w.must(err)
		response, err := http.DefaultClient.Do(request)
		p.w.must(err)
		defer func() { _ = response.Body.Close() }()
		var answer struct {
			Error string
			Data  struct{ Result []json.RawMessage }
		}
		p.w.must(json.NewDecoder(response.Body).Decode(&answer))
		if answer.Error != "" {
			p.w.Fatalf("%s: %s", query, answer.Error)
		}
		return len(answer.Data.Result) > 0
	})
}
