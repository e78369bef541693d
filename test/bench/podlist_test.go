package bench

import (
	"bytes"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/elbowroom/elbowroom/internal/collect"
	"github.com/elbowroom/elbowroom/internal/collect/podlist"
	"github.com/elbowroom/elbowroom/internal/lists"
)

// BenchmarkPodList shows what the decoder of collect/podlist saves on 30,000 pods, against the generated one.
func BenchmarkPodList(b *testing.B) {
	p, codec := population{nodes: 1000}.load(b), protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)
	list := &corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}}
	for n := range p.apps() {
		for _, pod := range p.appAt(n).pods {
			list.Items = append(list.Items, *pod)
		}
	}
	var answer bytes.Buffer
	must(b, codec.Encode(list, &answer))
	run := func(name string, decode func() ([]*corev1.Pod, error)) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				pods, err := decode()
				must(b, err)
				for _, pod := range pods {
					collect.Trim(pod)
				}
			}
		})
	}
	run("podlist", func() ([]*corev1.Pod, error) {
		pods, _, err := new(podlist.Decoder).Decode(answer.Bytes())
		return pods, err
	})
	run("generated", func() ([]*corev1.Pod, error) {
		var decoded corev1.PodList
		_, _, err := codec.Decode(answer.Bytes(), nil, &decoded)
		return lists.Pointers(decoded.Items), err
	})
}
