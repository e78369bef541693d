package collect

import (
	"maps"
	"slices"
	"testing"

	"github.com/elbowroom/elbowroom/internal/analysis"
	"github.com/elbowroom/elbowroom/internal/config"
	"github.com/elbowroom/elbowroom/internal/diagnose"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/proof"
)

// FuzzFromFiles demands that whatever is accepted can be diagnosed, and saved as a snapshot that opens with the same objects.
func FuzzFromFiles(f *testing.F) {
	all := forms()
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if len(all[name]) < 4096 {
			f.Add(all[name])
		}
	}
	f.Add(aliasBomb())
	f.Add(testdata(f, "snapshot-format-1.yaml"))
	f.Add(saved(f, everyKind(f), JSON))
	f.Fuzz(func(t *testing.T, text string) {
		inv, err := fromText(text)
		if err != nil {
			return
		}
		analysis.Findings(diagnose.New(inv.Snapshot(), policy.New(config.Default())), nil, proof.Patches)
		for _, format := range []Format{YAML, JSON} {
			wantEqual(t, "the contents of its snapshot", contents(mustRead(t, saved(t, inv, format))), contents(inv))
		}
	})
}
