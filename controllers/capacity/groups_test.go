package capacity_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/elbowroom/elbowroom/controllers/capacity"
	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/internal/config"
	"github.com/elbowroom/elbowroom/internal/policy"
)

// scripted is a cloud that answers every write in the same way. The providers have tests of their own, over HTTP.
type scripted struct {
	groups  []cloud.Group
	failure error
	// unlisted is the answer to a request for the groups.
	unlisted error

	mu     sync.Mutex
	writes []string
}

func (*scripted) InstanceTypes(context.Context) ([]cloud.InstanceType, error) { return nil, nil }
func (*scripted) Template(context.Context, string) (cloud.Template, error) {
	return cloud.Template{}, nil
}
func (s *scripted) Groups(context.Context) ([]cloud.Group, error) { return s.groups, s.unlisted }
func (s *scripted) Delete(_ context.Context, name string) error   { return s.write("delete " + name) }
func (s *scripted) Ensure(context.Context, cloud.Pool) (cloud.Group, error) {
	return cloud.Group{}, s.write("create")
}

func (s *scripted) write(what string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writes = append(s.writes, what)
	return s.failure
}

func TestWhatTheKeeperWritesInFiveMinutesOfBeingAsked(t *testing.T) {
	owned := func(name string, state cloud.State) cloud.Group { return cloud.Group{Name: name, State: state} }
	two := []cloud.Group{owned("a", cloud.Ready), owned("b", cloud.Ready)}
	creations := func(count int) []string { return slices.Repeat([]string{"create"}, count) }
	for name, test := range map[string]struct {
		groups  []cloud.Group
		failure error
		retire  bool
		writes  []string
		cause   cloud.Cause
	}{
		// After pauses of 3, 6, 12, 24, 48 and 96 seconds.
		"throttling backs off":              {failure: &cloud.Error{Cause: cloud.Transient}, writes: creations(7)},
		"for as long as the cloud asks":     {failure: &cloud.Error{Cause: cloud.Transient, RetryAfter: 2 * time.Minute}, writes: creations(3)},
		"a quota stops it":                  {failure: &cloud.Error{Cause: cloud.Quota}, writes: creations(1), cause: cloud.Quota},
		"so does the cap":                   {groups: two, cause: cloud.Unsupported},
		"no creation during a deletion":     {groups: []cloud.Group{owned("a", cloud.Deleting)}},
		"no deletion during a creation":     {groups: []cloud.Group{owned("c", cloud.Creating)}, retire: true},
		"a refusal lets the next have a go": {groups: two, failure: &cloud.Error{Cause: cloud.Unsupported}, retire: true, writes: []string{"delete a", "delete b"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			configuration := config.Default()
			configuration.Capacity.SourceGroups, configuration.Capacity.MaxAddedPools = []string{"workers"}, 2
			provider := &scripted{groups: test.groups, failure: test.failure}
			keeper := capacity.New(provider, policy.New(configuration), func() {})
			go func() { _ = keeper.Start(t.Context()) }()
			var cause cloud.Cause
			for range 300 {
				if test.retire {
					keeper.Retire("a")
					keeper.Retire("b")
				} else if _, failure := keeper.Want(cloud.Pool{Source: "workers"}); failure != nil {
					cause = failure.Cause
				}
				time.Sleep(time.Second)
			}
			synctest.Wait()
			if got, want := fmt.Sprint(provider.writes, cause), fmt.Sprint(test.writes, test.cause); got != want {
				t.Errorf("%s: got %s, want %s", name, got, want)
			}
		})
	}
}

func TestWithNoSourceClonesAreStillFoundWhereTheRoleAllows(t *testing.T) {
	for want, provider := range map[int]*scripted{
		1: {groups: []cloud.Group{{Name: "left", State: cloud.Ready}}},
		0: {unlisted: &cloud.Error{Cause: cloud.Permission}},
	} {
		synctest.Test(t, func(t *testing.T) {
			keeper := capacity.New(provider, policy.New(config.Default()), func() {})
			go func() { _ = keeper.Start(t.Context()) }()
			synctest.Wait()
			if view := keeper.View(); len(view.Groups) != want || view.Refusals == nil || view.Templates == nil {
				t.Errorf("got %+v, want a whole view with %d groups", view, want)
			}
		})
	}
}
