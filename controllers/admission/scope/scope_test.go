package scope

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/config"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/test/fixture"
)

func TestWhoIsListed(t *testing.T) {
	c := fixture.New()
	c.Namespace("default", nil)
	c.Namespace("team", nil).Annotations = map[string]string{v1alpha1.AnnotationSpread: "zone"}
	c.Deployment("plain")
	c.Deployment("adjusted")
	c.Deployment("zoned").Annotate(v1alpha1.AnnotationSpread, "zone")
	c.Deployment("heir", fixture.In("team"))
	c.Deployment("out", fixture.In("team")).Annotate(v1alpha1.AnnotationRepair, "false")
	c.DaemonSet("logs")
	c.DaemonSet("cni").Annotate(v1alpha1.AnnotationRepair, "false")
	for configuration, want := range map[string]string{
		"mode: all":                           "[!team/Deployment/out default/Deployment/adjusted default/Deployment/zoned team]",
		"{mode: all, defaultSpread: zone}":    "[!team/Deployment/out *]",
		"excludedNamespaces: [team]":          "[default/Deployment/adjusted default/Deployment/zoned]",
		"daemonSets: {namespaces: [default]}": "[!default/DaemonSet/cni !team/Deployment/out default/Deployment/adjusted default/Deployment/zoned team]",
	} {
		parsed, err := config.Parse([]byte(configuration))
		if err != nil {
			t.Fatal(err)
		}
		cluster := diagnose.New(c.Snapshot(), policy.New(parsed))
		first := surveyOf(nil, cluster, cluster.Snapshot.Workloads, func(w *snapshot.Workload) bool { return w.Name == "adjusted" })
		s := surveyOf(first, cluster, nil, nil)
		if got := fmt.Sprint(sets.List(s.wide.Insert(slices.Collect(maps.Values(s.workloads))...))); got != want {
			t.Errorf("%s: got %s, want %s", configuration, got, want)
		}
	}
}

func TestALongListIsShortenedAndLosesNothing(t *testing.T) {
	const daemon = "team-0/DaemonSet/logs"
	for _, test := range []struct {
		namespaces, each int
		exact, all       bool
	}{{10, 100, true, false}, {10, 1000, false, false}, {5000, 1, false, true}} {
		list := sets.New(daemon, spared+"team-0/Deployment/app-0")
		for i := range test.namespaces * test.each {
			list.Insert(fmt.Sprintf("team-%d/Deployment/app-%d", i%test.namespaces, i))
		}
		expression := frame{}.expression(list)
		short := listOf(expression)
		if len(expression) > mostBytes+1000 || short.Equal(list) != test.exact || short.Has(everything) != test.all || !short.Has(daemon) {
			t.Errorf("%+v: %d bytes for %d entries", test, len(expression), len(short))
		}
		for entry := range list {
			if entry[:1] != spared && !covers(short, entry) {
				t.Fatalf("%+v: %s is lost", test, entry)
			}
		}
		// What was written lingers, and must not bring another write, also once that has run out.
		k := &Keeper{needed: list, unneededSince: map[string]time.Time{}}
		for _, now := range []time.Time{fixture.Now, fixture.Now.Add(2 * linger)} {
			if (frame{}).expression(k.revise(short, now)) != expression {
				t.Errorf("%+v: the same needs give another expression", test)
			}
		}
	}
}

func TestAnEntryOutlastsItsReasonForAWhile(t *testing.T) {
	k := &Keeper{needed: sets.New("needed"), unneededSince: map[string]time.Time{}}
	listed := sets.New("soon/Deployment/web", spared+"needed/Deployment/web")
	for _, test := range []struct {
		after time.Duration
		want  string
	}{{0, "[needed soon/Deployment/web]"}, {linger - time.Second, "[needed soon/Deployment/web]"}, {linger, "[needed]"}} {
		if listed = k.revise(listed, fixture.Now.Add(test.after)); fmt.Sprint(sets.List(listed)) != test.want {
			t.Errorf("after %s: got %v, want %s", test.after, sets.List(listed), test.want)
		}
	}
}

func TestWhoseEvictionsAreSent(t *testing.T) {
	c := fixture.New()
	c.Namespace("team", nil).Annotations = map[string]string{v1alpha1.AnnotationSurge: "true"}
	c.Deployment("asks", fixture.In("shop")).Annotate(v1alpha1.AnnotationSurge, "true")
	c.Deployment("plain")
	for configuration, want := range map[string]string{
		"mode: all":                               `request.namespace in ["shop","team"]`,
		"excludedNamespaces: [shop, team]":        "request.namespace in []",
		"surge: {workloads: atRisk}":              "true",
		"{paused: true, surge: {workloads: all}}": "false",
	} {
		parsed, err := config.Parse([]byte(configuration))
		if err != nil {
			t.Fatal(err)
		}
		cluster := diagnose.New(c.Snapshot(), policy.New(parsed))
		s := surveyOf(surveyOf(nil, cluster, cluster.Snapshot.Workloads, func(*snapshot.Workload) bool { return false }), cluster, nil, nil)
		if got := (frame{policy: cluster.Policy}).evictions(sets.New(slices.Collect(maps.Values(s.surging))...)); got != want {
			t.Errorf("%s: got %s, want %s", configuration, got, want)
		}
	}
}
