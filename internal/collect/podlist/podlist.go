// Package podlist decodes the API server's protobuf lists of pods, which are most of what a diagnosis reads.
// It gives what decoding and trimming each pod would, for a fraction of the work: it skips the bulk that would
// be trimmed, and decodes once what a pod has in common with the one before, which is usually its sibling.
package podlist

import (
	"bytes"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/internal/collect/trim"
)

// magic begins every protobuf answer.
var magic = []byte("k8s\x00")

// Field numbers of runtime.Unknown and PodList.
const (
	envelopeContent = 2
	listMetadata    = 1
	listItems       = 2
)

// IsProtobuf reports whether an answer is one for Decode.
func IsProtobuf(answer []byte) bool { return bytes.HasPrefix(answer, magic) }

// Decoder decodes the pages of one list.
type Decoder struct {
	// base is trimmed, and was decoded from lastCommon.
	base       corev1.Pod
	lastCommon []byte
	parts      parts
}

// Decode gives a page's pods, not wholly trimmed yet. They share their equal parts, and none of the answer's memory.
func (d *Decoder) Decode(answer []byte) (pods []*corev1.Pod, page metav1.ListMeta, err error) {
	err = eachField(bytes.TrimPrefix(answer, magic), func(envelope field) error {
		if envelope.number != envelopeContent {
			return nil
		}
		return eachField(envelope.content, func(f field) error {
			switch f.number {
			case listMetadata:
				return page.Unmarshal(f.content)
			case listItems:
				pod, err := d.pod(f.content)
				pods = append(pods, pod)
				return err
			default:
				return nil
			}
		})
	})
	return pods, page, err
}

func (d *Decoder) pod(message []byte) (*corev1.Pod, error) {
	d.parts = parts{common: d.parts.common[:0], own: d.parts.own[:0]}
	if err := d.parts.split(message, podLayout); err != nil {
		return nil, err
	}
	if !bytes.Equal(d.parts.common, d.lastCommon) {
		d.base, d.lastCommon = corev1.Pod{}, append(d.lastCommon[:0], d.parts.common...)
		if err := d.base.Unmarshal(d.parts.common); err != nil {
			return nil, err
		}
		trim.Object(&d.base)
	}
	// Unmarshal adds to what is there.
	pod := d.base
	return &pod, pod.Unmarshal(d.parts.own)
}

// field is one of a message's. Only one that has a length has content.
type field struct {
	number         protowire.Number
	whole, content []byte
}

func eachField(message []byte, visit func(field) error) error {
	for len(message) > 0 {
		number, kind, length := protowire.ConsumeField(message)
		if length < 0 {
			return protowire.ParseError(length)
		}
		f := field{number: number, whole: message[:length]}
		if kind == protowire.BytesType {
			_, _, tag := protowire.ConsumeTag(f.whole)
			f.content, _ = protowire.ConsumeBytes(f.whole[tag:])
		}
		if err := visit(f); err != nil {
			return err
		}
		message = message[length:]
	}
	return nil
}

// parts are two messages that together make a pod.
type parts struct{ common, own []byte }

func (p *parts) split(message []byte, l *layout) error {
	return eachField(message, func(f field) error {
		switch inner := l.inner[f.number]; {
		case slices.Contains(l.dropped, f.number), l.needless != nil && l.needless(f):
		case slices.Contains(l.own, f.number):
			p.own = append(p.own, f.whole...)
		case inner == nil:
			p.common = append(p.common, f.whole...)
		default:
			common, own := len(p.common), len(p.own)
			if err := p.split(f.content, inner); err != nil {
				return err
			}
			p.common, p.own = wrap(p.common, common, f.number), wrap(p.own, own, f.number)
		}
		return nil
	})
}

// wrap makes a field of what follows start, if anything does.
func wrap(message []byte, start int, number protowire.Number) []byte {
	if start == len(message) {
		return message
	}
	header := protowire.AppendTag(make([]byte, 0, 16), number, protowire.BytesType)
	return slices.Insert(message, start, protowire.AppendVarint(header, uint64(len(message[start:])))...)
}
