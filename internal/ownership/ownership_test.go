package ownership_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/internal/ownership"
)

func TestToolNamesWhatWouldRevertAnEdit(t *testing.T) {
	const managedBy, instance = "app.kubernetes.io/managed-by", "app.kubernetes.io/instance"
	type set = map[string]string
	for name, test := range map[string]struct {
		object metav1.ObjectMeta
		want   string
	}{
		"applied by hand":          {metav1.ObjectMeta{Labels: set{"team": "a"}}, ""},
		"Argo CD's annotation":     {metav1.ObjectMeta{Annotations: set{"argocd.argoproj.io/tracking-id": "x"}}, "Argo CD"},
		"Argo CD's old label":      {metav1.ObjectMeta{Labels: set{instance: "x"}}, "Argo CD"},
		"Helm sets that label too": {metav1.ObjectMeta{Labels: set{instance: "x", managedBy: "helm"}}, "Helm"},
		"Flux running Helm":        {metav1.ObjectMeta{Labels: set{"helm.toolkit.fluxcd.io/name": "x"}, Annotations: set{"meta.helm.sh/release-name": "x"}}, "Flux"},
		"EKS":                      {metav1.ObjectMeta{Labels: set{managedBy: "EKS"}}, "the cloud"},
		"an unknown tool":          {metav1.ObjectMeta{Labels: set{managedBy: "pulumi"}}, "pulumi"},
		"a controller":             {metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{Controller: new(true)}}}, "its owner"},
		"Terraform":                {metav1.ObjectMeta{ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "karpenter"}, {Manager: "terraform-provider-kubectl_v1"}}}, "Terraform"},
		"Pulumi":                   {metav1.ObjectMeta{ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "pulumi-kubernetes-1a2b"}}}, "Pulumi"},
		"a mere owner":             {metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{Name: "x"}}}, ""},
	} {
		if got := ownership.Tool(&test.object); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

// Trimming keeps annotations by IsSign, so it has to cover those that Tool reads.
func TestIsSignAgreesWithTool(t *testing.T) {
	for key, want := range map[string]bool{
		"meta.helm.sh/release-name": true, "kustomize.toolkit.fluxcd.io/name": true, "example.com/meta.helm.sh/": false, "team": false,
	} {
		read := ownership.Tool(&metav1.ObjectMeta{Annotations: map[string]string{key: "x"}}) != ""
		if got := ownership.IsSign(key); got != want || read != want {
			t.Errorf("%s: a sign is %t, read is %t, want %t", key, got, read, want)
		}
	}
}
