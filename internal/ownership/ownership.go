// Package ownership tells from an object's metadata which tool applies it. The objects are trimmed
// by the same list, so a plan that is made from a snapshot and a write that reads the object agree.
package ownership

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/internal/lists"
)

const labelManagedBy = "app.kubernetes.io/managed-by"

// sign is the beginning of a key that a tool writes on what it applies.
type sign struct{ prefix, tool string }

var signs = []sign{
	{"argocd.argoproj.io/", "Argo CD"},
	{"kustomize.toolkit.fluxcd.io/", "Flux"},
	{"helm.toolkit.fluxcd.io/", "Flux"},
	{"meta.helm.sh/", "Helm"},
	{"addonmanager.kubernetes.io/", "the cloud"},
	{"kubernetes.azure.com/managedby", "the cloud"},
}

// IsSign reports whether Tool reads an annotation.
func IsSign(key string) bool {
	return slices.ContainsFunc(signs, func(s sign) bool { return strings.HasPrefix(key, s.prefix) })
}

// ToolsEntries keeps the names of the field managers that Tool reads. These tools leave no other sign.
func ToolsEntries(all []metav1.ManagedFieldsEntry) (kept []metav1.ManagedFieldsEntry) {
	for _, entry := range all {
		if managerTool(entry.Manager) != "" {
			kept = append(kept, metav1.ManagedFieldsEntry{Manager: entry.Manager})
		}
	}
	return kept
}

func managerTool(manager string) string {
	return lists.Find([]string{"Terraform", "Pulumi"}, func(tool string) bool { return strings.HasPrefix(strings.ToLower(manager), strings.ToLower(tool)) })
}

// Tool names what would revert an edit of an object, or is empty.
func Tool(object metav1.Object) string {
	labels := object.GetLabels()
	for _, s := range signs {
		if hasPrefix(labels, s.prefix) || hasPrefix(object.GetAnnotations(), s.prefix) {
			return s.tool
		}
	}
	if entries := ToolsEntries(object.GetManagedFields()); len(entries) > 0 {
		return managerTool(entries[0].Manager)
	}
	switch managedBy := labels[labelManagedBy]; {
	case strings.EqualFold(managedBy, "Helm"):
		return "Helm"
	case strings.EqualFold(managedBy, "eks"):
		return "the cloud"
	case hasPrefix(labels, "app.kubernetes.io/instance"):
		// Argo CD's tracking label before version 3.
		return "Argo CD"
	case metav1.GetControllerOfNoCopy(object) != nil:
		return "its owner"
	default:
		return managedBy
	}
}

func hasPrefix(entries map[string]string, prefix string) bool {
	for key := range entries {
		if strings.HasPrefix(key, prefix) {
			return true
		}
	}
	return false
}
