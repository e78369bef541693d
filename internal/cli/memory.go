package cli

import (
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// freeMemory may be used before the collector runs. Below it, collecting would cost more time than all the work.
	freeMemory = 200 << 20
	// headroom is the percentage by which a larger heap may outgrow what is live. Go's default would let it double.
	headroom = 40
)

// tuneCollector suits the collector to a program that keeps what it reads, and ends soon.
func tuneCollector() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetGCPercent(-1)
		debug.SetMemoryLimit(freeMemory)
		watchHeap([]metrics.Sample{{Name: "/gc/heap/live:bytes"}})
	}
}

// watchHeap runs again after each collection, until the heap has outgrown freeMemory.
func watchHeap(live []metrics.Sample) {
	if metrics.Read(live); live[0].Value.Uint64() < freeMemory/2 {
		runtime.AddCleanup(new(*int), watchHeap, live)
		return
	}
	debug.SetGCPercent(headroom)
	debug.SetMemoryLimit(math.MaxInt64)
}
