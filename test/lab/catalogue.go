package lab

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	karpenterv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// instanceType and offering are the file format of Karpenter's KWOK provider.
// Importing its own types would change Karpenter's global list of well-known
// labels, under the code that the lab is there to test.
type instanceType struct {
	Name             string              `json:"name"`
	Architecture     string              `json:"architecture"`
	OperatingSystems []corev1.OSName     `json:"operatingSystems"`
	Resources        corev1.ResourceList `json:"resources"`
	Offerings        []offering          `json:"offerings"`
}

type offering struct {
	Price        float64
	Requirements []corev1.NodeSelectorRequirement
}

// catalogue lists what Karpenter can launch. The shapes are those of AWS. The
// prices resemble its own, but no two families tie, so choices are repeatable.
func catalogue() []instanceType {
	families := []struct {
		name        string
		gibPerCPU   int
		pricePerCPU float64
	}{{"c5", 2, 0.0425}, {"c6i", 2, 0.044}, {"m5", 4, 0.048}, {"m6i", 4, 0.05}, {"r5", 8, 0.063}}
	sizes := []struct {
		name string
		cpus int
	}{{"large", 2}, {"xlarge", 4}, {"2xlarge", 8}, {"4xlarge", 16}}

	var all []instanceType
	for _, family := range families {
		for _, size := range sizes {
			all = append(all, instanceType{
				Name:             family.name + "." + size.name,
				Architecture:     karpenterv1.ArchitectureAmd64,
				OperatingSystems: []corev1.OSName{corev1.Linux},
				Resources: corev1.ResourceList{
					corev1.ResourceCPU:              *resource.NewQuantity(int64(size.cpus), resource.DecimalSI),
					corev1.ResourceMemory:           resource.MustParse(fmt.Sprintf("%dGi", size.cpus*family.gibPerCPU)),
					corev1.ResourceEphemeralStorage: resource.MustParse("20Gi"),
				},
				Offerings: offerings(family.pricePerCPU * float64(size.cpus)),
			})
		}
	}
	return all
}

func offerings(onDemandPrice float64) []offering {
	const spotShare = 0.4
	var all []offering
	for _, zone := range []string{"zone-a", "zone-b", "zone-c"} {
		offer := func(capacityType string, price float64) offering {
			return offering{Price: price, Requirements: []corev1.NodeSelectorRequirement{
				{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{zone}},
				{Key: karpenterv1.CapacityTypeLabelKey, Operator: corev1.NodeSelectorOpIn, Values: []string{capacityType}},
			}}
		}
		all = append(all,
			offer(karpenterv1.CapacityTypeOnDemand, onDemandPrice),
			offer(karpenterv1.CapacityTypeSpot, onDemandPrice*spotShare))
	}
	return all
}
