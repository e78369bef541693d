package podlist

import "google.golang.org/protobuf/encoding/protowire"

type numbers = []protowire.Number

// layout sorts the fields of a message, by their numbers in generated.proto. A field that it does not name is taken as common to siblings.
type layout struct {
	// dropped fields would be trimmed. own ones differ from pod to pod, and must not lie in an element of a list.
	dropped, own numbers
	inner        map[protowire.Number]*layout
	// needless, if set, picks further fields to drop.
	needless func(field) bool
}

var (
	podLayout = &layout{inner: map[protowire.Number]*layout{1: metadata, 2: spec, 3: status}}
	metadata  = &layout{
		dropped: numbers{17},                           // managedFields
		own:     numbers{1, 5, 6, 7, 8, 9, 10, 11, 12}, // name, uid, resourceVersion, generation, creation and deletion, labels, annotations
	}
	spec = &layout{
		own:      numbers{10}, // nodeName
		inner:    map[protowire.Number]*layout{2: container, 20: container},
		needless: isProjectedVolume,
	}
	container = &layout{
		dropped: numbers{2, 3, 4, 7, 9, 10, 11, 15, 19, 22}, // image, command, args, env, mounts, probes, securityContext
	}
	status = &layout{
		dropped: numbers{5, 6, 12, 16}, // addresses
		own:     numbers{2, 7},         // conditions, startTime
		inner:   map[protowire.Number]*layout{8: containerStatus, 10: containerStatus},
	}
	containerStatus = &layout{
		dropped: numbers{2, 3, 4, 5, 6, 7, 8, 9, 12, 13}, // all but the name and the resources
	}
)

// isProjectedVolume finds the service account's, whose name differs from pod to pod.
func isProjectedVolume(f field) bool {
	const volumes, source, projected = 1, 2, 26
	return f.number == volumes && find(find(f.content, source), projected) != nil
}

// find gives the content of a field, or nil. Unmarshal reports a broken message.
func find(message []byte, number protowire.Number) (content []byte) {
	_ = eachField(message, func(f field) error {
		if f.number == number {
			content = f.content
		}
		return nil
	})
	return content
}
