package azure

import (
	"strings"
	"testing"

	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/test/standin/azurefake"
)

func TestNewRefuses(t *testing.T) {
	for text, spoil := range map[string]func(*world){
		"needs subscriptionID":          func(w *world) { w.capacity.Azure = nil },
		"2026-08-02-preview":            func(w *world) { w.capacity.Azure.APIVersion = "2026-08-02-preview" },
		"2023-01-01":                    func(w *world) { w.capacity.Azure.APIVersion = "2023-01-01" },
		"https URL":                     func(w *world) { w.capacity.Azure.Endpoint = "http://127.0.0.1" },
		"maxNodesPerPool":               func(w *world) { w.capacity.MaxNodesPerPool = 1001 },
		"AZURE_FEDERATED_TOKEN_FILE":    func(w *world) { w.Setenv("AZURE_FEDERATED_TOKEN_FILE", "") },
		"AZURE_REGIONAL_AUTHORITY_NAME": func(w *world) { w.Setenv("AZURE_REGIONAL_AUTHORITY_NAME", "nowhere") },
	} {
		t.Run(text, func(t *testing.T) {
			w := newWorld(t)
			spoil(w)
			if _, err := New(t.Context(), w.capacity, nil); err == nil || !strings.Contains(err.Error(), text) {
				t.Errorf("got %v", err)
			}
			equal(w, "calls", len(w.azure.Calls()), 0)
		})
	}
}

func TestAPIVersion(t *testing.T) {
	for configured, want := range map[string]string{"": "2025-09-01", "2026-03-01": "2026-03-01"} {
		w := newWorld(t)
		w.capacity.Azure.APIVersion = configured
		w.restart()
		w.must(w.Delete(t.Context(), w.ensure(wanted).Name))
		for _, call := range w.azure.Calls() {
			if call.Actions[0] != azurefake.SignIn {
				equal(w, call.Path+" has the version of AKS", call.APIVersion == want, strings.Contains(call.Path, "ContainerService"))
			}
		}
	}
}

func TestEachCallIsObservedOnce(t *testing.T) {
	w := newWorld(t)
	w.azure.Fail(azurefake.WritePool, azurefake.Throttled(0))
	w.fails(w.ensureError(wanted), cloud.Transient, "Throttled")
	equal(w, "observed", w.observed, []string{
		"managedClusters/read", "skus/read", "skus/read", "agentPools/read", "usages/read", "usages/read", "agentPools/write Transient",
	})
	equal(w, "calls, with one to sign in", len(w.azure.Calls()), len(w.observed)+1)
}

func TestNoObserver(t *testing.T) {
	w := newWorld(t)
	p, err := New(t.Context(), w.capacity, nil)
	w.must(err)
	_, err = p.Groups(t.Context())
	w.must(err)
}
