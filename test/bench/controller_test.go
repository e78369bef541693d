package bench

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admission/v1"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/test/lab"
)

const (
	controllerUser   = "elbowroom"
	changesPerSecond = 100
	watchedTime      = time.Minute
	reviews          = 3000
)

// rig is a controller that has settled on a filled cluster.
type rig struct {
	*lab.Cluster
	population *population
	controller *lab.Process
}

func benchmarkController(b *testing.B, program string, cluster *lab.Cluster, p *population) {
	config := filepath.Join(b.TempDir(), "config.yaml")
	must(b, os.WriteFile(config, []byte("mode: annotated\nsettleTime: 0s\n"), 0o600))
	kubeconfig, err := cluster.KubeconfigFor(controllerUser, "system:masters")
	must(b, err)
	r := rig{Cluster: cluster, population: p}
	r.controller, err = cluster.Run("controller", program, "--local", "--leader-elect", "--kubeconfig", kubeconfig, "--config", config)
	must(b, err)
	last := -1
	must(b, lab.Wait(b.Context(), 10*time.Minute, "the controller to set its deletion costs", func(context.Context) (bool, error) {
		time.Sleep(10 * time.Second)
		before := last
		last = r.writes(b)
		return last == before && last > p.apps()/annotatedShare*replicas, nil
	}))

	b.Run("controller-idle", func(b *testing.B) {
		before := r.writes(b)
		r.reportUsage(b, func() { time.Sleep(watchedTime) })
		b.ReportMetric(float64(r.writes(b)-before), "writes-but-lease")
	})
	b.Run("webhook-idle", r.timeWebhook)

	ctx, stop := context.WithCancel(b.Context())
	var churn errgroup.Group
	var changed atomic.Int64
	churn.Go(func() error { return r.churn(ctx, &changed) })
	b.Run("controller-churn", func(b *testing.B) {
		before := changed.Load()
		var delays []time.Duration
		r.reportUsage(b, func() {
			for began := time.Now(); time.Since(began) < watchedTime; time.Sleep(700 * time.Millisecond) {
				delays = append(delays, r.timeToJudge(b))
			}
		})
		b.ReportMetric(float64(changed.Load()-before)/b.Elapsed().Seconds(), "changes/s")
		b.ReportMetric(percentile(delays, 50).Seconds(), "judged-median-s")
		b.ReportMetric(percentile(delays, 100).Seconds(), "judged-worst-s")
	})
	b.Run("webhook-churn", r.timeWebhook)
	stop()
	must(b, churn.Wait())
}

func percentile(times []time.Duration, percent int) time.Duration {
	return slices.Sorted(slices.Values(times))[(len(times)-1)*percent/100]
}

func (r rig) writes(b *testing.B) int {
	writes, err := r.Writes(controllerUser)
	must(b, err)
	return len(slices.DeleteFunc(writes, func(write lab.Write) bool { return write.Resource == "leases" }))
}

func (r rig) reportUsage(b *testing.B, during func()) {
	before := usageOf(r.controller.PID())
	for b.Loop() {
		during()
	}
	after := usageOf(r.controller.PID())
	b.ReportMetric((after.cpuSeconds-before.cpuSeconds)/b.Elapsed().Seconds(), "cores")
	b.ReportMetric(after.peakMB, "peak-MB")
}

// churn has a pod of each Deployment in turn stop being Ready, and become Ready again.
func (r rig) churn(ctx context.Context, changed *atomic.Int64) error {
	var group errgroup.Group
	group.SetLimit(8)
	ticker := time.NewTicker(2 * time.Second / changesPerSecond)
	for n := 0; ctx.Err() == nil; n++ {
		<-ticker.C
		name := fmt.Sprintf("app-%d-%s-0", n%r.population.apps(), r.population.set.Labels["pod-template-hash"])
		group.Go(func() error {
			for _, status := range []corev1.ConditionStatus{corev1.ConditionFalse, corev1.ConditionTrue} {
				patch := fmt.Appendf(nil, `{"status": {"conditions": [{"type": "Ready", "status": %q}]}}`, status)
				_, err := r.Clientset.CoreV1().Pods(namespace).Patch(context.WithoutCancel(ctx), name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
				if err != nil {
					return err
				}
				changed.Add(1)
			}
			return nil
		})
	}
	return group.Wait()
}

// timeToJudge gives the time from creating a pod that fits nowhere to the controller's event on it.
func (r rig) timeToJudge(b *testing.B) time.Duration {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "probe-" + strings.ToLower(rand.Text()[:8])},
		Spec:       corev1.PodSpec{NodeSelector: map[string]string{"no": "where"}, Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}
	events, err := r.Clientset.CoreV1().Events(namespace).Watch(b.Context(), metav1.ListOptions{
		FieldSelector: "source=elbowroom,involvedObject.name=" + pod.Name, TimeoutSeconds: new(int64(watchedTime.Seconds())),
	})
	must(b, err)
	defer events.Stop()
	began := time.Now()
	must(b, r.Client.Create(b.Context(), pod))
	if _, told := <-events.ResultChan(); !told {
		b.Fatalf("no event came:\n%s", r.controller.Log())
	}
	took := time.Since(began)
	must(b, r.Client.Delete(b.Context(), pod))
	return took
}

// timeWebhook asks about pods of annotated Deployments, which take the longest path, one after another and over TLS.
func (r rig) timeWebhook(b *testing.B) {
	var registration admissionregistrationv1.MutatingWebhookConfiguration
	must(b, r.Client.Get(b.Context(), client.ObjectKey{Name: "elbowroom-local"}, &registration))
	address := registration.Webhooks[0].ClientConfig
	roots, err := cert.NewPoolFromBytes(address.CABundle)
	must(b, err)
	caller := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	var bodies [][]byte
	for n := 0; n < r.population.apps(); n += annotatedShare {
		bodies = append(bodies, r.review(b, r.population.appAt(n)))
	}

	var times []time.Duration
	calls := r.apiCalls(b)
	for b.Loop() {
		for i := range reviews {
			time.Sleep(5 * time.Millisecond)
			began := time.Now()
			answer := fetch(b, caller, http.MethodPost, *address.URL, bodies[i%len(bodies)])
			times = append(times, time.Since(began))
			var review admissionv1.AdmissionReview
			if must(b, json.Unmarshal(answer, &review)); !bytes.Contains(review.Response.Patch, []byte(marks.Lane)) {
				b.Fatalf("the pod was not steered: %s", answer)
			}
		}
	}
	b.ReportMetric(percentile(times, 50).Seconds()*1000, "median-ms")
	b.ReportMetric(percentile(times, 99).Seconds()*1000, "p99-ms")
	b.ReportMetric(float64(len(times)), "reviews")
	b.ReportMetric(float64(r.apiCalls(b)-calls), "API-calls-meanwhile")
}

func (r rig) review(b *testing.B, a app) []byte {
	must(b, r.Client.Get(b.Context(), client.ObjectKeyFromObject(a.set), a.set))
	a.link()
	pod := a.pods[0]
	pod.Spec.NodeName, pod.Status = "", corev1.PodStatus{}
	body, err := json.Marshal(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"},
		Request: &admissionv1.AdmissionRequest{
			UID: pod.UID, Operation: admissionv1.Create, Namespace: namespace, Object: runtime.RawExtension{Object: pod},
			UserInfo: authenticationv1.UserInfo{Username: "system:serviceaccount:kube-system:replicaset-controller"},
		},
	})
	must(b, err)
	return body
}

// apiCalls counts all that the controller has asked of the API server, its lease and its watches too.
func (r rig) apiCalls(b *testing.B) (calls int) {
	address := regexp.MustCompile(`"metrics":"([^"]+)"`).FindStringSubmatch(r.controller.Log())[1]
	page := fetch(b, http.DefaultClient, http.MethodGet, "http://"+address+"/metrics", nil)
	for _, match := range regexp.MustCompile(`(?m)^rest_client_requests_total\S* (\d+)$`).FindAllSubmatch(page, -1) {
		count, _ := strconv.Atoi(string(match[1]))
		calls += count
	}
	if calls == 0 {
		b.Fatalf("the controller counts no calls:\n%s", page)
	}
	return calls
}

func fetch(b *testing.B, caller *http.Client, method, url string, body []byte) []byte {
	request, err := http.NewRequestWithContext(b.Context(), method, url, bytes.NewReader(body))
	must(b, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := caller.Do(request)
	must(b, err)
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	must(b, err)
	return answer
}
