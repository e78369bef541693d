package cli

import (
	"cmp"
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/internal/collect"
	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/policy"
	"github.com/elbowroom/elbowroom/internal/predict"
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
	s, planned := inventory.WithPools(manifest).Snapshot(), snapshot.New(manifest.Objects, snapshot.Capacity{})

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
	findings := lists.Filter(predict.Findings(s, manifest.Objects, rules), func(f finding.Finding) bool { return within.includes(f.Subject) })
	diagnosis := newDiagnosis(s, findings, phrase)
	diagnosis.Predicted = true
	progress.stop()
	if err := a.writeDiagnosis(o, diagnosis); err != nil {
		return err
	}
	a.noteManifest(s, planned, len(manifest.NodePools))
	return outcome(diagnosis)
}

// noteManifest points out the two ways in which a clean prediction can be about the wrong thing.
func (a *app) noteManifest(s, planned *snapshot.Snapshot, pools int) {
	if len(planned.Workloads) == 0 && pools == 0 {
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
