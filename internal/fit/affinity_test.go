package fit_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/topology"
	"github.com/elbowroom/elbowroom/test/fixture"
)

// db adds a pod of that name on a1.
func db(with ...fixture.Option) func(*fixture.Cluster) {
	return func(c *fixture.Cluster) { c.Pod("db", "a1", with...) }
}

func terminatingDB(with ...fixture.Option) func(*fixture.Cluster) {
	return func(c *fixture.Cluster) { fixture.Terminate(c.Pod("db", "a1", with...)) }
}

// hostTerm is about an app's pods on the same node, but for a change.
func hostTerm(app string, change func(*corev1.PodAffinityTerm)) corev1.PodAffinityTerm {
	term := fixture.Term(app, topology.Node)
	change(&term)
	return term
}

func TestAffinity(t *testing.T) {
	near := func(app string, key topology.Key) fixture.Option { return fixture.Affinity(fixture.Term(app, key)) }
	run(t, twoZones, fit.Affinity, []scenario{
		{name: "the same node", cluster: db(), pod: options{near("db", topology.Node)}, fits: "a1"},
		{name: "the same zone", cluster: db(), pod: options{near("db", topology.Zone)}, fits: "a1 a2"},
		{name: "no such pod", pod: options{near("db", topology.Zone)}},
		{name: "only in another namespace", cluster: db(fixture.In("other")), pod: options{near("db", topology.Zone)}},
		{name: "only a Pending one", cluster: func(c *fixture.Cluster) { c.Pod("db", fixture.Pending) }, pod: options{near("db", topology.Zone)}},
		{name: "a terminating one will do", cluster: terminatingDB(), pod: options{near("db", topology.Node)}, fits: "a1"},
		{name: "the first of a group needs only the label", cluster: zoneless, pod: options{near("web", topology.Zone)}, fits: "a1 a2 b1"},
		{name: "the second joins it", cluster: func(c *fixture.Cluster) { c.Deployment("web").On("b1") }, pod: options{near("web", topology.Zone)}, fits: "b1"},
		{
			name:    "one pod must match all terms",
			cluster: func(c *fixture.Cluster) { db()(c); c.Pod("cache", "a1") },
			pod:     options{near("db", topology.Node), near("cache", topology.Node)},
		},
		{name: "another pod's affinity binds nobody", cluster: db(near("web", topology.Node)), fits: "a1 a2 b1"},
	})
}

func TestAntiAffinity(t *testing.T) {
	away := func(key topology.Key) options { return options{fixture.AntiAffinity(fixture.Term("db", key))} }
	revision := func(value string) fixture.Option { return fixture.Label("revision", value) }
	same := fixture.AntiAffinity(hostTerm("db", func(term *corev1.PodAffinityTerm) { term.MatchLabelKeys = []string{"revision"} }))
	other := fixture.AntiAffinity(hostTerm("db", func(term *corev1.PodAffinityTerm) { term.MismatchLabelKeys = []string{"revision"} }))
	selecting := func(selector *metav1.LabelSelector) options {
		return options{fixture.AntiAffinity(hostTerm("db", func(term *corev1.PodAffinityTerm) { term.LabelSelector = selector }))}
	}
	run(t, twoZones, fit.AntiAffinity, []scenario{
		{name: "by node", cluster: db(), pod: away(topology.Node), fits: "a2 b1"},
		{name: "by zone", cluster: db(), pod: away(topology.Zone), fits: "b1"},
		{name: "a terminating pod counts", cluster: terminatingDB(), pod: away(topology.Node), fits: "a2 b1"},
		{name: "a node with no zone is in none", cluster: func(c *fixture.Cluster) { zoneless(c); c.Pod("db", "x") }, pod: away(topology.Zone), fits: "a1 a2 b1 x"},
		{name: "a preference binds nobody", cluster: func(c *fixture.Cluster) { c.Deployment("web").On("a1") }, pod: options{fixture.PreferApart(topology.Node)}, fits: "a1 a2 b1"},
		{name: "an empty selector matches all", cluster: db(), pod: selecting(&metav1.LabelSelector{}), fits: "a2 b1"},
		{name: "no selector matches none", cluster: db(), pod: selecting(nil), fits: "a1 a2 b1"},
		{name: "matchLabelKeys, equal", cluster: db(revision("1")), pod: options{revision("1"), same}, fits: "a2 b1"},
		{name: "matchLabelKeys, unequal", cluster: db(revision("1")), pod: options{revision("2"), same}, fits: "a1 a2 b1"},
		{name: "matchLabelKeys that the pod lacks", cluster: db(revision("1")), pod: options{same}, fits: "a2 b1"},
		{name: "mismatchLabelKeys, equal", cluster: db(revision("1")), pod: options{revision("1"), other}, fits: "a1 a2 b1"},
		{name: "mismatchLabelKeys, unequal", cluster: db(revision("1")), pod: options{revision("2"), other}, fits: "a2 b1"},
	})
}

func TestRepelled(t *testing.T) {
	repelling := func(key topology.Key) fixture.Option { return fixture.AntiAffinity(fixture.Term("web", key)) }
	anyApp := hostTerm("web", func(term *corev1.PodAffinityTerm) {
		term.LabelSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: fixture.AppLabel, Operator: metav1.LabelSelectorOpExists},
		}}
	})
	sameRevision := fixture.AntiAffinity(hostTerm("web", func(term *corev1.PodAffinityTerm) { term.MatchLabelKeys = []string{"revision"} }))
	relabelled := func(c *fixture.Cluster) {
		c.Pod("db", "a1", sameRevision, fixture.Label("revision", "1")).Labels["revision"] = "2"
	}
	run(t, twoZones, fit.Repelled, []scenario{
		{name: "by node", cluster: db(repelling(topology.Node)), fits: "a2 b1"},
		{name: "by zone", cluster: db(repelling(topology.Zone)), fits: "b1"},
		{name: "by a terminating pod", cluster: terminatingDB(repelling(topology.Node)), fits: "a2 b1"},
		{name: "not from another namespace", cluster: db(repelling(topology.Node), fixture.In("other")), fits: "a1 a2 b1"},
		{name: "by a selector that names no value", cluster: db(fixture.AntiAffinity(anyApp)), fits: "a2 b1"},
		{name: "by the matchLabelKeys that a pod was created with", cluster: relabelled, pod: options{fixture.Label("revision", "1")}, fits: "a2 b1"},
		{name: "not by those it has since been given", cluster: relabelled, pod: options{fixture.Label("revision", "2")}, fits: "a1 a2 b1"},
	})
}

func TestTermNamespaces(t *testing.T) {
	base := func(c *fixture.Cluster) {
		c.Namespace("red", map[string]string{"team": "red"})
		for _, name := range []string{"default", "red", "unread"} {
			c.Nodes(name)
			c.Pod("db", name, fixture.In(name))
		}
	}
	avoiding := func(selector *metav1.LabelSelector, names ...string) options {
		return options{fixture.AntiAffinity(hostTerm("db", func(term *corev1.PodAffinityTerm) {
			term.NamespaceSelector, term.Namespaces = selector, names
		}))}
	}
	red := metav1.SetAsLabelSelector(map[string]string{"team": "red"})
	run(t, base, fit.AntiAffinity, []scenario{
		{name: "its own by default", pod: avoiding(nil), fits: "red unread"},
		{name: "a list replaces its own", pod: avoiding(nil, "red"), fits: "default unread"},
		{name: "so does a selector", pod: avoiding(red), fits: "default unread"},
		{name: "list and selector add up", pod: avoiding(red, "unread"), fits: "default"},
		{name: "an empty selector means all", pod: avoiding(&metav1.LabelSelector{})},
		{
			name: "a namespace that was not read has its name as a label",
			pod:  avoiding(metav1.SetAsLabelSelector(map[string]string{corev1.LabelMetadataName: "unread"})),
			fits: "default red",
		},
	})
}

func TestTheSchedulerHeedsANegativeNamespaceSelectorOnlyOnBoundPods(t *testing.T) {
	elsewhere := func(app string) corev1.PodAffinityTerm {
		return hostTerm(app, func(term *corev1.PodAffinityTerm) {
			term.NamespaceSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
				{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: []string{corev1.NamespaceDefault}},
			}}
		})
	}
	run(t, twoZones, fit.Affinity|fit.AntiAffinity, []scenario{
		{name: "the pod's affinity", cluster: db(), pod: options{fixture.Affinity(elsewhere("db"))}, fits: "a1"},
		{name: "the pod's anti-affinity", cluster: db(), pod: options{fixture.AntiAffinity(elsewhere("db"))}, fits: "a2 b1"},
		{name: "a bound pod's", cluster: db(fixture.AntiAffinity(elsewhere("web"))), fits: "a1 a2 b1"},
	})
}

func TestDependents(t *testing.T) {
	c := fixture.New()
	twoZones(c)
	near := fixture.Affinity(fixture.Term("db", topology.Zone))
	database := c.Pod("db", "a1", near)
	fixture.Terminate(c.Deployment("web", near).On("a1", "a2", "a2", fixture.Pending).Pods[2])
	c.Pod("averse", "b1", fixture.AntiAffinity(fixture.Term("db", topology.Zone)))
	state := fit.New(c.Snapshot())
	equal(t, "dependents", podNames(state.Dependents(state.Snapshot.Pod(snapshot.PodRef(database)))), "web-0 web-1")
}
