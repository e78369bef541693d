package cloud_test

import (
	"testing"

	"github.com/elbowroom/elbowroom/internal/cloud"
)

func TestExceeded(t *testing.T) {
	for message, want := range map[string]bool{
		"VcpuLimitExceeded":                       true,
		"more than your current vCPU limit of 32": true,
		"MaxSpotInstanceCountExceeded":            true,
		"exceeding approved cores quota":          true,
		"QUOTA_EXCEEDED":                          true,
		"InsufficientInstanceCapacity":            false,
		"RequestLimitExceeded":                    false,
		"ZonalAllocationFailed":                   false,
		"":                                        false,
	} {
		if got := cloud.QuotaExceeded(message); got != want {
			t.Errorf("%q: got %t", message, got)
		}
	}
}
