package collect

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/elbowroom/elbowroom/internal/collect/stream"
	"github.com/elbowroom/elbowroom/internal/collect/trim"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/report"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// Format is the syntax of a snapshot file.
type Format string

// The formats, named as in kubectl's --output.
const (
	YAML Format = "yaml"
	JSON Format = "json"
)

// formatVersion rises when an older program would misread a snapshot.
const formatVersion = 1

// snapshotHeader is a snapshot file without its items.
type snapshotHeader struct {
	metav1.TypeMeta
	FormatVersion int            `json:"formatVersion"`
	TakenAt       time.Time      `json:"takenAt,omitzero"`
	ServerVersion string         `json:"serverVersion,omitempty"`
	Gaps          []snapshot.Gap `json:"gaps,omitempty"`
	// ItemCount is written last, so that a copy which was cut off lacks it.
	ItemCount *int `json:"itemCount,omitempty"`
}

// Save writes a snapshot file, which FromFiles reads back. The same inventory gives the same bytes.
func (inv *Inventory) Save(w io.Writer, format Format) error {
	layout, known := layouts[format]
	if !known {
		return fmt.Errorf("unknown format %q: use %s or %s", format, YAML, JSON)
	}
	header, err := layout.header(&snapshotHeader{
		TypeMeta:      stream.SnapshotType,
		FormatVersion: formatVersion,
		TakenAt:       inv.Now.UTC(),
		ServerVersion: inv.Version,
		Gaps:          sortedGaps(inv.Gaps),
	})
	if err != nil {
		return err
	}
	out := bufio.NewWriter(w)
	if _, err := out.Write(header); err != nil {
		return err
	}
	count := 0
	for _, k := range kinds {
		objects := lists.Filter(k.get(inv), func(obj object) bool { return trim.Wanted(obj) })
		for _, obj := range snapshot.Sorted(objects) {
			// Trimmed again, so that nothing leaks from an inventory that was built elsewhere.
			saved := obj.DeepCopyObject().(object)
			Trim(saved)
			saved.GetObjectKind().SetGroupVersionKind(k.GroupVersionKind)
			item, err := layout.item(saved, count)
			if err != nil {
				return fmt.Errorf("encoding %s %s: %w", k.Kind, obj.GetName(), err)
			}
			if _, err := out.Write(item); err != nil {
				return err
			}
			count++
		}
	}
	if _, err := fmt.Fprintf(out, layout.trailer, count); err != nil {
		return err
	}
	return out.Flush()
}

// layout gives the three parts of a file, so that it can be written item by item.
type layout struct {
	header  func(*snapshotHeader) ([]byte, error)
	item    func(obj object, index int) ([]byte, error)
	trailer string
}

var layouts = map[Format]layout{
	YAML: {
		header: func(h *snapshotHeader) ([]byte, error) {
			text, err := toYAML(h)
			return append(text, "items:\n"...), err
		},
		item:    func(obj object, _ int) ([]byte, error) { return toYAML([]object{obj}) },
		trailer: "itemCount: %d\n",
	},
	JSON: {
		header: func(h *snapshotHeader) ([]byte, error) {
			text, err := toJSON(h)
			return append(bytes.TrimSuffix(text, []byte("}")), `,"items":[`...), err
		},
		item: func(obj object, index int) ([]byte, error) {
			text, err := toJSON(obj)
			if index == 0 {
				return append([]byte("\n"), text...), err
			}
			return append([]byte(",\n"), text...), err
		},
		trailer: "\n],\"itemCount\":%d}\n",
	},
}

func toJSON[T any](value T) ([]byte, error) {
	text, err := json.Marshal(value)
	return []byte(report.PlainJSON(string(text))), err
}

// toYAML goes by way of JSON, which may hold characters as they are that YAML takes only in Go's spelling.
func toYAML[T any](value T) ([]byte, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return yaml.JSONToYAML([]byte(report.Plain(string(text))))
}

func readSnapshotHeader(fields stream.Object) (snapshotHeader, error) {
	var header snapshotHeader
	err := unmarshal(fields.JSON, &header)
	if header.FormatVersion > formatVersion {
		return header, fmt.Errorf("the snapshot has format version %d, and this program reads up to %d: upgrade Elbowroom",
			header.FormatVersion, formatVersion)
	}
	return header, err
}

func readWholeSnapshot(fields stream.Object, items int) (snapshotHeader, error) {
	header, err := readSnapshotHeader(fields)
	switch {
	case err != nil:
		return header, err
	case header.ItemCount == nil:
		return header, fmt.Errorf("the snapshot was cut off: no itemCount follows its %d items", items)
	case *header.ItemCount != items:
		return header, fmt.Errorf("the snapshot has %d items, but its itemCount is %d: it was cut off or edited", items, *header.ItemCount)
	case header.FormatVersion < 1:
		return header, errors.New("the snapshot has no formatVersion")
	}
	return header, nil
}
