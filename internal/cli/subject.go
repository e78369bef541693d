package cli

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// builtInKind is a kind that has pods, with kubectl's short name for it.
type builtInKind struct{ kind, group, short string }

var builtInKinds = []builtInKind{
	{snapshot.KindDeployment, "apps", "deploy"},
	{snapshot.KindStatefulSet, "apps", "sts"},
	{snapshot.KindDaemonSet, "apps", "ds"},
	{snapshot.KindReplicaSet, "apps", "rs"},
	{snapshot.KindPod, "", "po"},
	{"Job", "batch", "job"},
	{"CronJob", "batch", "cj"},
	{"ReplicationController", "", "rc"},
}

func (k builtInKind) resource() schema.GroupVersionResource {
	plural, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Group: k.group, Version: "v1", Kind: k.kind})
	return plural
}

// spells reports whether a word is a kind's singular or plural, in any letter case.
func spells(word, kind string) bool {
	plural, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Kind: kind})
	return strings.EqualFold(word, kind) || strings.EqualFold(word, plural.Resource)
}

// findBuiltIn takes kubectl's spellings: deploy, Deployments, deployment.apps, deployments.v1.apps.
func findBuiltIn(typed string) (builtInKind, bool) {
	word, group, _ := strings.Cut(strings.ToLower(typed), ".")
	group = strings.TrimPrefix(strings.TrimPrefix(group, "v1"), ".")
	for _, k := range builtInKinds {
		if (word == k.short || spells(word, k.kind)) && (group == "" || group == k.group) {
			return k, true
		}
	}
	return builtInKind{}, false
}

// subject is an object as the user named it.
type subject struct{ kind, name string }

// parseSubject takes KIND/NAME or KIND NAME, and gives nil for no arguments.
func parseSubject(args []string) (*subject, error) {
	if len(args) == 0 {
		return nil, nil
	}
	parts := strings.Split(strings.Join(args, "/"), "/")
	if len(parts) != 2 || parts[0] == "" || parts[1] == "" {
		return nil, usagef("%q is not one KIND/NAME, such as deployment/web", strings.Join(args, " "))
	}
	return &subject{kind: parts[0], name: parts[1]}, nil
}

func (n *subject) String() string {
	if k, ok := findBuiltIn(n.kind); ok {
		return k.kind + "/" + n.name
	}
	return n.kind + "/" + n.name
}

// find gives the top owners that the name leads to, in one namespace or, if that is empty, in all.
func (n *subject) find(s *snapshot.Snapshot, namespace string) []*snapshot.Workload {
	k, builtIn := findBuiltIn(n.kind)
	word, _, grouped := strings.Cut(n.kind, ".")
	var found []*snapshot.Workload
	for _, w := range s.Workloads {
		if namespace != "" && w.Namespace != namespace {
			continue
		}
		// An owner of another API group is known only from references to it, so it has no Meta.
		named := w.Name == n.name && spells(word, w.Kind) && (!grouped || !builtIn && w.Meta == nil)
		if named || builtIn && leadsTo(s, v1alpha1.Reference{Kind: k.kind, Namespace: w.Namespace, Name: n.name}, w) {
			found = append(found, w)
		}
	}
	if len(found) == 0 && k.kind == snapshot.KindPod {
		return ownersOfFinished(s, namespace, n.name)
	}
	return found
}

// leadsTo reports whether ref is w, or a pod, ReplicaSet or Job below it.
func leadsTo(s *snapshot.Snapshot, ref v1alpha1.Reference, w *snapshot.Workload) bool {
	return s.Workload(ref) == w || slices.ContainsFunc(w.Pods, func(pod *snapshot.Pod) bool {
		owner := metav1.GetControllerOfNoCopy(pod)
		return ref.Kind == snapshot.KindPod && pod.Name == ref.Name ||
			// The ReplicaSet or Job may not have been read.
			owner != nil && owner.Kind == ref.Kind && owner.Name == ref.Name && w.Kind != ref.Kind
	})
}

// ownersOfFinished serves the name of an evicted or completed pod, which belongs to no Workload.
func ownersOfFinished(s *snapshot.Snapshot, namespace, name string) []*snapshot.Workload {
	var found []*snapshot.Workload
	for _, pod := range s.Objects.Pods {
		owner := metav1.GetControllerOfNoCopy(pod)
		if owner == nil || pod.Name != name || namespace != "" && pod.Namespace != namespace {
			continue
		}
		if w := s.Workload(v1alpha1.Reference{Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name}); w != nil {
			found = append(found, w)
		}
	}
	return found
}

// missing explains why find gave nothing.
func (n *subject) missing(s *snapshot.Snapshot, namespace string) error {
	where := "any namespace"
	if namespace != "" {
		where = "namespace " + namespace
	}
	if elsewhere := n.find(s, ""); len(elsewhere) > 0 {
		return fmt.Errorf("%s was not found in %s; try -n %s", n, where, elsewhere[0].Namespace)
	}
	k, builtIn := findBuiltIn(n.kind)
	switch {
	case !builtIn || k.kind == "CronJob":
		return fmt.Errorf("no pod in %s belongs to %s", where, n)
	case s.Unread(k.resource().Resource, namespace):
		return fmt.Errorf("%s was not found in %s, but not all %s could be read", n, where, k.resource().Resource)
	case k.kind == snapshot.KindPod:
		return fmt.Errorf("%s was not found in %s, or has finished", n, where)
	default:
		return fmt.Errorf("%s was not found in %s", n, where)
	}
}
