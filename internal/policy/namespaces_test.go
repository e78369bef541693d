package policy_test

import (
	"encoding/json"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/elbowroom/elbowroom/internal/policy"
)

func TestAGlobThatCanMatchNoNamespaceIsKnown(t *testing.T) {
	for _, glob := range []string{
		"", "Kube-System", "ns/team", "kube-.*", "^kube", "(a|b)", "team-[0-9]+", "a,b", "a b", "team_a", "-a", "a-", "[A-Z]*", "[z-a]", "[a", "{a,b}", strings.Repeat("a", 64),
	} {
		if _, ok := policy.NamespaceRegexp(glob); ok {
			t.Errorf("%q is accepted", glob)
		}
	}
}

func TestAGlobAndItsRegexpAgree(t *testing.T) {
	names := []string{"a", "kube-system", "team-1", "team-x", "team-12", "a-b", strings.Repeat("a", 63)}
	for _, glob := range append([]string{"*", "team-*", "*-system", "team-?", "team-[0-9]", "team-[^0-9]*", "[a-zA-Z]*", "a[^a-z]b"}, names...) {
		expression, ok := policy.NamespaceRegexp(glob)
		if !ok {
			t.Errorf("%q is refused", glob)
			continue
		}
		for _, name := range names {
			if want, _ := path.Match(glob, name); regexp.MustCompile("^"+expression+"$").MatchString(name) != want {
				t.Errorf("%q as %q: %s should match: %t", glob, expression, name, want)
			}
		}
	}
}

func TestTheChartsSchemaHasTheSameForm(t *testing.T) {
	text, err := os.ReadFile("../../charts/elbowroom/values.schema.json")
	if quoted, _ := json.Marshal(policy.NamespaceGlob); err != nil || !strings.Contains(string(text), string(quoted)) {
		t.Errorf("the schema lacks the pattern %s: %v", quoted, err)
	}
}
