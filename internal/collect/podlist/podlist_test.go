package podlist_test

import (
	"bytes"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/randfill"

	"github.com/elbowroom/elbowroom/internal/collect/podlist"
	"github.com/elbowroom/elbowroom/internal/collect/trim"
)

var codec = protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)

// page has pods with every field filled at random, each followed by a sibling.
func page(tb testing.TB, seed int64) []byte {
	tb.Helper()
	random := randfill.NewWithSeed(seed).NilChance(0.3).NumElements(1, 2).Funcs(
		func(q *resource.Quantity, c randfill.Continue) {
			*q = *resource.NewQuantity(c.Int63n(3), resource.DecimalSI)
		},
		func(c *corev1.PodConditionType, _ randfill.Continue) { *c = corev1.PodReady },
		// The API server allows a volume one source.
		func(v *corev1.VolumeSource, c randfill.Continue) {
			if c.FillNoCustom(v); v.Projected != nil {
				*v = corev1.VolumeSource{Projected: v.Projected}
			}
		},
	)
	list := &corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}, ListMeta: metav1.ListMeta{Continue: "more"}}
	for range 3 {
		var pod, other corev1.Pod
		random.Fill(&pod)
		random.Fill(&other)
		for i := range min(len(pod.Spec.Containers), len(pod.Status.ContainerStatuses)) {
			pod.Status.ContainerStatuses[i].Name = pod.Spec.Containers[i].Name
		}
		sibling := *pod.DeepCopy()
		sibling.Name, sibling.DeletionTimestamp, sibling.Spec.NodeName = other.Name, other.DeletionTimestamp, other.Spec.NodeName
		sibling.Annotations, sibling.Status.Conditions = map[string]string{"elbowroom.dev/own": other.Name}, other.Status.Conditions
		list.Items = append(list.Items, pod, sibling)
	}
	var answer bytes.Buffer
	if err := codec.Encode(list, &answer); err != nil {
		tb.Fatal(err)
	}
	return answer.Bytes()
}

func TestPodsComeOutAsFromTheGeneralDecoder(t *testing.T) {
	var decoder podlist.Decoder
	for seed := range int64(100) {
		answer := page(t, seed)
		var want corev1.PodList
		if _, _, err := codec.Decode(answer, nil, &want); err != nil {
			t.Fatal(err)
		}
		got, meta, err := decoder.Decode(answer)
		if err != nil || meta.Continue != "more" || len(got) != len(want.Items) {
			t.Fatalf("seed %d: got %d pods, %+v and %v", seed, len(got), meta, err)
		}
		clear(answer)
		for i := range got {
			trim.Object(got[i])
			trim.Object(&want.Items[i])
		}
		for i := range got {
			if !equality.Semantic.DeepEqual(got[i], &want.Items[i]) {
				t.Fatalf("seed %d, pod %d: %s", seed, i, cmp.Diff(&want.Items[i], got[i]))
			}
		}
	}
}

func TestAPageThatWasCutOffIsAnError(t *testing.T) {
	answer := page(t, 1)
	if _, _, err := new(podlist.Decoder).Decode(answer[:len(answer)/2]); err == nil {
		t.Error("half a page was accepted")
	}
}
