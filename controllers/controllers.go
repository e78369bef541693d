// Package controllers wires the controllers together. None of them imports another: each is handed here what it needs.
package controllers

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/controllers/admission"
	"github.com/elbowroom/elbowroom/controllers/admission/scope"
	"github.com/elbowroom/elbowroom/controllers/capacity"
	"github.com/elbowroom/elbowroom/controllers/detection"
	"github.com/elbowroom/elbowroom/controllers/evictions"
	"github.com/elbowroom/elbowroom/controllers/podmarks"
	"github.com/elbowroom/elbowroom/controllers/remediation"
	"github.com/elbowroom/elbowroom/internal/events"
	"github.com/elbowroom/elbowroom/internal/state"
)

// Set is the controllers of one replica. In observe mode it has only the Loop.
type Set struct {
	Loop        *Loop
	Remediation *remediation.Controller
	// Pods, Annotations and Evictions are the webhooks.
	Pods        *admission.Handler
	Annotations *admission.Warner
	Evictions   *evictions.Controller
}

// Shared is what the controllers have in common.
type Shared struct {
	Cluster *state.Cluster
	Events  *events.Recorder
	// Namespace is where placeholders run.
	Namespace string
	// Groups is nil where no cloud is configured, and Scope where the webhook is sent every pod.
	Groups *capacity.Keeper
	Scope  *scope.Keeper
}

// New gives the controllers, not yet running.
func New(ctx context.Context, shared Shared) (*Set, error) {
	cluster := shared.Cluster
	findings := &detection.Controller{Cluster: cluster, Events: shared.Events}
	set := &Set{Loop: &Loop{cluster: cluster, readers: []stage{{"reporting", findings.Report}}}}
	if cluster.Policy.Mode == v1alpha1.ModeObserve {
		return set, nil
	}
	adjustments := &admission.AdjustmentCache{Scope: shared.Scope}
	podMarks := &podmarks.Controller{Cluster: cluster, Events: shared.Events}
	added := &capacity.Controller{Cluster: cluster, Events: shared.Events, Groups: shared.Groups}
	set.Evictions = &evictions.Controller{Cluster: cluster, Events: shared.Events}
	set.Pods = &admission.Handler{Cluster: cluster, Adjustments: adjustments}
	set.Annotations = &admission.Warner{Policy: cluster.Policy, Adjustments: adjustments}
	set.Remediation = &remediation.Controller{Cluster: cluster, Events: shared.Events, Namespace: shared.Namespace}
	if shared.Groups != nil {
		set.Remediation.WantGroup = shared.Groups.Want
	}
	set.Loop.readers = slices.Insert(set.Loop.readers, 0, stage{"working out what admission does", adjustments.Update})
	set.Loop.writers = []stage{
		{"tending surges", set.Evictions.Tend},
		{"following drift", set.Evictions.FollowDrift},
		{"sweeping", set.Remediation.Sweep},
		{"renewing holds", podMarks.RenewHolds},
		{"keeping pins", podMarks.KeepPins},
		{"lifting guards", podMarks.LiftGuards},
		{"taking capacity back", added.TakeBack},
		{"noting evictions", findings.NoteEvictions},
		{"opening repairs", findings.Open},
		{"probing Karpenter", podMarks.ProbeKarpenter},
		{"keeping deletion costs", podMarks.KeepCosts},
		{"pruning", set.Remediation.Prune},
	}
	if err := state.IndexRemediations(ctx, cluster.View); err != nil {
		return nil, fmt.Errorf("watching Remediations (is the CRD installed? --local installs it): %w", err)
	}
	return set, errors.Join(admission.Index(ctx, cluster.View), findings.WatchEvictions(ctx))
}
