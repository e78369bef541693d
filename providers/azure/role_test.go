package azure

import (
	"encoding/json"
	"os"
	"slices"
	"testing"

	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/test/standin/azurefake"
)

func roleActions(t *testing.T) []string {
	t.Helper()
	data, err := os.ReadFile("../../docs/azure-role.json")
	if err != nil {
		t.Fatal(err)
	}
	var role struct{ Actions, NotActions, DataActions []string }
	if err := json.Unmarshal(data, &role); err != nil || len(role.NotActions)+len(role.DataActions) > 0 {
		t.Fatalf("the role must have only Actions: %v", err)
	}
	return slices.Sorted(slices.Values(role.Actions))
}

// wholeLife creates and deletes a clone in the user's own subnet.
func (w *world) wholeLife() error {
	w.setSource(`{"vnetSubnetID":"/subnets/nodes"}`)
	group, err := w.Ensure(w.Context(), wanted)
	if err != nil {
		return err
	}
	return w.Delete(w.Context(), group.Name)
}

// checkCalls also holds the calls of every other test to the role.
func TestRoleIsWhatTheCodeUses(t *testing.T) {
	w := newWorld(t)
	w.must(w.wholeLife())
	var used []string
	for _, call := range w.azure.Calls() {
		if call.Actions[0] != azurefake.SignIn {
			used = append(used, call.Actions...)
		}
	}
	slices.Sort(used)
	equal(w, "actions", slices.Compact(used), roleActions(t))
}

func TestMissingActionIsNamed(t *testing.T) {
	for _, action := range roleActions(t) {
		t.Run(action, func(t *testing.T) {
			w := newWorld(t)
			w.azure.Deny(action)
			w.fails(w.wholeLife(), cloud.Permission, "the action "+action+" is missing")
		})
	}
}
