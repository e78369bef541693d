package azure

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/test/standin/azurefake"
)

func TestCauses(t *testing.T) {
	for _, test := range []struct {
		status        int
		code, message string
		wait          time.Duration
		cause         cloud.Cause
	}{
		{429, "Throttled", "", 90 * time.Second, cloud.Transient},
		{429, "QuotaExceeded", "Too many requests.", time.Second, cloud.Transient},
		{409, "OperationNotAllowed", "Another operation is in progress.", 30 * time.Second, cloud.Transient},
		{503, "ServiceUnavailable", strings.Repeat("long ", 1000), 0, cloud.Transient},
		{401, "ExpiredAuthenticationToken", "", 0, cloud.Transient},
		{409, "MissingSubscriptionRegistration", "", 0, cloud.Transient},
		{409, "OperationNotAllowed", "It results in exceeding approved LowPriorityCores quota.", 0, cloud.Quota},
		{400, "ErrCode_InsufficientVCPUQuota", "", 0, cloud.Quota},
		{400, "InsufficientSubnetSize", "", 0, cloud.Quota},
		{409, "OverconstrainedZonalAllocationRequest", "", 0, cloud.NoCapacity},
		{400, "BadRequest", "The VM size of X is not allowed in your subscription.", 0, cloud.NoCapacity},
		{403, "RequestDisallowedByPolicy", "", 0, cloud.Permission},
		{403, "Forbidden", "", 0, cloud.Permission},
		{409, "ScopeLocked", "", 0, cloud.Permission},
		{400, "InvalidParameter", "", 0, cloud.Unsupported},
	} {
		t.Run(test.code, func(t *testing.T) {
			w := newWorld(t)
			w.azure.Fail(azurefake.WritePool, azurefake.Fault{Status: test.status, Code: test.code, Message: test.message, RetryAfter: test.wait})
			got := w.fails(w.ensureError(wanted), test.cause, test.code)
			equal(w, "wait", got.RetryAfter, test.wait)
			equal(w, "fits an event", len(got.Message) < 800, true)
			equal(w, "writes, as retries are the caller's", len(w.calls(azurefake.WritePool)), 1)
		})
	}
}

func TestFailuresBeforeAnyPool(t *testing.T) {
	w := newWorld(t)
	w.azure.Deny(azurefake.SignIn)
	w.fails(w.ensureError(wanted), cloud.Permission, "AADSTS700213")
	w.azure.Allow(azurefake.SignIn)

	w.capacity.Azure.Cluster = "misspelt"
	w.restart()
	w.fails(w.ensureError(wanted), cloud.Unsupported, "misspelt")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := w.Groups(ctx)
	w.fails(err, cloud.Transient, "context canceled")
}

func TestQuota(t *testing.T) {
	w := newWorld(t)
	w.setSource(`{"scaleSetPriority":"Spot"}`)
	w.azure.AddSKUs(sku("Constrained", "vCPUsAvailable=2"))
	w.azure.SetQuota(11)
	w.fails(w.ensureError(wanted), cloud.Quota, "lowPriorityCores in eastus has 8 of 11")
	w.fails(w.ensureError(cloud.Pool{Source: "work", InstanceType: "Constrained", Zone: wanted.Zone}), cloud.Quota, "needs 4")
	equal(w, "writes", len(w.calls(azurefake.WritePool)), 0)

	w.azure.SetQuota(12)
	w.ensure(wanted)
	w.must(w.azure.SetCount(wantedName, 1))
	equal(w, "a second launch fails", w.azure.SetCount(wantedName, 2) != nil, true)
	group := w.onlyGroup()
	equal(w, "state with a node", group.State, cloud.Ready)
	w.fails(group.Failure, cloud.Quota, "LowPriorityCores")

	w.azure.SetQuota(16)
	w.must(w.azure.SetCount(wantedName, 2))
	equal(w, "failure", w.onlyGroup().Failure, nil)
}

func TestShortageAtRequest(t *testing.T) {
	w := newWorld(t)
	w.azure.SetShortage(e4, wanted.Zone, azurefake.AtRequest)
	w.fails(w.ensureError(wanted), cloud.NoCapacity, "SkuNotAvailable")
	w.ensure(another)
	equal(w, "pool", w.onlyGroup().Pool, another)
}

func TestShortageLeavesAFailedGroup(t *testing.T) {
	for _, stage := range []azurefake.Stage{azurefake.AtCreation, azurefake.AtLaunch} {
		w := newWorld(t)
		w.azure.SetShortage(e4, wanted.Zone, stage)
		w.ensure(wanted)
		if stage == azurefake.AtLaunch {
			equal(w, "state before the launch", w.onlyGroup().State, cloud.Ready)
			equal(w, "the launch fails", w.azure.SetCount(wantedName, 1) != nil, true)
		}
		group := w.onlyGroup()
		equal(w, "state", group.State, cloud.Failed)
		w.fails(group.Failure, cloud.NoCapacity, "ZonalAllocationFailed")
		equal(w, "asked again", w.ensure(wanted), group)

		w.ensure(another)
		w.must(w.Delete(t.Context(), wantedName))
		equal(w, "what is left", w.onlyGroup().Pool, another)
	}
}
