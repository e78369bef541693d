package differential

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/internal/collect"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/test/lab"
)

// stage is a control plane on which scenarios are set up one after another.
type stage struct {
	*testing.T
	*lab.Cluster
	// probes delivers the changes to pods that were put to the scheduler.
	probes watch.Interface
	// backdrop is as the product would read it.
	backdrop snapshot.Objects
	// sentinels and asked count sentinel nodes and probes.
	sentinels, asked int
}

func newStage(t *testing.T) *stage {
	cluster, err := lab.Start(t.Context(), lab.Options{SchedulerOnly: true, Progress: t.Output()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Stop)
	s := &stage{T: t, Cluster: cluster}
	for _, object := range backdrop() {
		s.must(s.Client.Create(t.Context(), object))
		switch object.GetName() {
		case deletedClaim:
			s.must(s.Client.Delete(t.Context(), object))
		case lostClaim:
			s.must(s.Client.Status().Patch(t.Context(), object, mergePatch(`{"status":{"phase":"Lost"}}`)))
		}
	}

	var (
		spaces  corev1.NamespaceList
		claims  corev1.PersistentVolumeClaimList
		volumes corev1.PersistentVolumeList
		drivers storagev1.CSINodeList
	)
	s.list(&spaces, &claims, &volumes, &drivers)
	s.backdrop = snapshot.Objects{Namespaces: trimmed(spaces.Items), Claims: trimmed(claims.Items), Volumes: trimmed(volumes.Items), CSINodes: trimmed(drivers.Items)}

	s.probes, err = s.Clientset.CoreV1().Pods(metav1.NamespaceAll).Watch(t.Context(), metav1.ListOptions{LabelSelector: probeLabel})
	s.must(err)
	t.Cleanup(s.probes.Stop)
	s.awaitBackdrop()
	return s
}

// set replaces the last scenario's cluster with this one's. Once the scheduler
// knows all of it, it gives the objects as the product would read them.
func (s *stage) set(scenario scenario) snapshot.Objects {
	for _, namespace := range namespaces {
		s.must(s.Client.DeleteAllOf(s.Context(), &corev1.Pod{}, client.InNamespace(namespace), client.GracePeriodSeconds(0)))
	}
	s.must(s.Client.DeleteAllOf(s.Context(), &corev1.Node{}))
	for _, node := range scenario.nodes {
		s.must(s.Client.Create(s.Context(), node))
	}
	for _, resident := range scenario.residents {
		s.settle(resident)
	}
	s.awaitNodes()

	var (
		nodes corev1.NodeList
		pods  corev1.PodList
	)
	s.list(&nodes, &pods)
	objects := s.backdrop
	objects.Nodes, objects.Pods = trimmed(nodes.Items), trimmed(pods.Items)
	return objects
}

func (s *stage) settle(r resident) {
	s.must(s.Client.Create(s.Context(), r.Pod))
	switch r.fate {
	case running:
	case terminating:
		// With no kubelet it stays.
		s.must(s.Client.Delete(s.Context(), r.Pod))
	case finished:
		r.Status.Phase = corev1.PodSucceeded
		s.must(s.Client.Status().Update(s.Context(), r.Pod))
	case shrinking:
		held := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1500m")}
		r.Status.ContainerStatuses = []corev1.ContainerStatus{{
			Name: r.Spec.Containers[0].Name, AllocatedResources: held, Resources: &corev1.ResourceRequirements{Requests: held},
		}}
		s.must(s.Client.Status().Update(s.Context(), r.Pod))
	case relabelled:
		r.Labels[revisionLabel] = map[string]string{"": "1", "1": "2", "2": "1"}[r.Labels[revisionLabel]]
		s.must(s.Client.Update(s.Context(), r.Pod))
	}
}

func (s *stage) list(lists ...client.ObjectList) {
	for _, list := range lists {
		s.must(s.Client.List(s.Context(), list))
	}
}

func (s *stage) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func mergePatch(patch string) client.Patch {
	return client.RawPatch(types.MergePatchType, []byte(patch))
}

func trimmed[T any, P interface {
	*T
	runtime.Object
}](items []T) []P {
	objects := make([]P, len(items))
	for i := range items {
		objects[i] = &items[i]
		collect.Trim(objects[i])
	}
	return objects
}
