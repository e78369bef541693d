package collect

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// BenchmarkFromFiles reads what `kubectl get -o json` writes for a cluster at
// Kubernetes' limits, and a tenth of that. Run it with -benchtime 1x.
func BenchmarkFromFiles(b *testing.B) {
	for _, size := range []struct {
		format Format
		nodes  int
	}{{JSON, 500}, {JSON, 5000}, {YAML, 500}} {
		b.Run(fmt.Sprintf("%s/%d-nodes", size.format, size.nodes), func(b *testing.B) {
			path := writeLargeCluster(b, size.format, size.nodes)
			var inv *Inventory
			for b.Loop() {
				var err error
				if inv, err = FromFiles([]string{path}, nil); err != nil {
					b.Fatal(err)
				}
			}
			runtime.GC()
			var memory runtime.MemStats
			runtime.ReadMemStats(&memory)
			b.ReportMetric(float64(memory.HeapAlloc)/1e6, "MB-retained")
			b.ReportMetric(float64(memory.Sys)/1e6, "MB-peak")
			wantEqual(b, "the number of pods", len(inv.Pods), 30*size.nodes)
		})
	}
}

// writeLargeCluster gives each node 3 Deployments of 10 pods.
func writeLargeCluster(b *testing.B, format Format, nodes int) string {
	b.Helper()
	file, err := os.Create(filepath.Join(b.TempDir(), "cluster"))
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	check(err)
	start, separator, end := "apiVersion: v1\nitems:\n", "", "kind: List\n"
	if format == JSON {
		start, separator, end = `{"apiVersion": "v1", "items": [`, ",\n", `], "kind": "List"}`
	}
	out := bufio.NewWriter(file)
	next := start
	for i, doc := range strings.Split(testdata(b, "large-cluster-parts.yaml"), "---\n") {
		item := asItems(doc)
		if format == JSON {
			compact, err := yaml.YAMLToJSON([]byte(doc))
			check(err)
			var indented bytes.Buffer
			check(json.Indent(&indented, compact, "        ", "    "))
			item = indented.String()
		}
		count := nodes * []int{1, 3, 3, 30}[i]
		for n := range count {
			numbers := strings.NewReplacer("$SELF", strconv.Itoa(n), "$APP", strconv.Itoa(n*3*nodes/count), "$NODE", strconv.Itoa(n%nodes))
			_, err := numbers.WriteString(out, next+item)
			check(err)
			next = separator
		}
	}
	_, err = out.WriteString(end)
	check(err)
	check(out.Flush())
	info, err := file.Stat()
	check(err)
	b.SetBytes(info.Size())
	check(file.Close())
	return file.Name()
}
