package cli

import (
	"encoding/json"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/collect"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/test/fixture"
)

func TestDiagnoseScope(t *testing.T) {
	tests := []struct {
		args string
		code int
		want []string
	}{
		{"", 1, []string{"ReplicasClumped", "in namespace shop", "4 workloads in other namespaces were left out"}},
		{"-n data", 0, []string{"No findings in namespace data.", "!left out"}},
		{"-n empty", 0, []string{"No findings in namespace empty."}},
		{"-n data -A", 1, []string{"across all namespaces", "!left out"}},
		{"-n shpo", 2, []string{"namespace shpo was not found", "!No findings"}},
		{"deploy/cart", 0, []string{"No findings for Deployment/cart in shop.", "!left out"}},
		{"deploy/wbe", 2, []string{"Deployment/wbe was not found in namespace shop"}},
		{"sts/web", 2, []string{"StatefulSet/web was not found"}},
		{"deployment.example.com/web", 2, []string{"no pod in namespace shop belongs to"}},
		{"sts/db", 2, []string{"try -n data"}},
		{"web", 2, []string{"not one KIND/NAME", "diagnose --help"}},
		{"deploy/web deploy/cart", 2, []string{"not one KIND/NAME"}},
		{"-o wide", 2, []string{"text, json and yaml"}},
		{"-f -", 2, []string{"standard input", "!No findings"}},
		{"--config nowhere.yaml", 2, []string{"nowhere.yaml"}},
	}
	for _, test := range tests {
		newHarness(t).run(strings.Fields("diagnose "+test.args)...).want(test.code, test.want...)
	}
}

func TestSubjectSpellings(t *testing.T) {
	for want, spellings := range map[string][]string{
		"Deployment/web": {
			"deploy/web", "Deployments/web", "deployment.apps/web", "deployments.v1.apps/web", "deployment web",
			"pod/web-0", "po web-1", "rs/web-rev1", "replicasets.apps/web-rev1",
		},
		"StatefulSet/db":  {"sts/db", "statefulsets/db"},
		"DaemonSet/agent": {"ds/agent"},
		"Job/migrate":     {"job/migrate", "jobs.batch/migrate"},
		"Rollout/canary":  {"ROLLOUT/canary", "rollouts.argoproj.io/canary", "pod/canary-0"},
	} {
		for _, spelling := range spellings {
			if r := newHarness(t).run(strings.Fields("diagnose -A " + spelling)...); !strings.Contains(r.stdout, " for "+want+" in ") {
				t.Errorf("%s does not lead to %s: %s%s", spelling, want, r.stdout, r.stderr)
			}
		}
	}
}

func TestAnEvictedPodLeadsToItsOwner(t *testing.T) {
	h := newHarness(t)
	evicted := h.inventory.Pods[0].DeepCopy()
	evicted.Name, evicted.Status.Phase = "evicted", corev1.PodFailed
	h.inventory.Pods = append(h.inventory.Pods, evicted)
	h.run("diagnose", "pod/evicted").want(1, "for Deployment/web in shop")
}

func TestFilesNeedNoKubeconfig(t *testing.T) {
	h := newHarness(t)
	t.Setenv("KUBECONFIG", h.file("kubeconfig", "{broken"))
	h.stdin = h.saved()
	h.run("diagnose").want(2, "kubeconfig")
	h.run("diagnose", "-f", "-").want(1, "ReplicasClumped", "across all namespaces")
	h.run("diagnose", "-f", h.file("saved.json", h.stdin), "-n", "data").want(0, "No findings in namespace data.")
	h.run("exposure", "-f", "-").want(0, "StatefulSet/db in data")
	h.run("snapshot", "-f", "-").want(0, "formatVersion: 1")
}

func TestDiagnoseDocuments(t *testing.T) {
	h := newHarness(t)
	if r := h.run("diagnose", "-n", "data", "-o", "json"); r.stdout != "{\n  \"findings\": []\n}\n" {
		t.Errorf("a clean result is %q", r.stdout)
	}
	h.stdin = h.saved()
	live := h.run("diagnose", "-A", "-o", "json", "--context", "lab").want(1, `"reason": "ReplicasClumped"`, `"action": "MovePod"`)
	if saved := h.run("diagnose", "-f", "-", "-o", "json"); saved.stdout != live.stdout {
		t.Errorf("the cluster gives %s and its snapshot %s", live.stdout, saved.stdout)
	}
	fromJSON, _ := yaml.YAMLToJSON([]byte(live.stdout))
	fromYAML, _ := yaml.YAMLToJSON([]byte(h.run("diagnose", "-A", "-o", "yaml").stdout))
	if string(fromJSON) != string(fromYAML) {
		t.Errorf("JSON holds %s and YAML %s", fromJSON, fromYAML)
	}
}

func TestPatchCommandsNameTheClusterAndNoSecret(t *testing.T) {
	h := newHarness(t)
	h.run("diagnose", "--context", "lab", "--token", "s3cret").want(1, "kubectl patch deployment/web --context lab -n shop", "!s3cret")
	h.run("diagnose", "--context", "lab", "-o", "json").want(1, `"command": "kubectl patch deployment/web -n shop`)
}

func TestConfigDecidesWhatIsAutomatic(t *testing.T) {
	h := newHarness(t)
	h.run("diagnose").want(1, "would not take these steps")
	h.run("diagnose", "--config", h.file("config.yaml", "mode: all")).want(1, "would take these steps")
}

func TestGaps(t *testing.T) {
	tests := []struct {
		gap       snapshot.Gap
		namespace string
		code      int
		want      string
	}{
		{snapshot.Gap{Resource: "nodes"}, "data", 2, "Could not read nodes (forbidden)"},
		{snapshot.Gap{Resource: "pods", Namespace: "data"}, "data", 2, "pods outside namespace data"},
		{snapshot.Gap{Resource: "nodepools"}, "data", 2, "Karpenter could launch"},
		{snapshot.Gap{Resource: "nodepools"}, "shop", 1, "Karpenter could launch"},
		{snapshot.Gap{Resource: "events"}, "data", 0, "Could not read events"},
	}
	for _, test := range tests {
		h := newHarness(t)
		test.gap.Cause = "forbidden"
		h.inventory.Gaps = []snapshot.Gap{test.gap}
		if r := h.run("diagnose", "-n", test.namespace).want(test.code, test.want); strings.Contains(r.stdout, "No findings") != (test.code == 0) {
			t.Errorf("%v gives %s", test.gap, r.stdout)
		}
		r := h.run("diagnose", "-n", test.namespace, "-o", "json").want(test.code)
		var document struct{ Gaps []snapshot.Gap }
		if err := json.Unmarshal([]byte(r.stdout), &document); err != nil || len(document.Gaps) != 1 || !strings.Contains(r.stderr, test.want) {
			t.Errorf("%v gives %s and %q", test.gap, r.stdout, r.stderr)
		}
	}
}

func TestExposure(t *testing.T) {
	h := newHarness(t)
	h.run("exposure").want(0, "Per node: losing a leaves none", "1 with several replicas: shop/web", "1 with a single replica: shop/cart", "!data")
	h.run("exposure", "deploy/web", "-o", "json").want(0, `"outages"`, "!cart", "!null")
	h.run("exposure", "-n", "empty", "-o", "json").want(0, `"workloads": []`)
	h.run("exposure", "-A", "ds/agent").want(2, "no replicas that stand in for each other")
	h.inventory.Gaps = []snapshot.Gap{{Resource: "nodepools"}, {Resource: "pods", Namespace: "shop"}}
	h.run("exposure").want(0, "!Could not read")
	h.run("exposure", "-A").want(2, "Could not read pods", "!NodePools")
	h.inventory.Nodes, h.inventory.Gaps = nil, []snapshot.Gap{{Resource: "nodes"}}
	h.run("exposure").want(2, "Per zone: unknown for 2 replicas (nodes not read)", "!no replica is on spot")
}

func TestDiagnoseANodeOrAPool(t *testing.T) {
	c := fixture.New()
	c.Node(fixture.Node{Name: "a", Labels: map[string]string{karpv1.NodePoolLabelKey: "default"}})
	c.Nodes("b")
	c.Deployment("alone").On("a")
	c.Deployment("asks", fixture.Annotation(v1alpha1.AnnotationSurge, "true")).On("a")
	c.Deployment("apart").On("a", "b")
	c.Deployment("strict", fixture.In("other")).On("a")
	c.Deployment("tied", fixture.NodeSelector(corev1.LabelHostname, "b")).On("b")
	c.Budget("strict", 1)
	h := newHarness(t)
	h.inventory = &collect.Inventory{Objects: c.Objects()}
	saved := h.file("saved.json", h.saved())
	for _, subject := range []string{"node/a", "nodepools.karpenter.sh/default"} {
		h.run("diagnose", "-f", saved, "-n", "default", subject).want(1, "Deployment/strict in other", "a is to be drained, and PodDisruptionBudget strict",
			"started again\n  - Deployment/alone in default: 1 pod on a", "controller runs\n  - Deployment/asks", "!Deployment/apart", "!Deployment/tied")
	}
	h.run("diagnose", "-f", saved, "node/a", "--config", h.file("config.yaml", "surge: {workloads: atRisk}")).want(0, "No workload would lose its last Ready replica")
	h.run("diagnose", "-f", saved, "node/c").want(2, "node c was not found")
	h.run("diagnose", "-f", saved, "nodepool/spot").want(2, "no NodePool or node group is named spot")

	h.stdin = "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: new}, spec: {maxUnavailable: 0, selector: {matchLabels: {app: apart}}}}"
	h.run("diagnose", "-f", saved, "--with", "-").want(0, "Deployment/apart", "PodDisruptionBudget new never allows an eviction", "!Deployment/strict")

	// With no sign of a pool that was not read, it is known that no node can come.
	delete(h.inventory.Nodes[0].Labels, karpv1.NodePoolLabelKey)
	h.run("diagnose", "-f", h.file("fixed.json", h.saved()), "no/b", "-o", "json").want(1, `"drain"`, "has no other place", "no place for a replacement")
}
