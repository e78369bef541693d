package stream

import (
	"bytes"
	"compress/flate"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SnapshotType is the one list whose kind does not end in "List".
var SnapshotType = metav1.TypeMeta{APIVersion: "elbowroom.dev/v1alpha1", Kind: "Snapshot"}

// IsSnapshot tells Elbowroom's snapshots, of any version, from other groups' kinds of that name.
func IsSnapshot(t metav1.TypeMeta) bool {
	return t.Kind == SnapshotType.Kind && strings.HasPrefix(t.APIVersion, "elbowroom.dev/")
}

func isList(t metav1.TypeMeta) bool { return strings.HasSuffix(t.Kind, "List") || IsSnapshot(t) }

// isCustom reports whether t may be anyone's, with an "items" field that means anything.
func isCustom(t metav1.TypeMeta) bool {
	return t.Kind != "" && strings.Contains(t.APIVersion, ".")
}

// documents is the state that the JSON and YAML readers of one input share.
type documents struct {
	handler Handler
	count   int
	depth   int
	// foreign counts the documents that have nothing to do with Kubernetes.
	foreign      int
	firstForeign place
	// decoder and deflater are kept for their buffers.
	decoder  jsontext.Decoder
	deflater *flate.Writer
}

// end judges the input as a whole.
func (d *documents) end() error {
	switch {
	case d.count == 0:
		return ErrEmpty
	case d.foreign == d.count:
		return d.firstForeign.wrap(ErrForeign)
	case d.foreign > 0:
		return d.firstForeign.wrap(errNoKind)
	}
	return nil
}

// object reads apiVersion and kind, and no further than it must.
func (d *documents) object(data []byte) (Object, error) {
	obj := Object{JSON: data}
	dec := &d.decoder
	dec.Reset(bytes.NewBuffer(data), Lenient)
	if open, err := dec.ReadToken(); err != nil || open.Kind() != '{' {
		return obj, errNotObject
	}
	for dec.PeekKind() == '"' && (obj.Kind == "" || obj.APIVersion == "") {
		name, err := dec.ReadToken()
		if err != nil {
			return obj, err
		}
		switch field := name.String(); field {
		case "kind":
			err = json.UnmarshalDecode(dec, &obj.Kind)
		case "apiVersion":
			err = json.UnmarshalDecode(dec, &obj.APIVersion)
		default:
			_, err = dec.ReadValue()
		}
		if err != nil {
			return obj, errors.New("its apiVersion and kind must be strings")
		}
	}
	return obj, nil
}

var (
	errNotObject = errors.New("this is not a Kubernetes object, but text, a number or an array")
	errNoKind    = errors.New("the object has no kind: was it cut off?")
)

// single handles a document that has no items.
func (d *documents) single(data []byte, at place) error {
	obj, err := d.object(data)
	d.count++
	switch {
	case err != nil:
		return err
	case obj.TypeMeta == metav1.TypeMeta{} && !hasMetadata(data):
		if d.foreign++; d.foreign == 1 {
			d.firstForeign = at
		}
		return nil
	case obj.Kind == "":
		return errNoKind
	case isList(obj.TypeMeta):
		return d.handler.EndList(obj, 0)
	}
	return d.handler.Object(obj)
}

func hasMetadata(data []byte) bool {
	var obj struct {
		Metadata jsontext.Value `json:"metadata"`
	}
	return json.Unmarshal(data, &obj, Lenient) == nil && obj.Metadata != nil
}

// list is a document whose items are being read.
type list struct {
	docs  *documents
	head  metav1.TypeMeta
	items int
	// Items without a kind wait for the list's, which kubectl's YAML writes
	// last. They are held compressed, since they may be a cluster's pods.
	held   bytes.Buffer
	places []place
}

// beginList takes the fields that precede "items".
func (d *documents) beginList(head []byte) (*list, error) {
	obj, err := d.object(head)
	if err != nil {
		return nil, err
	}
	d.count++
	return &list{docs: d, head: obj.TypeMeta}, d.handler.BeginList(obj)
}

func (l *list) item(data []byte, line int) error {
	l.items++
	at := place{line, l.items}
	if isCustom(l.head) && !isList(l.head) {
		return nil
	}
	obj, err := l.docs.object(data)
	if (err != nil || obj.Kind == "") && (l.head.Kind == "" || l.head.APIVersion == "") {
		return at.wrap(l.hold(data, at))
	}
	if err != nil {
		return at.wrap(err)
	}
	return at.wrap(l.emit(obj, line))
}

func (l *list) emit(obj Object, line int) error {
	if obj.Kind == "" {
		kind, typed := strings.CutSuffix(l.head.Kind, "List")
		if !typed || kind == "" {
			return errNoKind
		}
		obj.TypeMeta = metav1.TypeMeta{APIVersion: l.head.APIVersion, Kind: kind}
	}
	if isList(obj.TypeMeta) {
		// The nested list gets a deflater of its own, since this one may be in use.
		return readConverted(obj.JSON, line, &documents{handler: l.docs.handler, depth: l.docs.depth + 1})
	}
	return l.docs.handler.Object(obj)
}

func (l *list) hold(data []byte, at place) error {
	if len(l.places) == maxHeldItems {
		return fmt.Errorf("the list has more items than the limit of %d", maxHeldItems)
	}
	if l.docs.deflater == nil {
		l.docs.deflater, _ = flate.NewWriter(nil, flate.BestSpeed) // Fails only for a bad level.
	}
	if len(l.places) == 0 {
		l.docs.deflater.Reset(&l.held)
	}
	l.places = append(l.places, at)
	if _, err := l.docs.deflater.Write(data); err != nil {
		return err
	}
	_, err := l.docs.deflater.Write(newline)
	return err
}

// end takes all fields but "items".
func (l *list) end(fields []byte) error {
	obj, err := l.docs.object(fields)
	switch {
	case err != nil:
		return err
	case obj.Kind == "":
		return fmt.Errorf(`%w (no "kind: List" follows the %d items)`, errCutOff, l.items)
	case !isList(obj.TypeMeta) && isCustom(obj.TypeMeta):
		return l.docs.handler.Object(obj)
	case !isList(obj.TypeMeta):
		return fmt.Errorf("it has items, but kind %q is not a list: was it cut off?", obj.Kind)
	}
	l.head = obj.TypeMeta
	if err := l.release(); err != nil {
		return err
	}
	return l.docs.handler.EndList(obj, l.items)
}

func (l *list) release() error {
	if len(l.places) == 0 {
		return nil
	}
	if err := l.docs.deflater.Close(); err != nil {
		return err
	}
	dec := jsontext.NewDecoder(flate.NewReader(&l.held), Lenient)
	for _, at := range l.places {
		data, err := dec.ReadValue()
		if err != nil {
			return at.wrap(err)
		}
		obj, err := l.docs.object(data)
		if err == nil {
			err = l.emit(obj, at.line)
		}
		if err != nil {
			return at.wrap(err)
		}
	}
	return nil
}
