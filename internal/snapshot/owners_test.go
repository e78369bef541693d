package snapshot_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/test/fixture"
)

func controller(apiVersion, kind, name string) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: name, UID: "owner", Controller: new(true)}}
}

// detach does to a pod what a move does.
func detach(pod *corev1.Pod) *corev1.Pod {
	marks.Label(pod, marks.Detached, string(pod.UID))
	pod.OwnerReferences[0].Controller = new(false)
	pod.OwnerReferences = append(pod.OwnerReferences, controller("apps/v1", "Deployment", "web")...)
	return pod
}

// detachByHash leaves a pod as a move of the first release did.
func detachByHash(pod *corev1.Pod) *corev1.Pod {
	marks.Annotate(pod, marks.DetachedHash, pod.Labels["pod-template-hash"])
	delete(pod.Labels, "pod-template-hash")
	pod.OwnerReferences[0].Controller = new(false)
	return pod
}

func TestOwners(t *testing.T) {
	web := func(c *fixture.Cluster) *fixture.Deployment { return c.Deployment("web").On("a") }
	ownedBy := func(apiVersion, kind string) func(*fixture.Cluster) *corev1.Pod {
		return func(c *fixture.Cluster) *corev1.Pod {
			c.StatefulSet("db")
			pod := c.Pod("pod", "a")
			pod.OwnerReferences = controller(apiVersion, kind, "db")
			return pod
		}
	}
	for name, test := range map[string]struct {
		pod              func(*fixture.Cluster) *corev1.Pod
		owner            string
		read, replicated bool
	}{
		"Deployment":       {func(c *fixture.Cluster) *corev1.Pod { return web(c).Pods[0] }, "Deployment web", true, true},
		"one with no hash": {func(c *fixture.Cluster) *corev1.Pod { return detachByHash(web(c).Pods[0]) }, "Deployment web", true, true},
		"a detached pod":   {func(c *fixture.Cluster) *corev1.Pod { return detach(web(c).Pods[0]) }, "Deployment web", true, true},
		"StatefulSet":      {func(c *fixture.Cluster) *corev1.Pod { return c.StatefulSet("db").On("a").Pods[0] }, "StatefulSet db", true, true},
		"DaemonSet":        {func(c *fixture.Cluster) *corev1.Pod { return c.DaemonSet("agent").On("a").Pods[0] }, "DaemonSet agent", true, false},
		"Job":              {func(c *fixture.Cluster) *corev1.Pod { return c.Job("once").On("a").Pods[0] }, "Job once", true, false},
		"no owner":         {func(c *fixture.Cluster) *corev1.Pod { return c.Pod("bare", "a") }, "Pod bare", true, false},
		"a mirror pod":     {ownedBy("v1", "Node"), "Pod pod", true, false},

		"a kind of the same name in another group": {ownedBy("apps.kruise.io/v1beta1", "StatefulSet"), "StatefulSet db", false, true},
		"CronJob": {func(c *fixture.Cluster) *corev1.Pod {
			job := c.Job("nightly-1").On("a")
			job.OwnerReferences = controller("batch/v1", "CronJob", "nightly")
			return job.Pods[0]
		}, "CronJob nightly", false, false},
		"a ReplicaSet that was not read": {func(c *fixture.Cluster) *corev1.Pod {
			d := web(c)
			c.Raw.ReplicaSets = nil
			return d.Pods[0]
		}, "Deployment web", true, true},
		"a ReplicaSet on its own": {func(c *fixture.Cluster) *corev1.Pod {
			d := web(c)
			d.ReplicaSets[0].OwnerReferences = nil
			return d.Pods[0]
		}, "ReplicaSet web-rev1", true, true},
		"a ReplicaSet of an Argo Rollout": {func(c *fixture.Cluster) *corev1.Pod {
			d := web(c)
			d.ReplicaSets[0].OwnerReferences = controller("argoproj.io/v1alpha1", "Rollout", "canary")
			return d.Pods[0]
		}, "Rollout canary", false, true},
		"a pod that someone else orphaned": {func(c *fixture.Cluster) *corev1.Pod {
			pod := detachByHash(web(c).Pods[0])
			pod.Annotations = nil
			return pod
		}, "Pod web-0", true, false},
	} {
		t.Run(name, func(t *testing.T) {
			c := fixture.New()
			pod := test.pod(c)
			w := find(c, pod).Workload
			equal(t, "owner", w.Kind+" "+w.Name, test.owner)
			equal(t, "its pods", names(w.Pods), pod.Name)
			equal(t, "has a UID", w.UID != "", true)
			equal(t, "was read", w.Meta != nil, test.read)
			equal(t, "replicated", w.Replicated(), test.replicated)
		})
	}
}

func TestNamesakesInTwoNamespacesAreTwoWorkloads(t *testing.T) {
	c := fixture.New()
	c.Deployment("web", fixture.In("other")).On("a", "a")
	c.Deployment("web").On("a")
	s := c.Snapshot()
	equal(t, "workloads", len(s.Workloads), 2)
	equal(t, "the first one's pods", names(s.Workloads[0].Pods), "web-0")
	equal(t, "found by reference", s.Workload(s.Workloads[1].Reference), s.Workloads[1])
}
