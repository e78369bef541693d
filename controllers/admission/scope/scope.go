// Package scope tells the API server which pods the webhook may change, so that no other pod waits for a controller that hangs.
// The annotations are on workloads and Namespaces, where no selector sees them, so the controller keeps a match condition up to date.
package scope

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// An entry of the list is everything, a namespace, or NAMESPACE/KIND/NAME. The first two leave out DaemonSets, and the workloads that are listed as spared.
const (
	everything = "*"
	spared     = "!"
	// evictionsIn, followed by a namespace, has that namespace's evictions sent to their own webhook.
	evictionsIn = "~"
	// mostBytes is half of the length at which CEL refuses an expression.
	mostBytes = 50_000
)

func entryOf(workload v1alpha1.Reference) string {
	return workload.Namespace + "/" + workload.Kind + "/" + workload.Name
}

// covers reports whether the pods of an entry, which is no DaemonSet, are sent to the webhook.
func covers(list sets.Set[string], entry string) bool {
	namespace, _, _ := strings.Cut(entry, "/")
	return list.Has(entry) || !strings.HasPrefix(entry, evictionsIn) && !list.Has(spared+entry) && list.HasAny(everything, namespace)
}

// frame is what a condition says beside its list.
type frame struct {
	policy policy.Policy
	// namespace holds the placeholders.
	namespace string
	// lowest is policy.LowestPriority.
	lowest int32
}

// expression begins with the list, as JSON, so that it can be read back.
func (f frame) expression(list sets.Set[string]) string {
	entries, _ := json.Marshal([][]string{sets.List(shortened(list))}) // strings always encode
	return fmt.Sprintf(`%s.exists(listed, object.metadata.?ownerReferences.orValue([]).exists(owner,
  [request.namespace + "/" + (owner.kind == "ReplicaSet" && owner.name.contains("-") ?
    "Deployment/" + owner.name.substring(0, owner.name.lastIndexOf("-")) : owner.kind + "/" + owner.name)].exists(workload,
  workload in listed || !((%q + workload) in listed) &&
    (owner.kind == "DaemonSet" ? %s : %q in listed || request.namespace in listed)))) ||
request.namespace == %q && %q in object.metadata.?labels.orValue({})`, entries, spared, f.granted(), everything, f.namespace, marks.PlaceholderFor)
}

// evictions gives the condition of the eviction webhook, which sees no more of a pod than its namespace and name.
func (f frame) evictions(list sets.Set[string]) string {
	namespaces := []string{}
	for _, entry := range sets.List(list) {
		if namespace, is := strings.CutPrefix(entry, evictionsIn); is {
			namespaces = append(namespaces, namespace)
		}
	}
	if f.policy.Paused || f.policy.Surge.Workloads != v1alpha1.SurgeAnnotated || bytesOf(namespaces...) > mostBytes {
		return strconv.FormatBool(!f.policy.Paused)
	}
	written, _ := json.Marshal(namespaces) // strings always encode
	return fmt.Sprintf("request.namespace in %s", written)
}

// granted is true of the DaemonSets' pods that policy.GrantFor could raise. No list would have a new DaemonSet before its first pods come.
func (f frame) granted() string {
	var namespaces []string
	for _, glob := range f.policy.DaemonSets.Namespaces {
		expression, _ := policy.NamespaceRegexp(glob)
		namespaces = append(namespaces, expression)
	}
	if len(namespaces) == 0 || f.policy.Paused {
		return "false"
	}
	const priority = "object.spec.?priority.orValue(0)"
	granted := fmt.Sprintf("request.namespace.matches(%q) && %s < %d", "^("+strings.Join(namespaces, "|")+")$", priority, policy.DaemonSetPriority)
	if !f.policy.DaemonSets.Preempt {
		granted += fmt.Sprintf(` && (%s <= %d || object.spec.?preemptionPolicy.orValue("") == "Never")`, priority, f.lowest)
	}
	return granted
}

// listOf reads the list of an expression. It is nil for one that Elbowroom did not write.
func listOf(expression string) sets.Set[string] {
	var lists [][]string
	if json.NewDecoder(strings.NewReader(expression)).Decode(&lists) != nil || len(lists) != 1 {
		return nil
	}
	return sets.New(lists[0]...)
}

// shortened gives a list that fits and covers no less: with whole namespaces for their workloads, the largest first, or else with everything.
func shortened(list sets.Set[string]) sets.Set[string] {
	byNamespace := map[string][]string{}
	// No wider entry covers a DaemonSet. One is listed only while it is repaired.
	daemons := sets.New[string]()
	for entry := range list {
		namespace, rest, _ := strings.Cut(strings.TrimPrefix(entry, spared), "/")
		if strings.HasPrefix(rest, snapshot.KindDaemonSet+"/") && !strings.HasPrefix(entry, spared) {
			daemons.Insert(entry)
		} else {
			byNamespace[namespace] = append(byNamespace[namespace], entry)
		}
	}
	short, size := list.Clone(), bytesOf(list.UnsortedList()...)
	largestFirst := func(a, b string) int { return cmp.Or(len(byNamespace[b])-len(byNamespace[a]), cmp.Compare(a, b)) }
	for _, namespace := range slices.SortedFunc(maps.Keys(byNamespace), largestFirst) {
		if size <= mostBytes {
			break
		}
		short.Delete(byNamespace[namespace]...).Insert(namespace)
		size += bytesOf(namespace) - bytesOf(byNamespace[namespace]...)
	}
	if size > mostBytes {
		return daemons.Insert(everything)
	}
	return short
}

func bytesOf(entries ...string) (size int) {
	for _, entry := range entries {
		size += len(entry) + len(`"",`)
	}
	return size
}
