package lists_test

import (
	"slices"
	"testing"

	"github.com/elbowroom/elbowroom/internal/lists"
)

func even(n int) bool { return n%2 == 0 }

// Callers pass the lists of a snapshot that all controllers share.
func TestResultsShareNothingWithTheArgument(t *testing.T) {
	all := []int{1, 2, 3, 4}
	for name, test := range map[string]struct{ got, want []int }{
		"Filter":              {lists.Filter(all, even), []int{2, 4}},
		"Without":             {lists.Without(all, even), []int{1, 3}},
		"Without, none drops": {lists.Without(all, func(int) bool { return false }), []int{1, 2, 3, 4}},
		"Map":                 {lists.Map(all, func(n int) int { return -n }), []int{-1, -2, -3, -4}},
	} {
		if !slices.Equal(test.got, test.want) {
			t.Errorf("%s: got %v, want %v", name, test.got, test.want)
		}
		if clear(test.got); !slices.Equal(all, []int{1, 2, 3, 4}) {
			t.Fatalf("%s: the argument is now %v", name, all)
		}
	}
}

func TestFindGivesTheFirstMatchAndCountAll(t *testing.T) {
	for _, test := range []struct {
		all          []int
		first, count int
	}{{nil, 0, 0}, {[]int{1, 3}, 0, 0}, {[]int{2}, 2, 1}, {[]int{1, 4, 2}, 4, 2}} {
		if first, count := lists.Find(test.all, even), lists.Count(test.all, even); first != test.first || count != test.count {
			t.Errorf("%+v: got %d and %d", test, first, count)
		}
	}
}

func TestPointersAreToTheElementsThemselves(t *testing.T) {
	all := []int{1, 2}
	if got := lists.Pointers(all); !slices.Equal(got, []*int{&all[0], &all[1]}) {
		t.Errorf("got %v", got)
	}
}
