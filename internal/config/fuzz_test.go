package config_test

import (
	"encoding/json"
	"testing"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/elbowroom/elbowroom/internal/config"
)

// FuzzParse demands that whatever is accepted reads the same once it is written out, as the chart does.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		"", "mode: all\nsettleTime: 5s\n", `{"limits": {"moveTimeout": "1m", "movesPerHour": 3}}`, "\xff\xfem\x00", "---\n---\nmode: observe",
		"a: &a [x]\nexcludedNamespaces: *a", "defaultSpread: zone, instance-type=2\ndaemonSets: {namespaces: ['kube-*']}",
		"capacity: {instanceTypes: ['m5.*'], maxHourlyPrice: 0.5, sourceGroups: [a], aws: {region: r, cluster: c}}",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		first, err := config.Parse(data)
		if err != nil {
			return
		}
		if first.Limits.MoveTimeout.Duration <= 0 || first.Mode == "" {
			t.Errorf("accepted %+v", first)
		}
		written, err := json.Marshal(first)
		if err != nil {
			t.Fatal(err)
		}
		if second, err := config.Parse(written); err != nil || !equality.Semantic.DeepEqual(first, second) {
			t.Errorf("%s reads back as %+v, %v", written, second, err)
		}
	})
}
