package azure

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/test/standin/azurefake"
)

// wantedName is pinned, since another name would orphan the pools of an earlier release.
const wantedName = "eruibh5cbxr4"

func TestLifeOfAGroup(t *testing.T) {
	w := newWorld(t)
	w.azure.SetCreationTime(time.Hour)
	w.azure.SetDeletionTime(time.Hour)
	equal(w, "groups at first", len(w.groups()), 0)
	want := cloud.Group{Pool: wanted, Name: wantedName, State: cloud.Creating, AutoscalerName: "aks-" + wantedName + "-", Created: w.clock}
	equal(w, "new group", w.ensure(wanted), want)
	equal(w, "asked again", w.ensure(wanted), want)
	w.restart()
	equal(w, "after a restart", w.ensure(wanted), want)
	w.fails(w.Delete(t.Context(), wantedName), cloud.Transient, "OperationNotAllowed")

	w.azure.Finish()
	w.must(w.azure.SetCount(wantedName, 3))
	want.State, want.Size = cloud.Ready, 3
	equal(w, "in use", w.onlyGroup(), want)
	equal(w, "asked once more", w.ensure(wanted), want)
	equal(w, "names the scale set", strings.HasPrefix(w.azure.Pools()[0].ScaleSet, want.AutoscalerName), true)
	w.fails(w.Delete(t.Context(), wantedName), cloud.Transient, "not empty")

	w.must(w.azure.SetCount(wantedName, 0))
	w.must(w.Delete(t.Context(), wantedName))
	w.must(w.Delete(t.Context(), wantedName))
	equal(w, "state", w.ensure(wanted).State, cloud.Deleting)
	w.azure.Finish()
	w.must(w.Delete(t.Context(), wantedName))
	equal(w, "groups at last", len(w.groups()), 0)
	equal(w, "writes", len(w.calls(azurefake.WritePool)), 1)
	equal(w, "deletes, with the refused one", len(w.calls(azurefake.DeletePool)), 2)
}

func TestATurnListsOnce(t *testing.T) {
	w := newWorld(t)
	w.azure.SetCreationTime(time.Hour)
	w.ensure(wanted)
	before := len(w.azure.Calls())
	w.groups()
	w.template()
	w.ensure(wanted)
	equal(w, "calls", len(w.azure.Calls())-before, 1)
}

func TestGroupsAreReadFromEveryPage(t *testing.T) {
	w := newWorld(t)
	for _, size := range []string{d4, e4, f4} {
		for _, zone := range allZones[:2] {
			w.ensure(cloud.Pool{Source: "work", InstanceType: size, Zone: zone})
		}
	}
	equal(w, "groups", len(w.groups()), 6)
}

func TestLostAnswerMakesNoSecondGroup(t *testing.T) {
	w := newWorld(t)
	w.azure.Fail(azurefake.WritePool, azurefake.Fault{Status: http.StatusGatewayTimeout, Code: "GatewayTimeout", CarriedOut: true})
	w.fails(w.ensureError(wanted), cloud.Transient, "GatewayTimeout")
	equal(w, "state", w.ensure(wanted).State, cloud.Ready)
	equal(w, "writes", len(w.calls(azurefake.WritePool)), 1)
}

func TestFormerLeaderGotThereFirst(t *testing.T) {
	w := newWorld(t)
	w.groups()
	successor := w.Provider
	w.restart()
	w.ensure(wanted)
	w.must(w.azure.SetCount(wantedName, 2))
	w.Provider = successor
	equal(w, "size", w.ensure(wanted).Size, 2)
	equal(w, "the second write", w.calls(azurefake.WritePool)[1].Status, http.StatusPreconditionFailed)
}

func TestPoolsOfOthersAreLeftAlone(t *testing.T) {
	tags := func(owner string) map[string]string { return map[string]string{ownerTag: owner, sourceTag: "work"} }
	for name, pool := range map[string]azurefake.Source{
		"the same name":     {Name: wantedName, Tags: map[string]string{sourceTag: "work"}},
		"another cluster's": {Name: wantedName, Tags: tags("lab/other")},
		"copied tags":       {Name: "mine", Tags: tags("lab/lab")},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			// It appears after the list was read, so only the precondition protects it.
			w.groups()
			pool.Size, pool.Zones = e4, []string{wanted.Zone}
			w.must(w.azure.AddPool(pool))
			before := w.azure.Pools()
			if pool.Name == wantedName {
				w.fails(w.ensureError(wanted), cloud.Unsupported, "not Elbowroom's")
				w.fails(w.ensureError(wanted), cloud.Unsupported, "not Elbowroom's")
			}
			w.fails(w.Delete(t.Context(), pool.Name), cloud.Unsupported, "not Elbowroom's")
			equal(w, "groups", len(w.groups()), 0)
			equal(w, "pools", w.azure.Pools(), before)
		})
	}
}

func TestDeleteChecksOnceMore(t *testing.T) {
	for name, test := range map[string]struct {
		meddle func(w *world)
		cause  cloud.Cause
		text   string
	}{
		"a node is asked for": {func(w *world) {
			w.must(w.azure.SetCount(wantedName, 1))
			w.must(w.azure.SetMachines(wantedName, 0))
		}, cloud.Transient, "not empty"},
		"the count lags": {func(w *world) { w.must(w.azure.SetMachines(wantedName, 1)) }, cloud.Transient, "not empty"},
		"an edit comes between": {func(w *world) {
			w.azure.Before(azurefake.DeletePool, func() { _ = w.azure.Touch(wantedName) })
		}, cloud.Transient, "PreconditionFailed"},
		"someone set a minimum": {func(w *world) {
			w.must(w.azure.AddPool(azurefake.Source{
				Name: wantedName, Size: e4, Zones: []string{wanted.Zone}, Tags: w.azure.Pools()[0].Tags, Properties: `{"minCount":1}`,
			}))
		}, cloud.Unsupported, "minimum"},
		"the machines cannot be read": {func(w *world) { w.azure.Fail(azurefake.ReadMachines, azurefake.Throttled(0)) }, cloud.Transient, "Throttled"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.ensure(wanted)
			equal(w, "size", w.onlyGroup().Size, 0)
			test.meddle(w)
			w.fails(w.Delete(t.Context(), wantedName), test.cause, test.text)
			equal(w, "state", w.onlyGroup().State, cloud.Ready)
		})
	}
}

func TestOneOperationAtATime(t *testing.T) {
	w := newWorld(t)
	w.azure.SetBusy(true)
	w.fails(w.ensureError(wanted), cloud.Transient, "OperationNotAllowed")
	w.azure.SetBusy(false)
	w.azure.SetCreationTime(time.Hour)
	w.ensure(wanted)
	w.fails(w.ensureError(another), cloud.Transient, "still creating")
	w.azure.Finish()
	w.groups()
	w.ensure(another)
}

func TestPoolsThatAreNotOnOffer(t *testing.T) {
	w := newWorld(t)
	closed := sku("Closed")
	closed.RestrictedZones = allZones[:2]
	w.azure.AddSKUs(closed, sku("NoSpot", "LowPriorityCapable=False"))
	equal(w, "types", w.template().InstanceTypes, []string{d4, e4, f4})
	for _, size := range []string{"Closed", "NoSpot", "Unknown"} {
		w.fails(w.ensureError(cloud.Pool{Source: "work", InstanceType: size, Zone: azurefake.Zone1}), cloud.NoCapacity, size)
	}
	for _, zone := range []string{azurefake.Zone3, "1", "0", ""} {
		w.fails(w.ensureError(cloud.Pool{Source: "work", InstanceType: e4, Zone: zone}), cloud.Unsupported, "not a zone")
	}
	equal(w, "writes", len(w.calls(azurefake.WritePool)), 0)
}
