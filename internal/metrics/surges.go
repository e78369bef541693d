package metrics

// Wait is something that happens to a pod whose eviction waits for a replacement.
type Wait string

const (
	// WaitBegan is its stamp.
	WaitBegan Wait = "Began"
	// WaitHeld is each eviction that is answered with a 429.
	WaitHeld Wait = "Held"
	// WaitGaveUp is the end of a wait with the pod still there.
	WaitGaveUp Wait = "GaveUp"
)

var waits = counter("surge_waits_total", "Waits for a replacement that began, evictions that they held, and waits that were given up.", "event")

// increase() misses the first of a series unless that was there at zero.
func init() {
	for _, event := range []Wait{WaitBegan, WaitHeld, WaitGaveUp} {
		waits.WithLabelValues(string(event))
	}
}

// ObserveWait counts one.
func ObserveWait(event Wait) { waits.WithLabelValues(string(event)).Inc() }
