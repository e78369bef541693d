package e2e_test

import (
	"slices"
	"testing"
	"time"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/lab"
)

func TestACriticalRepairGetsPastClumpsThatHaveTakenEverySlotAndMove(t *testing.T) {
	w := newWorld(t, lab.Options{})
	team := func(name string) map[string]string { return map[string]string{"team": name} }
	w.addNode(lab.Node{Name: "clumped", Labels: team("clumps")})
	w.addNode(lab.Node{Name: "full", Labels: team("api")})
	const clumps = 6
	for i := range clumps {
		w.create(spread(deployment(appName(i), 2, fixture.NodeSelector("team", "clumps")), "node"))
	}
	w.create(deployment("api", 4, fixture.CPU("950m"), fixture.NodeSelector("team", "api")))
	for i := range clumps {
		w.ready(appName(i), 2)
	}
	w.ready("api", 4)
	w.addNode(lab.Node{Name: "slow", Labels: team("clumps")})
	w.addNode(lab.Node{Name: "empty", Labels: team("api")})
	w.must(w.SetNeverReady(w.ctx, "slow", true))
	w.startController(modeAnnotated + daemonSets + "limits: {movesPerHour: 5}\n")
	w.until("the clumps to take what they may", func() bool { return len(w.remediations()) >= 4 })
	time.Sleep(quiet)

	w.create(daemonSet("zz-logs", fixture.CPU("500m")))
	w.within(time.Minute, "the DaemonSet's repair", func() bool {
		return slices.ContainsFunc(w.remediations(), func(r v1alpha1.Remediation) bool { return r.Spec.Subject.Name == "zz-logs" })
	})
	w.ends("zz-logs", v1alpha1.PhaseSucceeded)
	w.tells(appName(clumps-1), "RepairHeldBack", "limits.movesPerHour (5) is reached")
	w.expect("repairs", len(w.remediations()), 5)
}
