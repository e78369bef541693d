package e2e_test

import (
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/test/fixture"
	"github.com/elbowroom/elbowroom/test/lab"
)

func TestAHealthyClusterStaysQuietThroughChange(t *testing.T) {
	t.Parallel()
	zones := []string{"zone-a", "zone-b", "zone-c"}
	for name, karpenter := range map[string]bool{"fixed nodes": false, "Karpenter": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, lab.Options{Karpenter: karpenter})
			if karpenter {
				w.must(w.AddNodePool(w.ctx, lab.NodePool{InstanceTypes: []string{"m5.large"}, Zones: zones, CapacityTypes: []string{"on-demand"}}))
			} else {
				for _, name := range zones {
					w.addNode(lab.Node{Name: name + "-1", Zone: name})
					w.addNode(lab.Node{Name: name + "-2", Zone: name})
				}
			}
			// Without minDomains the scheduler fills the zone whose node comes first, which is a true finding.
			evenly := fixture.HardSpread(zone, func(c *corev1.TopologySpreadConstraint) {
				c.MatchLabelKeys, c.MinDomains = []string{appsv1.DefaultDeploymentUniqueLabelKey}, new(int32(3))
			})
			web, api := deployment("web", 3, evenly), deployment("api", 2, fixture.RequireApart(hostname))
			w.create(daemonSet("agent", fixture.HostPort(9200)), web, api)
			w.quietUntilSettled(web, api)

			w.scale(web, 6)
			w.scale(api, 4)
			w.quietUntilSettled(web, api)

			w.rollOut(web, "app:2")
			w.rollOut(api, "app:2")
			w.kubectl("rollout", "restart", "daemonset/agent")
			w.quietUntilSettled(web, api)
		})
	}
}

// quietUntilSettled runs diagnose again and again until the Deployments have what they ask for.
func (w *world) quietUntilSettled(deployments ...*appsv1.Deployment) {
	w.Helper()
	samples := 0
	w.until("the Deployments to settle", func() bool {
		settled := true
		for _, d := range deployments {
			w.must(w.Client.Get(w.ctx, client.ObjectKeyFromObject(d), d))
			want, status := *d.Spec.Replicas, d.Status
			settled = settled && status.ObservedGeneration == d.Generation && status.Replicas == want && status.UpdatedReplicas == want && status.AvailableReplicas == want
		}
		samples++
		for _, f := range w.findings("-A") {
			if f.Severity != finding.Info {
				w.Errorf("%s %s on %s: %s %q", f.Severity, f.Reason, f.Subject.Name, f.Message, f.Evidence)
			}
		}
		return settled
	})
	w.Logf("%d samples", samples)
}

// This is no example, because a pool that is open to any zone changes what Karpenter counts for all of them.
func TestAZoneThatNoObjectNamesIsLeftOutByThePatch(t *testing.T) {
	w := newWorld(t, lab.Options{Karpenter: true, PodStartDelay: 300 * time.Millisecond, PodStopDelay: 300 * time.Millisecond})
	w.must(w.AddNodePool(w.ctx, lab.NodePool{Name: "other", InstanceTypes: []string{"m5.large"}}))
	w.must(w.AddNodePool(w.ctx, lab.NodePool{
		InstanceTypes: []string{"m5.large"}, Zones: []string{"zone-a", "zone-b"}, CapacityTypes: []string{"on-demand"}, Labels: map[string]string{"team": "data"},
	}))
	db := statefulSet("db", 3, fixture.CPU("1500m"), fixture.NodeSelector("team", "data"), fixture.HardSpread(zone))
	db.Spec.PodManagementPolicy = appsv1.OrderedReadyPodManagement
	w.create(db)
	w.ready("db", 2)

	// Karpenter's event names the zone, until it expires.
	var found finding.Finding
	w.until("the finding to rest on the objects alone", func() bool {
		// Karpenter is given half a minute, and each question starts a program.
		time.Sleep(2 * time.Second)
		w.must(w.Client.DeleteAllOf(w.ctx, &corev1.Event{}, client.InNamespace(namespace)))
		for _, found = range w.findings() {
			if found.Reason == v1alpha1.ReasonUnreachableDomain && strings.Contains(found.Message, "counts another zone") {
				return true
			}
		}
		return false
	})
	if len(found.Patches) != 1 || !strings.Contains(found.Patches[0].Description, "then delete the Pending pod") {
		w.Fatalf("got the patches %+v", found.Patches)
	}
	w.applyPrinted(found.Patches[0])
	w.until("the StatefulSet's new revision", func() bool {
		w.must(w.Client.Get(w.ctx, client.ObjectKeyFromObject(db), db))
		return db.Status.ObservedGeneration == db.Generation
	})
	w.kubectl("delete", "pod", "db-2")
	w.kubectl("rollout", "status", "statefulset/db", "--timeout", patience.String())
	w.stands("db", zone, 2, 1)
	w.expect("findings", len(w.findings()), 0)
}

func TestAUserWithFewRightsIsToldWhatWasNotJudged(t *testing.T) {
	w := newWorld(t, lab.Options{Karpenter: true})
	w.must(w.AddNodePool(w.ctx, lab.NodePool{InstanceTypes: []string{"m5.large"}}))
	w.create(deployment("web", 1), deployment("large", 1, fixture.CPU("3")))
	w.ready("web", 1)
	w.finds("large", v1alpha1.ReasonPodTooLarge)

	as := func(user string, core ...string) string {
		meta, list := metav1.ObjectMeta{Name: user}, []string{"get", "list"}
		w.create(&rbacv1.ClusterRole{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{""}, Resources: core, Verbs: list},
			{APIGroups: []string{"apps"}, Resources: []string{"*"}, Verbs: list},
		}}, &rbacv1.ClusterRoleBinding{
			ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: user}, Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}},
		})
		kubeconfig, err := w.KubeconfigFor(user)
		w.must(err)
		w.until(user+" to have its rights", func() bool {
			_, err := w.Kubectl(w.ctx, "", "auth", "can-i", "list", "pods", "--as", user)
			return err == nil
		})
		return kubeconfig
	}
	for kubeconfig, wants := range map[string][]string{
		as("no-pools", "pods", "nodes"): {"Could not read NodePools", "the nodes that Karpenter could launch were not judged"},
		as("no-nodes", "pods"):          {"Could not read nodes", "no placement can be judged"},
	} {
		stdout, stderr, exit := w.elbowroom("diagnose", "--kubeconfig", kubeconfig)
		for _, want := range wants {
			if !strings.Contains(stdout+stderr, want) || exit == 0 {
				t.Errorf("got exit %d, want another than 0 and %q:\n%s%s", exit, want, stdout, stderr)
			}
		}
	}
}
