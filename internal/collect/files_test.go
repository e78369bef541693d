package collect

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"
)

const (
	nodeAndPod = "Node/a Pod/default/p"

	bareNodeJSON = `{"metadata": {"name": "a"}}`
	barePodJSON  = `{"metadata": {"name": "p"}, "spec": {"containers": [{"name": "c"}]}}`
	bareNodeYAML = "metadata:\n  name: a\n"
	barePodYAML  = "metadata:\n  name: p\nspec:\n  containers:\n  - name: c\n"

	logStart = "==== START logs for container c of pod default/p ====\n"
	logEnd   = "==== END logs for container c of pod default/p ====\n"
	// logs look like input, and lack their last line end.
	logs = logStart + `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "logged"}}` + "\n---\n\x00 {" + logEnd
)

func utf16(order unicode.Endianness, mark unicode.BOMPolicy, text string) string {
	encoded, _ := unicode.UTF16(order, mark).NewEncoder().String(text)
	return encoded
}

func crlf(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }

// forms all hold the same node and pod.
func forms() map[string]string {
	documents, list := nodeYAML+"---\n"+podYAML, kubectlList("List", nodeYAML, podYAML)
	jsonList := `{"apiVersion": "v1", "items": [` + nodeJSON + ",\n" + podJSON + `], "kind": "List"}`
	jsonNodes := `{"kind": "NodeList", "apiVersion": "v1", "items": [` + bareNodeJSON + "]}\n"
	jsonPods := `{"items": [` + barePodJSON + `], "kind": "PodList", "apiVersion": "v1"}` + "\n"
	yamlNodes, yamlPods := kubectlList("NodeList", bareNodeYAML), kubectlList("PodList", barePodYAML)
	return map[string]string{
		"documents":                    documents,
		"empty documents and comments": "%YAML 1.1\n# top\n---\n---\n# Source: x\n" + nodeYAML + "...\n--- # next\nnull\n---\n" + podYAML + "---\n",
		"documents without ---":        nodeYAML + podYAML,
		"list":                         list,
		"lists without ---":            kubectlList("List", nodeYAML) + kubectlList("List", podYAML),
		"list with indented items":     "kind: List\napiVersion: v1\nitems: # all\n\n  - " + nodeJSON + "\n# pods\n  -\n    " + podJSON + "\n",
		"list in flow style":           "{apiVersion: v1, kind: List, items: [" + nodeJSON + ", " + podJSON + "]}",
		"list in a list":               kubectlList("List", yamlNodes, yamlPods),
		"empty lists":                  "apiVersion: v1\nitems: []\nkind: List\n---\napiVersion: v1\nitems:\nkind: PodList\n---\n" + documents,
		"indented throughout":          "  " + strings.ReplaceAll(list, "\n", "\n  "),
		"sequence":                     asItems(nodeYAML, podYAML),
		"typed lists":                  yamlNodes + "---\n" + yamlPods,
		"anchor of an earlier item":    kubectlList("List", nodeYAML+"x: &c [{name: c}]\n", nodeYAML+"y: &s {containers: *c}\n", "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec: *s\n"),
		"items after an alias":         kubectlList("List", nodeYAML+"x: &c 1\n", nodeYAML+"y: *c\n", nodeYAML, podYAML),
		"text that looks like a list":  kubectlList("List", nodeYAML+"note: |\n  ---\n  items:\n  - kind: Pod\n", podYAML),
		"CR line ends after a comment": strings.ReplaceAll("# saved\n"+kubectlList("List", nodeYAML, podYAML), "\n", "\r"),
		"JSON list":                    jsonList,
		"JSON values":                  nodeJSON + podJSON,
		"JSON array":                   "[\n" + nodeJSON + "," + podJSON + "]",
		"JSON array of lists":          "[" + jsonNodes + "," + jsonPods + "]",
		"JSON typed lists":             jsonNodes + jsonPods,
		"JSON between comments":        "# saved\n" + nodeJSON + "\n" + podJSON + "\n# end\n",
		"JSON, then YAML":              nodeJSON + "\n---\n" + podYAML,
		"JSON dump":                    jsonPods + logs + logs + jsonNodes + logs,
		"YAML dump":                    yamlPods + logs + "---\n" + yamlNodes + logs,
		"dump with a long log line":    jsonPods + logStart + strings.Repeat("x", 64<<10-20) + logEnd + jsonNodes,
		"dump with CRLF":               crlf(jsonPods + logs + jsonNodes),
		"CRLF":                         crlf(list),
		"byte-order marks":             "\ufeff" + nodeYAML + "\ufeff---\n" + podYAML,
		"JSON with a byte-order mark":  "\ufeff" + jsonList,
		"UTF-16 LE":                    utf16(unicode.LittleEndian, unicode.UseBOM, crlf(list)),
		"UTF-16 BE":                    utf16(unicode.BigEndian, unicode.UseBOM, jsonList),
		"an object twice":              documents + "---\n" + list,
		"unknown fields":               nodeYAML + "later: {a: [1, .inf, ~]}\n---\n" + podYAML + "  hovering: yes\n",
		"unknown kinds":                documents + "---\napiVersion: example.com/v1\nitems:\n- 1\n- a: b\nkind: Basket\n---\napiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n",
		"our kinds in other groups":    documents + "---\napiVersion: longhorn.io/v1beta2\nkind: Node\nmetadata: {name: b}\nspec: 1\n---\napiVersion: longhorn.io/v1beta2\nkind: Snapshot\n",
	}
}

func TestFromFilesReadsEveryForm(t *testing.T) {
	want := mustRead(t, nodeYAML+"---\n"+podYAML)
	wantEqual(t, "the contents", contents(want), nodeAndPod)
	for name, text := range forms() {
		t.Run(name, func(t *testing.T) {
			wantSameInventory(t, mustRead(t, text), want)
			trickled, err := FromFiles([]string{"-"}, iotest.OneByteReader(strings.NewReader(text)))
			if err != nil {
				t.Fatalf("byte by byte: %v", err)
			}
			wantSameInventory(t, trickled, want)
		})
	}
}

func aliasBomb() string {
	bomb := nodeYAML + "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	return bomb
}

func TestFromFilesNamesTheFault(t *testing.T) {
	tests := []struct{ name, text, want string }{
		{"empty", "", "standard input: it is empty"},
		{"only comments", "\ufeff# nothing\n---\n\n", "it is empty"},
		{"no nodes", podYAML, "standard input: no Node among the objects"},
		{"empty list", "apiVersion: v1\nitems: []\nkind: List\n", "no Node among the objects"},
		{"a table", "NAME STATUS\nworker-1 Ready\n", "line 1: this is not a Kubernetes object"},
		{"other JSON", `{"name": "x"}`, "line 1: this is not a Kubernetes object"},
		{"a stray document", nodeYAML + "---\nreplicas: 3\n", "line 6: the object has no kind"},
		{"pasted from a chat", "```yaml\n" + nodeYAML + "```\n", "remove the Markdown fence"},
		{"UTF-16 without a mark", "k\x00i\x00n\x00d\x00", "save it with a byte-order mark"},
		{"items that are no sequence", "apiVersion: v1\nitems:\n  a: b\nkind: List\n", `"items" must be a sequence`},
		{"an alias to nothing", kubectlList("List", nodeYAML, podYAML+"x: *y\n"), "line 7: invalid YAML: unknown anchor"},
		{"gzip", "\x1f\x8b\x08\x00\x00", "line 1: this is binary data"},
		{"list without its end", "apiVersion: v1\nitems:\n" + asItems(nodeYAML), `line 6: the input ends too early: it was cut off (no "kind: List"`},
		{"list cut in its kind", "apiVersion: v1\nitems:\n" + asItems(nodeYAML) + "kind: Li", `kind "Li" is not a list`},
		{"cut list, then a whole one", "apiVersion: v1\nitems:\n" + asItems(podYAML) + kubectlList("List", nodeYAML), "line 10: the input ends too early"},
		{"JSON cut off", "{\"items\": [\n" + nodeJSON + ",\n{", "line 3: the input ends too early: it was cut off after 78 bytes"},
		{"dump cut in a log", nodeJSON + "\n" + logStart + "starting\n", "cut off within a container's log"},
		{"one page", `{"apiVersion": "v1", "kind": "NodeList", "metadata": {"continue": "x"}, "items": [` + bareNodeJSON + "]}", "only one page"},
		{"no kind", nodeYAML + "---\napiVersion: v1\n", "line 6: the object has no kind"},
		{"item without a kind", kubectlList("List", nodeYAML, bareNodeYAML), "line 7, item 2: the object has no kind"},
		{"item that is text", `{"apiVersion": "v1", "kind": "List", "items": ["a"]}`, "line 1, item 1: this is not a Kubernetes object"},
		{"no apiVersion", "kind: Node\n" + bareNodeYAML, "line 1: Node a has no valid apiVersion"},
		{"no name", nodeYAML + "---\napiVersion: v1\nkind: Pod\n", "line 6: the Pod has no metadata.name"},
		{"cut in a kind", nodeYAML + "---\napiVersion: apps/v1\nkind: Deplo", "line 6: the Deplo has no metadata.name"},
		{"no containers", nodeYAML + "---\napiVersion: v1\nkind: Pod\n" + bareNodeYAML, "line 6: Pod a: it has no containers"},
		{"no status", strings.Replace(podYAML, "  name: p\n", "  name: p\n  uid: u\n  resourceVersion: \"1\"\n", 1), "Pod p: it comes from a cluster but has no status.phase"},
		{"two kinds", nodeYAML + "kind: Pod\n", `line 5: a second "kind" in one document`},
		{"JSON after a document start", "---\n" + nodeJSON + "\n" + podJSON, "invalid YAML"},
		{"bad YAML in an item", kubectlList("List", nodeYAML, podYAML+"a: b: c\n"), "line 14: invalid YAML: mapping values are not allowed"},
		{"bad YAML after logs", kubectlList("NodeList", bareNodeYAML) + logs + "---\na: b\nc: d: e\n", "line 14: invalid YAML"},
		{"bad JSON", "{\"items\": [\n" + nodeJSON + ",\n{\n\"a\" 1}\n]}\n", "line 4: invalid JSON at byte 83"},
		{"wrong type", "{\"apiVersion\": \"v1\", \"kind\": \"List\", \"items\": [\n" + podJSON + ",\n" + strings.Replace(nodeJSON, "}}", "},\n\"spec\": {\"taints\": 1}}", 1) + "]}", "line 3, item 2: Node a: spec.taints: cannot be a number"},
		{"unquoted value", nodeYAML + "  labels: {spot: true}\n", "Node a: metadata.labels.spot: must be a string; put the value in quotes"},
		{"bad quantity", nodeYAML + "status: {capacity: {memory: 4GB}}\n", `status.capacity.memory: "4GB" is not a quantity`},
		{"endless quantity", nodeYAML + "status: {capacity: {cpu: '1e-999999999'}}\n", "is not a quantity"},
		{"alias bomb", aliasBomb(), "line 1: its YAML aliases expand it beyond the limit"},
		{"alias bomb across items", kubectlList("List", nodeYAML+"a: &a "+strings.Repeat("x", 1<<16), nodeYAML+"b: ["+strings.Repeat("*a,", 1<<12)+"]"), "line 8: its YAML aliases expand it"},
		{"aliases that add up across items", kubectlList("List", append([]string{nodeYAML + "a: &a " + strings.Repeat("x", 1<<16)}, slices.Repeat([]string{nodeYAML + "b: *a"}, 1000)...)...), "its YAML aliases expand it"},
		{"two documents with CR line ends", strings.ReplaceAll("# saved\n"+nodeYAML+"---\n"+podYAML, "\n", "\r"), "a line end other than LF or CRLF"},
		{"deep JSON", `{"a":` + strings.Repeat("[", 1<<20), "exceeded max depth"},
		{"deep YAML", "a: " + strings.Repeat("[", 1<<20), "exceeded max depth"},
		{"deep lists", strings.Repeat("[", 1<<20), "nested deeper than the limit of 16"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			_, err := fromText(test.text)
			wantError(t, err, test.want)
		})
	}
}

// endless repeats a text for ever.
type endless string

func (e endless) Read(p []byte) (int, error) {
	return copy(p, strings.Repeat(string(e), len(p)/len(e))), nil
}

func TestFromFilesRefusesAnEndlessObject(t *testing.T) {
	for start, rest := range map[string]endless{`{"items": [{"a": "`: "x", "a: ": "x", "items:\n- a:\n": "  - some text\n", `{"a": 1`: `,"b":1`} {
		_, err := FromFiles([]string{"-"}, io.MultiReader(strings.NewReader(start), rest))
		wantError(t, err, "larger than the limit of 16 MiB")
	}
}

func TestFromFilesPassesOnAReadError(t *testing.T) {
	for _, text := range []string{nodeJSON, nodeYAML, nodeJSON + strings.Repeat(" ", 1<<17)} {
		_, err := FromFiles([]string{"-"}, io.MultiReader(strings.NewReader(text), iotest.ErrReader(io.ErrClosedPipe)))
		wantError(t, err, io.ErrClosedPipe.Error())
	}
}

func TestFromFilesReadsFoldersAndFiles(t *testing.T) {
	folder := folderWith(t, map[string]string{
		"dump/nodes.JSON":          nodeJSON,
		"dump/default/pods.yml":    podYAML,
		"dump/default/p/logs.txt":  "not { input",
		"dump/notes.json":          `{"author": "me"}`,
		"dump/Chart.yaml":          "apiVersion: v2\nname: chart\n",
		"dump/.git/config.yaml":    "[",
		"more.txt":                 strings.Replace(nodeYAML, "name: a", "name: b", 1),
		"failed/nodes.yaml":        nodeYAML,
		"failed/pods.yaml":         "",
		"mixed/all.yaml":           "note: hello\n---\n" + nodeYAML,
		"unrelated/package.json":   `{"name": "x"}`,
		"unrelated/some/notes.txt": nodeYAML,
	})
	inv, err := FromFiles([]string{filepath.Join(folder, "dump"), "-", filepath.Join(folder, "more.txt"), "-"},
		strings.NewReader(strings.Replace(nodeYAML, "name: a", "name: c", 1)))
	if err != nil {
		t.Fatal(err)
	}
	wantEqual(t, "the contents", contents(inv), "Node/a Node/b Node/c Pod/default/p")

	for path, want := range map[string]string{
		"failed":    "pods.yaml: it is empty",
		"mixed":     "all.yaml: line 1: the object has no kind",
		"unrelated": "unrelated: no .yaml, .yml or .json file in it holds Kubernetes objects",
		"missing":   "missing: ",
	} {
		_, err := FromFiles([]string{filepath.Join(folder, path)}, nil)
		wantError(t, err, want)
	}
}

func TestFromFilesKeepsTheNewerOfTwo(t *testing.T) {
	node := func(version, label string) string {
		return fmt.Sprintf("%s  resourceVersion: %q\n  labels: {copy: %s}\n---\n", nodeYAML, version, label)
	}
	for _, test := range []struct{ first, second, want string }{{"10", "9", "first"}, {"9", "10", "second"}, {"9", "9", "second"}, {"9", "", "second"}} {
		inv := mustRead(t, node(test.first, "first")+node(test.second, "second"))
		wantEqual(t, "the copy kept of "+test.first+" and "+test.second, inv.Nodes[0].Labels["copy"], test.want)
	}
}

func TestFromFilesConvertsEvents(t *testing.T) {
	const shared = "kind: Event\nmetadata: {name: e}\nreason: Nominated\nseries: {count: 2, lastObservedTime: '2026-03-01T10:00:00.000000Z'}\n"
	converted := mustRead(t, nodeYAML+"---\napiVersion: events.k8s.io/v1\n"+shared+"regarding: {name: p}\nnote: hi\nreportingController: karpenter\ndeprecatedCount: 3\n")
	native := mustRead(t, nodeYAML+"---\napiVersion: v1\n"+shared+"involvedObject: {name: p}\nmessage: hi\nreportingComponent: karpenter\ncount: 3\n")
	wantEqual(t, "the contents", contents(native), "Node/a Event/default/e")
	wantSameInventory(t, converted, native)
}

func TestNowIsTheLatestTimeWitnessed(t *testing.T) {
	const created = nodeYAML + "  creationTimestamp: 2026-03-01T10:00:00Z\n"
	for name, test := range map[string]struct {
		text string
		hour int
	}{
		"creation":          {created, 10},
		"not a deletion":    {created + "  deletionTimestamp: 2026-03-01T11:00:00Z\n", 10},
		"a heartbeat":       {created + "status: {conditions: [{lastHeartbeatTime: '2026-03-01T14:00:00+02:00'}]}\n", 12},
		"a pod's condition": {created + "---\n" + podYAML + "status: {conditions: [{lastTransitionTime: '2026-03-01T13:00:00Z'}]}\n", 13},
		"a dropped event":   {created + "---\napiVersion: v1\nkind: Event\nmetadata: {name: e}\nlastTimestamp: 2026-03-01T14:00:00Z\n", 14},
	} {
		wantEqual(t, name, mustRead(t, test.text).Now.String(), time.Date(2026, 3, 1, test.hour, 0, 0, 0, time.UTC).String())
	}
}

func TestSiblingsShareOnlyWhatIsEqual(t *testing.T) {
	pod := func(name, cpu string) string {
		return fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": %q, "labels": {"pod": %[1]q},
			"ownerReferences": [{"kind": "ReplicaSet", "name": "web", "controller": true}]},
			"spec": {"containers": [{"resources": {"requests": {"cpu": %q}}}]}}`, name, cpu)
	}
	pods := mustRead(t, nodeJSON+pod("a", "1")+pod("b", "1")+pod("c", "2")).Pods
	if &pods[0].Spec.Containers[0] != &pods[1].Spec.Containers[0] {
		t.Error("equal containers are held twice")
	}
	wantEqual(t, "b's label", pods[1].Labels["pod"], "b")
	wantEqual(t, "c's request", pods[2].Spec.Containers[0].Resources.Requests[corev1.ResourceCPU], quantity("2"))
}
