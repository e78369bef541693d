package collect

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/internal/collect/defaults"
	"github.com/elbowroom/elbowroom/internal/collect/stream"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// FromFiles reads a saved cluster from files and folders; "-" is stdin.
// docs/input.md lists the forms. It returns all of the input or an error.
func FromFiles(paths []string, stdin io.Reader) (*Inventory, error) {
	saved := &savedCluster{builder: newBuilder()}
	if err := (sources{stdin: stdin, handler: saved}).read(paths); err != nil {
		return nil, err
	}
	inv := saved.inventory()
	// A snapshot by a user who may not list nodes says so itself, and one of NodePools alone is of a cluster that has scaled to zero.
	explained := saved.hasSnapshot && len(inv.NodePools) > 0 || slices.ContainsFunc(inv.Gaps, func(g snapshot.Gap) bool { return g.Resource == "nodes" })
	if len(inv.Nodes) == 0 && !explained {
		return nil, fmt.Errorf("%s: no Node among the objects, so no placement can be judged; add the output of `kubectl get nodes -o yaml`",
			strings.Join(lists.Map(paths, displayName), ", "))
	}
	if counted := countedPods(inv); counted > 0 && len(inv.Pods) == 0 && !slices.ContainsFunc(inv.Gaps, func(g snapshot.Gap) bool { return g.Resource == "pods" }) {
		inv.Gaps = sortedGaps(append(inv.Gaps, snapshot.Gap{
			Resource: "pods", Cause: fmt.Sprintf("the workloads count %d, and the input holds none; of a folder, only .yaml, .yml and .json files are read", counted),
		}))
	}
	return inv, nil
}

// countedPods gives how many pods the workloads' statuses say that there are.
func countedPods(inv *Inventory) (pods int) {
	for _, d := range inv.Deployments {
		pods += int(d.Status.Replicas)
	}
	for _, set := range inv.StatefulSets {
		pods += int(set.Status.Replicas)
	}
	for _, set := range inv.DaemonSets {
		pods += int(set.Status.CurrentNumberScheduled)
	}
	for _, job := range inv.Jobs {
		pods += int(job.Status.Active)
	}
	for _, set := range inv.ReplicaSets {
		if len(inv.Deployments) == 0 {
			pods += int(set.Status.Replicas)
		}
	}
	return pods
}

// savedCluster is the stream.Handler of FromFiles.
type savedCluster struct {
	*builder
	// inSnapshot is set among a snapshot's items, which were complete when it was saved, and whose time it records.
	inSnapshot  bool
	hasSnapshot bool
}

func (s *savedCluster) BeginList(head stream.Object) error {
	if s.inSnapshot = stream.IsSnapshot(head.TypeMeta); s.inSnapshot {
		// A newer format must be refused before its items fail to decode.
		_, err := readSnapshotHeader(head)
		return err
	}
	return nil
}

func (s *savedCluster) EndList(list stream.Object, items int) error {
	s.inSnapshot = false
	if !stream.IsSnapshot(list.TypeMeta) {
		return checkLastPage(list)
	}
	header, err := readWholeSnapshot(list, items)
	if err != nil {
		return err
	}
	s.hasSnapshot, s.header.Now = true, later(s.header.Now, header.TakenAt)
	s.header.Gaps = append(s.header.Gaps, header.Gaps...)
	s.header.Version = cmp.Or(header.ServerVersion, s.header.Version)
	return nil
}

func (s *savedCluster) Object(raw stream.Object) error {
	k, obj, err := decode(raw)
	if k == nil {
		return err
	}
	if obj.GetName() == "" {
		return noName(k.Kind)
	}
	if !s.inSnapshot {
		if err := checkWhole(obj); err != nil {
			return fmt.Errorf("%s: %w", describe(raw), err)
		}
		setNamespace(k, obj, metav1.NamespaceDefault)
		defaults.Apply(obj)
		s.header.Now = later(s.header.Now, latestTime(obj))
	}
	return s.add(k, obj)
}

func setNamespace(k *kind, obj object, fallback string) {
	if k.namespaced {
		obj.SetNamespace(cmp.Or(obj.GetNamespace(), fallback))
	} else {
		obj.SetNamespace("")
	}
}

// checkWhole catches a last YAML document that lost its end, as far as that shows.
func checkWhole(obj object) error {
	if spec := podSpecOf(obj); spec != nil && len(spec.Containers) == 0 {
		return errors.New("it has no containers: was it cut off?")
	}
	stored := obj.GetUID() != "" && obj.GetResourceVersion() != ""
	if pod, ok := obj.(*corev1.Pod); ok && stored && pod.Status.Phase == "" {
		return errors.New("it comes from a cluster but has no status.phase: was it cut off?")
	}
	return nil
}

func checkLastPage(list stream.Object) error {
	var page struct {
		Metadata metav1.ListMeta `json:"metadata"`
	}
	if err := unmarshal(list.JSON, &page); err != nil {
		return err
	}
	if page.Metadata.Continue != "" {
		return fmt.Errorf("the %s is only one page of a longer list (metadata.continue is set)", list.Kind)
	}
	return nil
}
