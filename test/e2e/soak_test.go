package e2e_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/state"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/lab"
)

const (
	soakWorkloads = 50
	faultInterval = 5 * time.Second
	// edge marks two nodes that no autoscaler adds to, so that rollouts there deadlock.
	edge = "edge"
)

// soak is a cluster under Karpenter's consolidation, with two replicas of the controller, to which things keep happening.
type soak struct {
	*world
	dice     *rand.Rand
	pod      *corev1.PodSpec
	replicas [2]*lab.Process
	sizes    [soakWorkloads]int32
	frozen   []freeze
	crashed  []*corev1.Pod
	// hits counts the faults that need an open step, and found one.
	hits map[string]int

	mu sync.Mutex
	// writeDice is nil once writes are no longer failed.
	writeDice *rand.Rand
	failed    int
}

// ELBOWROOM_SOAK_TIME says for how long faults come, and ELBOWROOM_SOAK_SEED which. The cluster's own timing is not seeded.
func TestSoak(t *testing.T) {
	slow(t)
	w := newWorld(t, lab.Options{Karpenter: true, Restartable: true})
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("ELBOWROOM_SOAK_SEED"), "1"), 10, 64)
	w.must(err)
	s, m := &soak{world: w, hits: map[string]int{}, dice: rand.New(rand.NewPCG(seed, 0)), writeDice: rand.New(rand.NewPCG(seed, 1))}, newMonitor()
	s.populate()
	// The hourly limit would make any cluster go quiet.
	s.pod = w.install(modeAll + daemonSets + "surge: {workloads: atRisk, maxWait: 40s}\nsettleTime: 3s\nlimits: {movesPerHour: 100000, moveTimeout: 90s}\n")
	w.intercept = m.around(s.failWrite)
	s.revive()
	w.tend = s.revive

	faults := s.inflict(w.span("ELBOWROOM_SOAK_TIME", "45s"))
	s.mu.Lock()
	s.writeDice = nil
	s.mu.Unlock()
	took := s.goesQuiet(m)

	evictions := w.keptItsPromises(m)
	for i, size := range s.sizes {
		w.expect("Ready replicas of "+appName(i), w.pods.Track(namespace, appName(i)).Ready(), int(size))
	}
	phases := map[v1alpha1.Phase]int{}
	surges := map[v1alpha1.Phase]int{}
	for _, r := range w.remediations() {
		if state.IsSurge(&r) {
			surges[r.Status.Phase]++
		}
		if phases[r.Status.Phase]++; r.Status.Phase == v1alpha1.PhaseFailed {
			t.Logf("%s failed: %s", r.Name, r.Status.Message)
		}
	}
	for _, f := range w.findings() {
		if f.Severity != finding.Info {
			t.Logf("there remains, on %s: %s: %s", f.Subject.Name, f.Reason, f.Message)
		}
	}
	events, _ := w.pods.Events()
	s.evictedNoneThatWasRefused(m, events)
	t.Logf("seed %d: faults %v, of which met an open step %v; %d writes, and %d more failed on purpose; %d pod events; Remediations %v, of which surges %v, with %d evictions; quiet after %s",
		seed, faults, s.hits, m.written(), s.failed, len(events), phases, surges, evictions, took.Round(time.Second))
	if phases[v1alpha1.PhaseSucceeded] == 0 || evictions == 0 {
		t.Error("the controller repaired nothing, so no promise was put to the test")
	}
}

func appName(i int) string { return fmt.Sprintf("app-%02d", i) }

// workload gives one of ten kinds.
func (s *soak) workload(i int) client.Object {
	name, size, apart := appName(i), s.sizes[i], fixture.PreferApart(hostname)
	switch i % 10 {
	case 0:
		return spread(deployment(name, size), "instance-type")
	case 1:
		return spread(deployment(name, size), "zone=2")
	case 2:
		return annotated(deployment(name, size), v1alpha1.AnnotationMinOnDemand, "1")
	case 3:
		return spread(statefulSet(name, size), "zone=2")
	case 4:
		return deployment(name, size, apart)
	case 5:
		return deployment(name, size, fixture.HardSpread(zone))
	case 6:
		return deployment(name, size, fixture.RequireApart(hostname), fixture.NodeSelector(edge, "true"), fixture.Tolerate(edge))
	case 7:
		return spread(deployment(name, size, fixture.Annotation(v1alpha1.AnnotationRepair, "false")), "node")
	case 8:
		return deployment(name, size, apart, fixture.Annotation(marks.SafeToEvict, "false"))
	default:
		return deployment(name, size, fixture.CPU("400m"))
	}
}

func (s *soak) populate() {
	pool := lab.NodePool{InstanceTypes: []string{"c5.xlarge", "c5.2xlarge", "m5.xlarge", "m5.2xlarge"}, Zones: []string{"zone-a", "zone-b", "zone-c"}, ConsolidateAfter: "0s"}
	s.must(s.AddNodePool(s.ctx, pool))
	s.kubectl("patch", "nodepool/default", "--type=merge", "-p", `{"spec": {"disruption": {"budgets": [{"nodes": "50%"}]}}}`)
	for _, name := range []string{"edge-1", "edge-2"} {
		s.addNode(lab.Node{Name: name, InstanceType: edge, Labels: map[string]string{edge: "true"}, Taints: []corev1.Taint{fixture.Taint(edge)}})
	}
	s.create(daemonSet("logs"))
	for i := range s.sizes {
		s.resize(i)
		if s.create(s.workload(i)); i%3 == 0 {
			s.create(budget(appName(i), 1+int32(i%10/9)))
		}
	}
	for i, size := range s.sizes {
		s.ready(appName(i), int(size))
	}
}

func (s *soak) resize(i int) {
	if s.sizes[i] = 2 + s.dice.Int32N(3); i%10 == 6 {
		s.sizes[i] = 2
	}
}

// revive does a kubelet's work. A replica that loses its lease exits by itself.
func (s *soak) revive() {
	log, err := s.ReviveScheduler(s.ctx)
	if s.must(err); log != "" {
		s.Logf("the scheduler had exited:\n%s", log[max(0, len(log)-1000):])
	}
	for i, replica := range s.replicas {
		if replica == nil || replica.Exited() {
			s.runReplica(s.pod)
			s.replicas[i] = s.controller
		}
	}
}

func (s *soak) failWrite(write lab.Write, _ []byte, send func() int) int {
	roll := 100
	s.mu.Lock()
	if s.writeDice != nil {
		if roll = s.writeDice.IntN(100); roll < 15 {
			s.failed++
		}
	}
	s.mu.Unlock()
	switch {
	case roll < 6 && (write.Verb == "patch" || write.Verb == "update"):
		return http.StatusConflict
	case roll < 12:
		return http.StatusTooManyRequests
	case roll < 15:
		// The write is made, and the answer is lost.
		send()
		return http.StatusGatewayTimeout
	default:
		send()
		return 0
	}
}

// goesQuiet waits for a whole hold time with no pod event, no write by the controller and no open repair. It gives how long it was until that began.
func (s *soak) goesQuiet(m *monitor) time.Duration {
	began, since, activity := time.Now(), time.Now(), 0
	s.within(3*patience+2*s.holdTime(), "the cluster to go quiet", func() bool {
		time.Sleep(time.Second)
		events, err := s.pods.Events()
		s.must(err)
		open := slices.ContainsFunc(s.remediations(), func(r v1alpha1.Remediation) bool { return !r.Status.Phase.Finished() })
		if now := len(events) + m.written(); now != activity || open {
			since, activity = time.Now(), now
		}
		return time.Since(since) > s.holdTime()
	})
	return since.Sub(began)
}
