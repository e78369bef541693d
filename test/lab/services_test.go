package lab

import "testing"

func TestRouteTakesOnlyAPortOfLoopback(t *testing.T) {
	// The cluster is not running: a refusal has to come before any request.
	for _, address := range []string{":443", "webhook.invalid:443", loopback} {
		wantError(t, new(Cluster).Route(t.Context(), "default", "webhook", 443, address), "is not a port of "+loopback)
	}
}
