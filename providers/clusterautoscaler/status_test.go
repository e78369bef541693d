package clusterautoscaler_test

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/providers/clusterautoscaler"
)

var now = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)

func pools(status, updated string, nodes ...*corev1.Node) []*snapshot.Pool {
	return clusterautoscaler.Describe(&snapshot.Objects{Now: now, Nodes: nodes}, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"cluster-autoscaler.kubernetes.io/last-updated": updated}},
		Data:       map[string]string{"status": status},
	}).Pools
}

// summary gives a line for each pool: its target, its maximum, and whatever else is set.
func summary(pools []*snapshot.Pool) []string {
	var lines []string
	for _, pool := range pools {
		limit := pool.Limits[snapshot.ResourceNodes]
		line := fmt.Sprintf("%s %d/%d", path.Base(pool.Ref.Name), pool.Usage.Get(snapshot.ResourceNodes), limit.Value())
		if pool.Requested > 0 {
			line += fmt.Sprintf(" +%d", pool.Requested)
		}
		if !pool.LastLaunch.IsZero() {
			line += fmt.Sprintf(" for %s", now.Sub(pool.LastLaunch))
		}
		if pool.OutOfQuota {
			line += " quota"
		}
		lines = append(lines, strings.TrimSpace(line+" "+strings.TrimPrefix(pool.Unavailable, "cluster-autoscaler ")))
	}
	return lines
}

// samples hold the same state in both forms.
func samples(t testing.TB) []string {
	t.Helper()
	var texts []string
	for _, name := range []string{"testdata/status.yaml", "testdata/status.txt"} {
		content, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		texts = append(texts, string(content))
	}
	return texts
}

func TestBothFormsOfTheStatusSayTheSame(t *testing.T) {
	each := func(why string) []string {
		return []string{"aks-spot-123-vmss 0/3 " + why, "eks-web-1a2b 4/5 +2 for 2m0s " + why, "gke-shop-main-4c1d-grp 3/3 " + why}
	}
	plain := []string{
		"aks-spot-123-vmss 0/3 is backing off from the group",
		"eks-web-1a2b 4/5 +2 for 2m0s",
		"gke-shop-main-4c1d-grp 3/3 takes the group for unhealthy",
	}
	for i, status := range samples(t) {
		for name, c := range map[string]struct {
			status, updated string
			want            []string
		}{
			"as written":         {status, "2026-03-02 11:59:50.5 +0000 UTC", plain},
			"CRLF":               {strings.ReplaceAll(status, "\n", "\r\n"), "", plain},
			"an unreadable time": {status, "yesterday", plain},
			"halted":             {strings.Replace(status, "Healthy", "Unhealthy", 1), "", each("has halted because too many nodes are not Ready")},
			"stale":              {status, "2026-03-02 12:30:00.5 +0100 CET m=+12.5", each("has not written its status since 2026-03-02T11:30:00Z")},
		} {
			if got := summary(pools(c.status, c.updated)); !slices.Equal(got, c.want) {
				t.Errorf("sample %d, %s:\ngot  %q\nwant %q", i, name, got, c.want)
			}
		}
	}
}

var oddStatuses = map[string]struct {
	status string
	want   []string
}{
	"empty":        {"", nil},
	"initializing": {"autoscalerStatus: Initializing\nmessage: Initializing\n", nil},
	"neither form": {"{[\x00", nil},
	"no name":      {"nodeGroups: [{health: {maxSize: 3}}, null]", nil},
	"a quota": {
		"nodeGroups: [{name: a, scaleUp: {status: Backoff, backoffInfo: {errorCode: QUOTA_EXCEEDED, errorMessage: no more CPUs}}}]",
		[]string{"a 0/0 quota is backing off from the group: no more CPUs"},
	},
	"only a code": {
		"nodeGroups: [{name: a, scaleUp: {status: Backoff, backoffInfo: {errorCode: timeout}}}]",
		[]string{"a 0/0 is backing off from the group: timeout"},
	},
	"a number for a name": {"nodeGroups: [{name: 12, health: {maxSize: 3}, unknown: true}]", []string{"12 0/3"}},
	"a group twice":       {"nodeGroups: [{name: a, health: {maxSize: 3}}, {name: a}]", []string{"a 0/3"}},
	"shrinking":           {"Name: a\nHealth: Healthy (registered=3 cloudProviderTarget=1 (minSize=0, maxSize=5))", []string{"a 1/5"}},
	"a wild target":       {"nodeGroups: [{name: a, health: {cloudProviderTarget: 2000000000}}]", []string{"a 2000000000/0 +5000"}},
	"text cut off":        {"NodeGroups:\n  Name: a\n  Health: Healthy (ready=1 maxSize=2)\n  ScaleUp: InPro", []string{"a 0/2"}},
}

func TestOddStatuses(t *testing.T) {
	for name, c := range oddStatuses {
		if got := summary(pools(c.status, "")); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func FuzzStatus(f *testing.F) {
	for _, status := range samples(f) {
		f.Add(status, "2026-03-02 11:00:00 +0000 UTC m=+1.5")
	}
	for _, c := range oddStatuses {
		f.Add(c.status, "")
	}
	f.Fuzz(func(t *testing.T, status, updated string) {
		previous, homes := "", 0
		for _, pool := range pools(status, updated, node("a-1", "eks.amazonaws.com/nodegroup", "web")) {
			if pool.Ref.Name <= previous {
				t.Errorf("group %q follows %q", pool.Ref.Name, previous)
			}
			if pool.Requested < 0 || pool.Requested > 5000 || len(pool.Coming) > pool.Requested {
				t.Errorf("%d nodes are requested and %d coming", pool.Requested, len(pool.Coming))
			}
			previous, homes = pool.Ref.Name, homes+len(pool.Nodes)
		}
		if homes > 1 {
			t.Errorf("the node is in %d groups", homes)
		}
	})
}
