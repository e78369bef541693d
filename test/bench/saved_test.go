package bench

import (
	"bufio"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/internal/analysis"
	"github.com/elbowroom/elbowroom/internal/collect"
	"github.com/elbowroom/elbowroom/internal/config"
	core "github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/proof"
)

// BenchmarkSaved runs diagnose -f on what `kubectl get -o json` writes, and then times its two halves.
func BenchmarkSaved(b *testing.B) {
	program := build(b, "elbowroom")
	for _, size := range []struct {
		name string
		population
	}{
		{"500-nodes", population{nodes: 500}},
		{"5000-nodes", population{nodes: 5000}},
		{"500-nodes-pending", population{nodes: 500, stuck: true}},
		{"5000-nodes-pending", population{nodes: 5000, stuck: true}},
		{"500-nodes-anti-affinity", population{nodes: 500, apart: true}},
		{"5000-nodes-anti-affinity", population{nodes: 5000, apart: true}},
	} {
		b.Run(size.name, func(b *testing.B) {
			p := size.load(b)
			path := p.save(b)
			diagnose(b, program, p, "-f", path)
			info, err := os.Stat(path)
			must(b, err)
			b.ReportMetric(float64(info.Size())/1e6, "file-MB")

			began := time.Now()
			inventory, err := collect.FromFiles([]string{path}, nil)
			must(b, err)
			read := time.Now()
			analysis.Findings(core.New(inventory.Snapshot(), policy.New(config.Default())), nil, proof.Patches)
			b.ReportMetric(read.Sub(began).Seconds(), "read-s")
			b.ReportMetric(time.Since(read).Seconds(), "analysis-s")
		})
	}
}

func (p *population) save(b *testing.B) string {
	b.Helper()
	file, err := os.Create(filepath.Join(b.TempDir(), "cluster.json"))
	must(b, err)
	out, before := bufio.NewWriter(file), `{"apiVersion": "v1", "items": [`
	write := func(object metav1.Object) {
		item, err := json.MarshalIndent(object, "        ", "    ")
		must(b, err)
		_, _ = out.Write(append([]byte(before), item...)) // Flush reports the first error.
		before = ",\n"
	}
	for n := range p.nodes {
		write(p.nodeAt(n))
	}
	for n := range p.apps() {
		a := p.appAt(n)
		write(a.deployment)
		write(a.set)
		for _, pod := range a.pods {
			write(pod)
		}
	}
	_, _ = out.WriteString(`], "kind": "List"}`)
	must(b, out.Flush())
	must(b, file.Close())
	return file.Name()
}
