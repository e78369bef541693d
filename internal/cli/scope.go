package cli

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// scope is the part of a cluster that is reported on. The zero value is all of it.
type scope struct {
	namespace string
	// subjects is nil unless the user named one. It has several where several namespaces have that name.
	subjects []*snapshot.Workload
}

// newScope refuses what does not exist, so that a typing mistake never reads as good news.
func newScope(s *snapshot.Snapshot, namespace string, named *subject) (scope, error) {
	within := scope{namespace: namespace}
	switch {
	case namespace != "" && !hasNamespace(s, namespace):
		if s.Unread("namespaces", namespace) {
			return within, fmt.Errorf("nothing was found in namespace %s, and whether it exists could not be read", namespace)
		}
		return within, fmt.Errorf("namespace %s was not found", namespace)
	case named != nil:
		if within.subjects = named.find(s, namespace); within.subjects == nil {
			return within, named.missing(s, namespace)
		}
	}
	return within, nil
}

// hasNamespace also goes by the workloads, since saved objects seldom include their Namespaces.
func hasNamespace(s *snapshot.Snapshot, name string) bool {
	return slices.ContainsFunc(s.Namespaces, func(n *corev1.Namespace) bool { return n.Name == name }) ||
		slices.ContainsFunc(s.Workloads, func(w *snapshot.Workload) bool { return w.Namespace == name })
}

func (c scope) includes(ref v1alpha1.Reference) bool {
	if c.subjects != nil {
		return slices.ContainsFunc(c.subjects, func(w *snapshot.Workload) bool { return snapshot.CompareReferences(w.Reference, ref) == 0 })
	}
	return c.namespace == "" || ref.Namespace == c.namespace || ref.Kind == "Namespace" && ref.Name == c.namespace
}

func (c scope) workloads(s *snapshot.Snapshot) []*snapshot.Workload {
	return lists.Filter(s.Workloads, func(w *snapshot.Workload) bool { return c.includes(w.Reference) })
}

// String ends a sentence such as "No findings ...".
func (c scope) String() string {
	switch {
	case len(c.subjects) == 1:
		return fmt.Sprintf("for %s in %s", c.subjects[0], c.subjects[0].Namespace)
	case len(c.subjects) > 1:
		return fmt.Sprintf("for %s in %d namespaces", c.subjects[0], len(c.subjects))
	case c.namespace != "":
		return "in namespace " + c.namespace
	default:
		return "across all namespaces"
	}
}
