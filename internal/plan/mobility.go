package plan

import (
	"fmt"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/fit"
	"github.com/elbowroom/elbowroom/internal/marks"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/snapshot"
	"github.com/elbowroom/elbowroom/internal/steer"
)

const hashLabel = appsv1.DefaultDeploymentUniqueLabelKey

// mustRead are the resources without which a move cannot be shown to be safe.
var mustRead = []string{
	"deployments", "replicasets", "statefulsets", "daemonsets", "replicationcontrollers",
	"poddisruptionbudgets", "services", "networkpolicies", "resourcequotas", "namespaces",
}

// Protection says what its owner has put on a pod to keep it where it is, or is empty.
func Protection(pod *corev1.Pod, now time.Time) string {
	if policy.OptsOut(pod) {
		return v1alpha1.AnnotationRepair + `: "false"`
	}
	if marks.OwnersAnnotation(pod, marks.SafeToEvict) == "false" {
		return marks.SafeToEvict + `: "false"`
	}
	value := marks.OwnersAnnotation(pod, marks.DoNotDisrupt)
	if value == "" || value == "false" {
		return ""
	}
	// Karpenter also takes a duration, which runs from the pod's start.
	if span, err := time.ParseDuration(value); err == nil && pod.Status.StartTime != nil && now.Sub(pod.Status.StartTime.Time) > span {
		return ""
	}
	return marks.DoNotDisrupt
}

// untouchable says why a pod may not be stopped by any means, or is empty.
func (p *planner) untouchable(pod *snapshot.Pod) string {
	w := pod.Workload
	switch {
	case w.Kind == snapshot.KindPod:
		return fmt.Sprintf("%s has no controller that would replace it", w)
	case w.Deployment == nil && w.StatefulSet == nil || w.Deployment != nil && len(w.ReplicaSets) == 0:
		return fmt.Sprintf("%s is not moved: only the pods of Deployments and StatefulSets are", w)
	case w != p.subject && (p.Wishes(w).OptedOut || p.Policy.Excludes(w.Namespace)):
		return fmt.Sprintf("%s has opted out, or its namespace is excluded", w)
	}
	if mark := Protection(pod.Pod, p.Snapshot.Now); mark != "" {
		return fmt.Sprintf("the pods of %s are marked %s", w, mark)
	}
	if node := p.state.NodeOf(pod); node != nil && !fit.Usable(node) {
		return fmt.Sprintf("%s is cordoned, being drained or not Ready, and is left to whoever drains it", node.Name)
	}
	if i := slices.IndexFunc(mustRead, func(resource string) bool { return p.Snapshot.Unread(resource, w.Namespace) }); i >= 0 {
		return fmt.Sprintf("%s could not be read, so no move can be shown to be safe", mustRead[i])
	}
	if p.Snapshot.Unread("pods", "") || p.Snapshot.Unread("nodes", "") {
		return "not all pods and nodes could be read, so free room is not known"
	}
	if cause := p.state.Check(pod).Unmodelled(); cause != "" {
		return fmt.Sprintf("%s is not moved: %s, which is not modelled", w, cause)
	}
	return ""
}

// immobile says why a pod may not be relocated now, or is empty.
func (p *planner) immobile(pod *snapshot.Pod) string {
	w := pod.Workload
	if why := p.untouchable(pod); why != "" {
		return why
	}
	if why := w.Unsettled(); why != "" {
		return fmt.Sprintf("%s is not moved while %s", w, why)
	}
	if p.Available(w) < w.Desired() {
		return fmt.Sprintf("%s is not moved until all its replicas are available", w)
	}
	if why := p.runsOnce(pod); why != "" {
		if obstacle := p.cannotSpare(pod); obstacle != "" {
			return fmt.Sprintf("%s cannot run a pod twice (%s), and %s", w, why, obstacle)
		}
		return ""
	}
	if why := p.budgetObjects(pod, true); why != "" {
		return fmt.Sprintf("%s is not moved: %s", w, why)
	}
	if why := p.detachHarms(pod); why != "" {
		return fmt.Sprintf("%s is not moved: %s", w, why)
	}
	return ""
}

// runsOnce says why a pod's successor cannot start beside it, or is empty.
func (p *planner) runsOnce(pod *snapshot.Pod) string {
	w := pod.Workload
	if w.Deployment == nil {
		return "it is a " + w.Kind
	}
	if w.Deployment.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return "its strategy is Recreate"
	}
	if surge, _ := w.Surge(); surge == 0 {
		return "its maxSurge is 0"
	}
	for _, name := range fit.ClaimNames(&pod.Spec) {
		claim := p.Snapshot.Claim(pod.Namespace, name)
		if claim == nil || !slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany) && !slices.Contains(claim.Spec.AccessModes, corev1.ReadOnlyMany) {
			return "its claim " + name + " is ReadWriteOnce"
		}
	}
	for _, v := range pod.Spec.Volumes {
		if v.AWSElasticBlockStore != nil || v.GCEPersistentDisk != nil || v.AzureDisk != nil || v.ISCSI != nil || v.RBD != nil || v.Cinder != nil || v.FC != nil {
			return "its volume " + v.Name + " is a disk"
		}
	}
	return ""
}

// cannotSpare says why a Ready pod may not be stopped before its successor runs, or is empty.
func (p *planner) cannotSpare(pod *snapshot.Pod) string {
	w := pod.Workload
	wishes := p.Wishes(w)
	switch {
	case w != p.subject && !p.Policy.Consents(wishes):
		return fmt.Sprintf(`it has not agreed to an eviction with %s: "true"`, v1alpha1.AnnotationRepair)
	case w.ReadyCount() < 2 && !wishes.AllowDowntime:
		return fmt.Sprintf(`its last Ready replica is stopped only with %s: "true"`, v1alpha1.AnnotationAllowDowntime)
	default:
		return p.budgetObjects(pod, false)
	}
}

// budgetObjects says why the Eviction API would refuse the pod, with or without a surplus replica running.
func (p *planner) budgetObjects(pod *snapshot.Pod, surplus bool) string {
	budgets := slices.DeleteFunc(slices.Clone(p.Snapshot.DisruptionBudgets), func(b *policyv1.PodDisruptionBudget) bool {
		return b.Namespace != pod.Namespace || !fit.Selects(b.Spec.Selector, pod.Labels)
	})
	if len(budgets) > 1 {
		return fmt.Sprintf("PodDisruptionBudgets %s and %s both cover it, and the Eviction API refuses such a pod", budgets[0].Name, budgets[1].Name)
	}
	for _, b := range budgets {
		if surplus && b.Status.CurrentHealthy < b.Status.DesiredHealthy || !surplus && b.Status.DisruptionsAllowed < 1 {
			return fmt.Sprintf("PodDisruptionBudget %s allows no eviction (%d healthy, %d required)", b.Name, b.Status.CurrentHealthy, b.Status.DesiredHealthy)
		}
	}
	return ""
}

// detachHarms says what would treat the pod differently once it has lost its hash label, or is empty.
func (p *planner) detachHarms(pod *snapshot.Pod) string {
	bare := maps.Clone(pod.Labels)
	delete(bare, hashLabel)
	tellsApart := func(selector *metav1.LabelSelector) bool {
		return steer.Mentions(selector, hashLabel) && fit.Selects(selector, pod.Labels) != fit.Selects(selector, bare)
	}
	for _, service := range p.Snapshot.Services {
		if service.Namespace == pod.Namespace && tellsApart(&metav1.LabelSelector{MatchLabels: service.Spec.Selector}) {
			return fmt.Sprintf("Service %s selects on %s", service.Name, hashLabel)
		}
	}
	for _, budget := range p.Snapshot.DisruptionBudgets {
		if budget.Namespace == pod.Namespace && tellsApart(budget.Spec.Selector) {
			return fmt.Sprintf("PodDisruptionBudget %s selects on %s", budget.Name, hashLabel)
		}
	}
	for _, network := range p.Snapshot.NetworkPolicies {
		if slices.ContainsFunc(podSelectors(network, pod.Namespace), tellsApart) {
			return fmt.Sprintf("NetworkPolicy %s selects on %s", network.Name, hashLabel)
		}
	}
	if adopter := p.adopter(pod.Namespace, bare); adopter != "" {
		return adopter + " would adopt the old pod"
	}
	return ""
}

// podSelectors lists a policy's selectors that may apply to pods of a namespace.
func podSelectors(network *networkingv1.NetworkPolicy, namespace string) []*metav1.LabelSelector {
	var selectors []*metav1.LabelSelector
	var peers []networkingv1.NetworkPolicyPeer
	if network.Namespace == namespace {
		selectors = append(selectors, &network.Spec.PodSelector)
	}
	for _, rule := range network.Spec.Ingress {
		peers = append(peers, rule.From...)
	}
	for _, rule := range network.Spec.Egress {
		peers = append(peers, rule.To...)
	}
	for _, peer := range peers {
		if network.Namespace == namespace || peer.NamespaceSelector != nil {
			selectors = append(selectors, peer.PodSelector)
		}
	}
	return selectors
}

// adopter names a controller that takes over ownerless pods with these labels. StatefulSets also go by name, and so never do.
func (p *planner) adopter(namespace string, labels map[string]string) string {
	var adopters []string
	consider := func(kind string, meta *metav1.ObjectMeta, selector *metav1.LabelSelector) {
		if meta.Namespace == namespace && fit.Selects(selector, labels) {
			adopters = append(adopters, kind+" "+meta.Name)
		}
	}
	for _, set := range p.Snapshot.LooseSets {
		consider("ReplicaSet", &set.ObjectMeta, set.Spec.Selector)
	}
	for _, set := range p.Snapshot.DaemonSets {
		consider("DaemonSet", &set.ObjectMeta, set.Spec.Selector)
	}
	for _, job := range p.Snapshot.Jobs {
		consider("Job", &job.ObjectMeta, job.Spec.Selector)
	}
	for _, c := range p.Snapshot.ReplicationControllers {
		consider("ReplicationController", &c.ObjectMeta, &metav1.LabelSelector{MatchLabels: c.Spec.Selector})
	}
	if len(adopters) == 0 {
		return ""
	}
	return slices.Min(adopters)
}
