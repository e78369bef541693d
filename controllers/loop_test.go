package controllers

import (
	"context"
	"strings"
	"testing"

	"github.com/go-logr/logr/funcr"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/elbowroom/elbowroom/internal/state"
	"github.com/elbowroom/elbowroom/test/fixture"
)

func TestAPanicInAStageSparesTheOthersAndItsStackIsLoggedOnce(t *testing.T) {
	var logged string
	ctx := log.IntoContext(t.Context(), funcr.New(func(_, line string) { logged += line }, funcr.Options{}))
	var l Loop
	ran := 0
	for range 2 {
		err := l.runStages(ctx, &state.Pass{},
			stage{"odd", func(context.Context, *state.Pass) error { panic("a bug") }},
			stage{"sound", func(context.Context, *state.Pass) error { ran++; return nil }})
		if err == nil || err.Error() != "odd: panic: a bug" {
			t.Errorf("got %v", err)
		}
	}
	if ran != 2 || strings.Count(logged, `"stack"=`) != 1 {
		t.Errorf("the next stage ran %d times, and the log is %s", ran, logged)
	}
}

func TestAPassThatCannotReadTheClusterIsTriedAgainSoon(t *testing.T) {
	now := clocktesting.NewFakeClock(fixture.Now)
	// It has no View to read.
	l := Loop{cluster: &state.Cluster{Clock: now}}
	if _, due := l.Pass(t.Context()); due.Sub(fixture.Now) != busyInterval {
		t.Errorf("the next pass is due at %s", due)
	}
}
