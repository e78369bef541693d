package aws

import (
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/elbowroom/elbowroom/internal/cloud"
	"github.com/elbowroom/elbowroom/test/standin/awsfake"
)

// implied are the actions that the code never calls, but that AWS checks its caller for on creation.
var implied = []string{"ec2:CreateTags", "ec2:RunInstances", "eks:TagResource", "iam:GetRole", "iam:ListAttachedRolePolicies", "iam:PassRole"}

type statement struct {
	Sid, Effect      string
	Action, Resource []string
	Condition        map[string]map[string]json.RawMessage
}

func readPolicy(t *testing.T) []statement {
	file, err := os.Open("../../docs/aws-policy.json")
	must(t, err)
	defer func() { _ = file.Close() }()
	var policy struct {
		Version   string
		Statement []statement
	}
	decoder := json.NewDecoder(file)
	// NotAction or NotResource would grant what these tests do not see.
	decoder.DisallowUnknownFields()
	must(t, decoder.Decode(&policy))
	return policy.Statement
}

func set(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

// lifeOfAGroup gives the actions that it took, up to the first failure.
func lifeOfAGroup(t *testing.T, source awsfake.Source, denied ...string) ([]string, error) {
	w := newWorld(t, source)
	for _, action := range denied {
		w.Deny(action)
	}
	group, err := w.provider.Ensure(t.Context(), wanted)
	if err == nil {
		_, err = w.provider.Groups(t.Context())
	}
	if err == nil {
		err = w.provider.Delete(t.Context(), group.Name)
	}
	var sent, observed []string
	for _, call := range w.Calls() {
		sent = append(sent, call.Action)
	}
	for _, o := range w.observed {
		observed = append(observed, o.operation)
	}
	equal(t, "calls observed", observed, sent)
	return set(sent), err
}

// actionsInCode finds calls on paths that no test takes.
func actionsInCode(t *testing.T) (actions []string) {
	files, err := filepath.Glob("*.go")
	must(t, err)
	call := regexp.MustCompile(`\.(ec2|eks|autoscaling)\.([A-Z]\w+)\(|\b(ec2|eks|autoscaling)\.New(\w+)(?:Paginator|Waiter)\(`)
	for _, name := range slices.DeleteFunc(files, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
		code, err := os.ReadFile(name)
		must(t, err)
		for _, match := range call.FindAllStringSubmatch(string(code), -1) {
			actions = append(actions, match[1]+match[3]+":"+match[2]+match[4])
		}
	}
	return set(actions)
}

func TestThePolicyGrantsWhatIsCalledAndNoMore(t *testing.T) {
	var granted, optional []string
	for _, s := range readPolicy(t) {
		equal(t, s.Sid, s.Effect, "Allow")
		if strings.HasPrefix(s.Sid, "SelfManaged") || strings.HasPrefix(s.Sid, "LaunchTemplate") {
			optional = append(optional, s.Action...)
		} else {
			granted = append(granted, s.Action...)
		}
	}
	// The install page has the optional statements left out for such a source.
	unneeded := slices.DeleteFunc(slices.Clone(optional), func(action string) bool { return slices.Contains(granted, action) })
	first, err := lifeOfAGroup(t, managed(), unneeded...)
	second, secondErr := lifeOfAGroup(t, selfManaged())
	must(t, errors.Join(err, secondErr))
	equal(t, "granted, against the calls made", set(granted, optional), set(first, second, implied))
	equal(t, "granted, against the calls in the code", set(granted, optional), set(actionsInCode(t), implied))
}

func TestThePolicyConfinesEveryWrite(t *testing.T) {
	for _, s := range readPolicy(t) {
		for _, action := range s.Action {
			_, verb, _ := strings.Cut(action, ":")
			key := "aws:RequestTag/" + ownerTag
			switch {
			case regexp.MustCompile("^(Describe|List|Get)").MatchString(verb):
				continue
			case action == "iam:PassRole":
				equal(t, s.Sid, s.Resource, []string{"${NODE_ROLE_ARN}"})
				continue
			case strings.HasPrefix(action, "ec2:"):
				conditions := slices.Collect(maps.Values(s.Condition))
				equal(t, s.Sid+" is confined", slices.ContainsFunc(conditions, func(c map[string]json.RawMessage) bool {
					return c["ec2:LaunchTemplate"] != nil || c["ec2:CreateAction"] != nil
				}), true)
				continue
			case strings.HasPrefix(verb, "Delete"):
				key = "aws:ResourceTag/" + ownerTag
			}
			equal(t, s.Sid+" "+key, string(s.Condition["StringEquals"][key]), `"${CLUSTER}"`)
			for _, resource := range s.Resource {
				if !strings.Contains(resource, namePrefix+"*") && !strings.HasSuffix(resource, ":cluster/${CLUSTER}") {
					t.Errorf("%s allows %s on %s", s.Sid, action, resource)
				}
			}
		}
	}
}

func TestEveryMissingActionIsNamed(t *testing.T) {
	for _, source := range []awsfake.Source{managed(), selfManaged()} {
		actions, err := lifeOfAGroup(t, source)
		must(t, err)
		for _, action := range actions {
			_, err := lifeOfAGroup(t, source, action)
			if failure := fails(t, err, cloud.Permission, "lacks "+action); len(failure.Message) > 400 {
				t.Errorf("too long for an event: %s", failure.Message)
			}
		}
	}
}
