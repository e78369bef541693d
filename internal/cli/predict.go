package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/elbowroom/elbowroom/internal/collect"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/predict"
	"github.com/elbowroom/elbowroom/internal/preflight"
	"github.com/elbowroom/elbowroom/internal/proof"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// predict is diagnose --with. As for kubectl apply, the namespace is the one
// for objects that name none. It hides no finding: a change can harm any namespace.
func (a *app) predict(ctx context.Context, o *diagnoseOptions, named *subject, rules policy.Policy) error {
	namespace, err := a.namespace(&o.source)
	if err != nil {
		return err
	}
	manifest, err := collect.FromManifests(o.manifests, a.in, cmp.Or(namespace, metav1.NamespaceDefault))
	if err != nil {
		return err
	}
	progress := a.startProgress()
	defer progress.stop()
	inventory, err := a.read(ctx, &o.source, progress)
	if err != nil {
		return err
	}
	progress.set("Trying the manifest out")
	s, change := inventory.Snapshot(), manifest.Against(inventory)
	planned := plannedBy(change)

	within, phrase := scope{}, "if the manifest is applied"
	if named != nil {
		if o.allNamespaces {
			namespace = ""
		}
		if within.subjects = named.find(planned, ""); within.subjects == nil {
			within.subjects = named.find(s, namespace)
		}
		if within.subjects == nil {
			return fmt.Errorf("%w, and is not in the manifest", named.missing(s, namespace))
		}
		phrase = fmt.Sprint(within, " ", phrase)
	}
	var asked client.Client
	if o.live() {
		if asked, err = a.cluster.quietClient(); err != nil {
			return err
		}
	}
	if change.Refusals, err = preflight.Refusals(ctx, asked, s, manifest); err != nil {
		return err
	}
	findings := lists.Filter(predict.Findings(s, change, rules, proof.Patches), func(f finding.Finding) bool { return within.includes(f.Subject) })
	diagnosis := newDiagnosis(s, findings, phrase)
	gaps, judged := predict.Gaps(s, change)
	judged = judged || len(manifest.NodePools)+len(manifest.NodeClasses.EC2)+len(manifest.NodeClasses.AKS)+len(manifest.NodeClasses.AutoMode) > 0
	diagnosis.Predicted, diagnosis.Gaps = true, slices.Concat(diagnosis.Gaps, gaps)
	diagnosis.Inconclusive = diagnosis.Inconclusive || manifest.Misspelt || len(gaps) > 0 && !judged
	progress.stop()
	if err := a.writeDiagnosis(o, diagnosis); err != nil {
		return err
	}
	a.noteManifest(s, planned, judged)
	return outcome(diagnosis)
}

// plannedBy links a manifest's workloads. A pod of its own stands for each Holder.
func plannedBy(manifest snapshot.Manifest) *snapshot.Snapshot {
	objects := manifest.Objects
	for _, holder := range manifest.Holders {
		owner := metav1.OwnerReference{APIVersion: holder.APIVersion, Kind: holder.Kind, Name: holder.Meta.Name, Controller: new(true)}
		objects.Pods = append(slices.Clip(objects.Pods), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: holder.Meta.Namespace, OwnerReferences: []metav1.OwnerReference{owner}}})
	}
	return snapshot.New(objects, snapshot.Capacity{})
}

// noteManifest points out the two ways in which a clean prediction can be about the wrong thing.
func (a *app) noteManifest(s, planned *snapshot.Snapshot, judged bool) {
	if !judged {
		a.notef("warning: the manifest holds no workload and no NodePool.")
	}
	seen := map[string]bool{}
	for _, w := range planned.Workloads {
		if !seen[w.Namespace] && !hasNamespace(s, w.Namespace) {
			a.notef("warning: namespace %s was not found, so its workloads were judged as a first install.", w.Namespace)
		}
		seen[w.Namespace] = true
	}
}
