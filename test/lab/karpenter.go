package lab

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kwokapis "sigs.k8s.io/karpenter/kwok/apis"
	karpenterapis "sigs.k8s.io/karpenter/pkg/apis"
	karpenterv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// nodeClass is the KWOKNodeClass that every NodePool uses.
var nodeClass = karpenterv1.NodeClassReference{Group: kwokapis.Group, Kind: "KWOKNodeClass", Name: "default"}

func (c *Cluster) installKarpenterCRDs(ctx context.Context) error {
	crds := slices.Concat(karpenterapis.CRDs, kwokapis.CRDs)
	for _, crd := range crds {
		if err := c.Client.Create(ctx, crd.DeepCopy()); err != nil {
			return fmt.Errorf("installing %s: %w", crd.Name, err)
		}
	}
	// Karpenter exits if a kind is missing from discovery.
	for _, crd := range crds {
		err := c.await(ctx, crd.Name+" to be served", func(context.Context) error {
			served, err := c.Clientset.Discovery().ServerResourcesForGroupVersion(crd.Spec.Group + "/" + crd.Spec.Versions[0].Name)
			if err != nil {
				return err
			}
			if !slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == crd.Spec.Names.Plural }) {
				return errors.New("discovery does not list it")
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) startKarpenter(ctx context.Context) error {
	const catalogueFile = "instance-types.json"
	instanceTypes, err := json.Marshal(catalogue())
	if err != nil {
		return err
	}
	if err := c.writeFile(catalogueFile, instanceTypes); err != nil {
		return err
	}
	// A manifest, since the Go type has the side effect that catalogue.go avoids.
	err = c.Apply(ctx, fmt.Sprintf("apiVersion: %s/v1alpha1\nkind: %s\nmetadata: {name: %s}",
		nodeClass.Group, nodeClass.Kind, nodeClass.Name))
	if err != nil {
		return err
	}
	kubeconfig, err := c.KubeconfigFor(karpenter, superusers)
	if err != nil {
		return err
	}
	return c.serve(ctx, server{
		program: karpenter,
		// Karpenter has no flag for its kubeconfig.
		env: []string{"KUBECONFIG=" + kubeconfig},
		args: func(port string) ([]string, error) {
			return []string{
				"--instance-types-file-path=" + catalogueFile,
				"--health-probe-port=" + port,
				"--metrics-port=0", // Any free one.
				"--disable-leader-election=true",
				"--disable-cluster-state-observability=true",
				"--batch-idle-duration=300ms",
				"--batch-max-duration=2s",
				"--feature-gates=StaticCapacity=true",
			}, nil
		},
		probe: func(ctx context.Context, port string) error {
			return c.get(ctx, "http://"+net.JoinHostPort(loopback, port)+"/readyz")
		},
	}, freePort)
}

// NodePool describes a Karpenter NodePool. An empty list allows every value.
//
// Its nodes have 100m of CPU and 10Mi of memory reserved, and their
// kubernetes.io/hostname label differs from their name.
type NodePool struct {
	Name string // Default: default.
	// InstanceTypes are c5, c6i, m5, m6i and r5, from cheapest to dearest, each
	// in large, xlarge, 2xlarge and 4xlarge: "c5.large".
	InstanceTypes []string
	// Zones are zone-a, zone-b and zone-c.
	Zones []string
	// CapacityTypes are spot, which is cheaper, and on-demand.
	CapacityTypes []string
	// Requirements are added to those from the lists above.
	Requirements []karpenterv1.NodeSelectorRequirementWithMinValues
	// Labels and Taints go on the pool's nodes.
	Labels map[string]string
	Taints []corev1.Taint
	Limits corev1.ResourceList
	// Class is the node class. Default: the KWOK provider's.
	Class *karpenterv1.NodeClassReference
	// ConsolidateAfter is a duration such as "0s". Default: Never.
	ConsolidateAfter string
}

// AddNodePool creates a NodePool, and waits until it is Ready.
func (c *Cluster) AddNodePool(ctx context.Context, spec NodePool) error {
	if !c.opts.Karpenter && c.opts.AWS == "" {
		return errors.New("a NodePool needs a cluster started with Options.Karpenter")
	}
	pool, err := spec.Object()
	if err == nil {
		err = c.Client.Create(ctx, pool)
	}
	if err != nil {
		return fmt.Errorf("adding NodePool %s: %w", spec.Name, err)
	}
	return c.await(ctx, "NodePool "+pool.Name+" to be Ready", func(ctx context.Context) error {
		if err := c.Client.Get(ctx, client.ObjectKeyFromObject(pool), pool); err != nil {
			return err
		}
		if !pool.StatusConditions().Root().IsTrue() {
			return fmt.Errorf("its conditions are %v", pool.Status.Conditions)
		}
		return nil
	})
}

// Object gives the NodePool, for a test that has another program create it.
func (n NodePool) Object() (*karpenterv1.NodePool, error) {
	pool := &karpenterv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: cmp.Or(n.Name, "default")}}
	pool.Spec.Limits = karpenterv1.Limits(n.Limits)
	after := strconv.Quote(cmp.Or(n.ConsolidateAfter, karpenterv1.Never))
	if err := pool.Spec.Disruption.ConsolidateAfter.UnmarshalJSON([]byte(after)); err != nil {
		return nil, fmt.Errorf("ConsolidateAfter: %w", err)
	}

	template := &pool.Spec.Template
	template.Labels = n.Labels
	template.Spec.Taints = n.Taints
	template.Spec.NodeClassRef = cmp.Or(n.Class, &nodeClass)
	allow := func(key string, values ...string) {
		if len(values) > 0 {
			template.Spec.Requirements = append(template.Spec.Requirements,
				karpenterv1.NodeSelectorRequirementWithMinValues{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values})
		}
	}
	allow(corev1.LabelOSStable, "linux") // The list is required.
	allow(corev1.LabelInstanceTypeStable, n.InstanceTypes...)
	allow(corev1.LabelTopologyZone, n.Zones...)
	allow(karpenterv1.CapacityTypeLabelKey, n.CapacityTypes...)
	template.Spec.Requirements = append(template.Spec.Requirements, n.Requirements...)
	// The client decodes the answer into the object, which must not reach the caller's values.
	return pool.DeepCopy(), nil
}
