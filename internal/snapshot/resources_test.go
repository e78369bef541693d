package snapshot_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// resources reads "cpu=1 memory=1Gi".
func resources(text string) snapshot.Resources {
	list := corev1.ResourceList{}
	for field := range strings.FieldsSeq(text) {
		name, amount, _ := strings.Cut(field, "=")
		list[corev1.ResourceName(name)] = resource.MustParse(amount)
	}
	return snapshot.ResourcesOf(list)
}

func worded(r snapshot.Resources) string {
	var amounts []string
	for name, amount := range r.All() {
		amounts = append(amounts, snapshot.Amount(name, amount))
	}
	return strings.Join(amounts, ", ")
}

func TestArithmeticLeavesItsOperandsAlone(t *testing.T) {
	a, b := resources("cpu=1.5 gpu=2 pods=1"), resources("cpu=500m fpga=1 gpu=1 memory=1Gi")
	equal(t, "plus", worded(a.Plus(b)), "2000m cpu, 1Gi memory, 1 pod slot, 1 fpga, 3 gpu")
	equal(t, "minus", worded(a.Minus(b)), "1000m cpu, 1 pod slot, 1 gpu")
	equal(t, "below zero", a.Minus(b).Get("fpga"), -1)
	equal(t, "beyond", worded(b.Beyond(a)), "1Gi memory, 1 fpga")
	equal(t, "with", a.With("gpu", 7).Get("gpu"), 7)
	equal(t, "a", worded(a), "1500m cpu, 1 pod slot, 2 gpu")
	equal(t, "b, by way of a list", worded(snapshot.ResourcesOf(b.List())), "500m cpu, 1Gi memory, 1 fpga, 1 gpu")
}

func TestFitsIn(t *testing.T) {
	for _, test := range []struct {
		need, free string
		want       bool
	}{
		{"cpu=1 memory=1Gi pods=1 gpu=1", "cpu=1 memory=1Gi pods=1 gpu=1", true},
		{"cpu=1001m", "cpu=1", false},
		{"cpu=0.0001", "", false},
		{"memory=1Gi", "memory=1G", false},
		{"pods=1", "cpu=1", false},
		{"gpu=1", "cpu=1", false},
		{"cpu=0 gpu=0", "cpu=-1 memory=-1 pods=-1 gpu=-1", true},
	} {
		equal(t, test.need+" in "+test.free, resources(test.need).FitsIn(resources(test.free)), test.want)
	}
}

func TestAmount(t *testing.T) {
	for text, want := range map[string]string{
		"pods=2":                "2 pod slots",
		"memory=1G":             "953Mi memory",
		"memory=512Ki":          "512Ki memory",
		"hugepages-2Mi=4Mi":     "4Mi hugepages-2Mi",
		"ephemeral-storage=2Gi": "2Gi ephemeral-storage",
	} {
		equal(t, text, worded(resources(text)), want)
	}
	equal(t, "overcommitted", snapshot.Amount(corev1.ResourceCPU, -200), "0m cpu")
}
