package words_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/elbowroom/elbowroom/internal/words"
)

func TestOnlyOneIsSingular(t *testing.T) {
	for n, want := range []string{"0 pods wait", "1 pod waits", "2 pods wait"} {
		if got := words.Count(n, "pod") + " " + words.Verb(n, "waits", "wait"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestListNeverSaysOneMore(t *testing.T) {
	for items, want := range map[string]string{
		"": "", "a": "a", "a b": "a and b", "a b c d e": "a, b, c, d and e", "a b c d e f": "a, b, c, d and 2 more",
	} {
		if got := words.List(strings.Fields(items)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestLinesShortensWithoutChangingItsArgument(t *testing.T) {
	for text, want := range map[string]string{"a b c d e": "a|b|c|d|e", "a b c d e f": "a|b|c|d|and 2 more like these"} {
		lines := strings.Fields(text)
		if got := strings.Join(words.Lines(lines), "|"); got != want || !slices.Equal(lines, strings.Fields(text)) {
			t.Errorf("got %q, want %q; the argument is now %q", got, want, lines)
		}
	}
}
