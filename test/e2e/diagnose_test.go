package e2e_test

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/fixture"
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
