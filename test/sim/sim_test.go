package sim_test

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/test/sim"
)

func number(t *testing.T, variable string, otherwise uint64) uint64 {
	t.Helper()
	value, err := strconv.ParseUint(cmp.Or(os.Getenv(variable), fmt.Sprint(otherwise)), 10, 64)
	if err != nil {
		t.Fatal(variable, err)
	}
	return value
}

// ELBOWROOM_SIM_REPAIRS says how many repairs to play, and ELBOWROOM_SIM_SEED with which episode to begin.
func TestThePromisesHold(t *testing.T) {
	first, wanted := number(t, "ELBOWROOM_SIM_SEED", 1), int(number(t, "ELBOWROOM_SIM_REPAIRS", 1000))
	// Episodes leave little behind, so by default the collector would hardly rest.
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	var mu sync.Mutex
	var repairs, evictions, kills, surges, held, failures int
	phases, actions := map[v1alpha1.Phase]int{}, map[v1alpha1.Action]int{}
	count := func(w *sim.World) {
		mu.Lock()
		defer mu.Unlock()
		repairs, evictions, kills = repairs+w.Repairs, evictions+w.Evictions, kills+w.Kills
		surges, held = surges+w.Surges, held+w.Held
		for _, r := range sim.List[*v1alpha1.Remediation](w) {
			phases[r.Status.Phase]++
			for _, step := range r.Status.Steps {
				actions[step.Action]++
			}
		}
	}
	// In batches, so that the same episodes are played on any number of cores.
	seed, batch := first, uint64(min(wanted, 50))
	for ; repairs < wanted; seed += batch {
		var episodes errgroup.Group
		episodes.SetLimit(runtime.GOMAXPROCS(0))
		for next := seed; next < seed+batch; next++ {
			episodes.Go(func() error {
				w, err := sim.Episode(next)
				if count(w); err != nil {
					return fmt.Errorf("%sseed %d: %w\nto replay it: ELBOWROOM_SIM_SEED=%d ELBOWROOM_SIM_REPAIRS=1 go test ./test/sim -run Promises", w.Trace(), next, err, next)
				}
				return nil
			})
		}
		if err := episodes.Wait(); err != nil {
			t.Error(err)
			if failures++; failures == 3 {
				return
			}
		}
	}
	t.Logf("%d episodes: %d repairs with %d evictions, and %d kills; %d evictions held and %d pods surged; Remediations %v; steps %v", seed-first, repairs, evictions, kills, held, surges, phases, actions)
	if wanted >= 1000 && (evictions < repairs/2 || kills == 0 || surges < 20 || phases[v1alpha1.PhaseFailed] == 0 || phases[v1alpha1.PhaseCancelled] == 0 || actions[v1alpha1.ActionEvictPod] == 0) {
		t.Error("that puts too little to the test")
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	traces := map[string]bool{}
	const seeds = 15
	for seed := range uint64(seeds) {
		first, _ := sim.Episode(seed)
		second, _ := sim.Episode(seed)
		if traces[first.Trace()] = true; first.Trace() != second.Trace() {
			t.Errorf("seed %d went two ways", seed)
		}
	}
	if len(traces) != seeds {
		t.Errorf("%d seeds gave %d episodes", seeds, len(traces))
	}
}
