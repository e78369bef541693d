package cli

import (
	"os"
	"runtime/debug"
)

// tuneCollector trades some time for memory. What is read stays live to the end,
// and Go's default would let the heap of a large cluster grow to twice that.
func tuneCollector() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(40)
	}
}
