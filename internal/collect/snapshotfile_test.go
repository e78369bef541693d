package collect

import (
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/internal/snapshot"
)

func everyKind(t testing.TB) *Inventory {
	t.Helper()
	inv := mustRead(t, testdata(t, "cluster.yaml"))
	inv.Now = time.Date(2026, 3, 1, 12, 30, 0, 0, time.UTC)
	inv.Version = "v1.36.3"
	inv.Gaps = []snapshot.Gap{{Resource: "jobs", Namespace: "shop", Cause: "forbidden"}}
	return inv
}

func TestSnapshotReadsBackTheSame(t *testing.T) {
	inv := everyKind(t)
	for _, format := range []Format{YAML, JSON} {
		text := saved(t, inv, format)
		again := mustRead(t, text)
		wantSameInventory(t, again, inv)
		wantEqual(t, "the second file", saved(t, again, format), text)
	}
}

// The fixture stands for the files that users hold: never write it again.
func TestFormat1OpensWhole(t *testing.T) {
	inv := mustRead(t, testdata(t, "snapshot-format-1.yaml"))
	wantEqual(t, "the contents", contents(inv), "Namespace/shop Node/worker-1 NodePool/default NodeClaim/default-x7k2p "+
		"ConfigMap/kube-system/cluster-autoscaler-status Deployment/shop/web ReplicaSet/shop/web-6d4b StatefulSet/shop/db "+
		"DaemonSet/shop/logs Job/shop/migrate ReplicationController/shop/legacy Pod/shop/web-6d4b-a PodDisruptionBudget/shop/web "+
		"Service/shop/web NetworkPolicy/shop/web ResourceQuota/shop/pods LimitRange/shop/limits PersistentVolumeClaim/shop/data "+
		"PersistentVolume/pv-1 StorageClass/fast PriorityClass/high Event/shop/web.1")
	// This also holds the template digests to those in old files.
	want := everyKind(t)
	want.CSINodes, want.RuntimeClasses = nil, nil
	wantSameInventory(t, inv, want)
}

func TestSnapshotHoldsNoSecret(t *testing.T) {
	inv := everyKind(t)
	inv.Pods = append(inv.Pods, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "untrimmed"},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Command: []string{"SECRET"}}}},
	})
	for line := range strings.Lines(saved(t, inv, YAML)) {
		if strings.Contains(line, "SECRET") {
			t.Errorf("the snapshot holds %q", line)
		}
	}
}

func TestSnapshotMayLackNodesItCouldNotRead(t *testing.T) {
	inv := &Inventory{Objects: snapshot.Objects{Gaps: []snapshot.Gap{{Resource: "nodes", Cause: "forbidden"}}}}
	for _, format := range []Format{YAML, JSON} {
		wantSameInventory(t, mustRead(t, saved(t, inv, format)), inv)
	}
}

func TestSnapshotOfAClusterThatScaledToZeroIsRead(t *testing.T) {
	inv := &Inventory{NodePools: everyKind(t).NodePools}
	wantSameInventory(t, mustRead(t, saved(t, inv, YAML)), inv)
	_, err := fromText(saved(t, &Inventory{}, YAML))
	wantError(t, err, "no Node among the objects")
}

func TestSnapshotFaults(t *testing.T) {
	text := saved(t, mustRead(t, nodeYAML), YAML)
	for _, test := range []struct{ old, replacement, want string }{
		{"formatVersion: 1\nkind: Snapshot\nitems:\n", "formatVersion: 2\nkind: Snapshot\nitems:\n- 7\n", "format version 2, and this program reads up to 1"},
		{"formatVersion: 1\n", "", "has no formatVersion"},
		{"itemCount: 1\n", "", "the snapshot was cut off"},
		{"itemCount: 1\n", "itemCount: 2\n", "has 1 items, but its itemCount is 2"},
	} {
		_, err := fromText(strings.Replace(text, test.old, test.replacement, 1))
		wantError(t, err, test.want)
	}
	wantError(t, (&Inventory{}).Save(io.Discard, "xml"), `unknown format "xml"`)
}

func TestNoPrefixReadsAsComplete(t *testing.T) {
	inv := everyKind(t)
	asYAML, asJSON := saved(t, inv, YAML), saved(t, inv, JSON)
	between := func(text, start, end string) string {
		return text[strings.Index(text, start):strings.Index(text, end)]
	}
	texts := map[string]string{
		"YAML snapshot": asYAML,
		"JSON snapshot": asJSON,
		"YAML list":     "apiVersion: v1\n" + between(asYAML, "items:\n", "itemCount") + "kind: List",
		"JSON list":     `{"apiVersion":"v1","kind":"List",` + between(asJSON, `"items"`, `,"itemCount"`) + "}",
	}
	// With nodes in another file, a cut is not caught merely for lack of them.
	nodes := folderWith(t, map[string]string{"nodes.yaml": nodeYAML})
	for name, text := range texts {
		t.Run(name, func(t *testing.T) {
			text = strings.TrimSpace(text)
			wantEqual(t, "the whole", contents(mustRead(t, text)), contents(inv))
			random := rand.New(rand.NewPCG(1, 2))
			for size := range len(text) {
				atEdge := size < 200 || size > len(text)-50 || text[size-1] == '\n' && random.IntN(3) == 0
				if !atEdge && random.IntN(200) > 0 {
					continue
				}
				if _, err := FromFiles([]string{nodes, "-"}, strings.NewReader(text[:size])); err == nil {
					t.Fatalf("accepted the first %d bytes, which end in %q", size, text[max(0, size-60):size])
				}
			}
		})
	}
}

func TestASnapshotKeepsOfANodeClassOnlyWhatSizesANode(t *testing.T) {
	inv := mustRead(t, testdata(t, "cluster.yaml")+testdata(t, "node-classes.yaml"))
	text := saved(t, inv, JSON)
	wantSameInventory(t, mustRead(t, text), inv)
	for part, want := range map[string]bool{"SECRET": false, `"maxPods":20`: true, `"maxPods":30`: true, "50Gi": true, "160Gi": true, `"zone":"zone-a"`: true} {
		if strings.Contains(strings.ReplaceAll(text, " ", ""), part) != want {
			t.Errorf("the snapshot holds %s: %t", part, !want)
		}
	}
}

func TestASnapshotSpellsOutWhatDoesNotShow(t *testing.T) {
	// The first is a curly quote that was read as Latin-1.
	for _, odd := range []string{"\u00e2\u0080\u009c", "a\u0085b", "\x7f", "\U000e0001", "\ufffe", "a\u2028b\n"} {
		inv := mustRead(t, nodeYAML)
		inv.Nodes[0].Annotations = map[string]string{"karpenter.sh/note": odd}
		for _, format := range []Format{YAML, JSON} {
			text := saved(t, inv, format)
			wantEqual(t, "the annotation", mustRead(t, text).Nodes[0].Annotations["karpenter.sh/note"], odd)
			if strings.ContainsFunc(text, func(r rune) bool { return r >= 0x7f && r <= 0x9f }) {
				t.Errorf("%s has a control character: %q", format, text)
			}
		}
	}
}
