package diagnose_test

import (
	"testing"
	"time"

	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/test/fixture"
)

func TestOutage(t *testing.T) {
	// A letter is a node in that zone, and a capital one that has failed.
	for _, test := range []struct {
		nodes string
		ago   time.Duration
		want  string
	}{
		{"aabB", time.Minute, ""},
		{"aaB", time.Minute, ""},
		{"aaBB", time.Minute, "all 2 nodes of zone b are not Ready"},
		{"aaBB", 40 * time.Minute, ""},
		{"aAbBcC", time.Minute, "3 of 6 nodes are not Ready"},
		{"aaaaaAbbbbBccccC", time.Minute, ""},
	} {
		c := fixture.New()
		for i, letter := range test.nodes {
			const lower = 'a' - 'A'
			added := c.Node(node{Name: string(rune('a' + i)), Zone: string(letter | lower), NotReady: letter < 'a'})
			added.Status.Conditions[0].LastTransitionTime = fixture.Ago(test.ago)
		}
		if got := diagnose.Outage(c.Snapshot()); got != test.want {
			t.Errorf("%s, %s ago: got %q, want %q", test.nodes, test.ago, got, test.want)
		}
	}
}
