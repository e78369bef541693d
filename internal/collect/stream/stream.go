// Package stream splits saved Kubernetes objects, in any of the forms that
// tools write them in, into one JSON object after another. It holds one item of
// a list at a time, and knows no kind but lists.
package stream

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The limits that docs/input.md states. The JSON and YAML libraries add their
// own: 10,000 levels of nesting.
const (
	maxInputBytes  = 16 << 30
	maxObjectBytes = 16 << 20
	maxListDepth   = 16
	maxHeldItems   = 2_000_000
)

var (
	// ErrEmpty means that the input holds nothing but space and comments.
	ErrEmpty = errors.New("it is empty")
	// ErrForeign means that the input is YAML or JSON that has nothing to do with Kubernetes.
	ErrForeign = errors.New("this is not a Kubernetes object: it has no apiVersion and no kind")

	errCutOff   = errors.New("the input ends too early: it was cut off")
	errTooLarge = fmt.Errorf("one object is larger than the limit of %d MiB", maxObjectBytes>>20)
)

// Object is one Kubernetes object, or what is left of a list without its items.
type Object struct {
	metav1.TypeMeta
	// JSON is valid only until the Handler returns.
	JSON []byte
}

// Handler receives what Read finds. Read adds the place to its errors.
type Handler interface {
	// Object is called for each object that is not a list.
	Object(Object) error
	// BeginList is called before a list's items, with the fields that precede them.
	BeginList(head Object) error
	// EndList is called after them, with all its other fields.
	EndList(list Object, items int) error
}

// Read passes every object of r to h. An error names the place, and means that
// what h has received is not the whole input.
func Read(r io.Reader, h Handler) error {
	text := newText(r)
	docs := &documents{handler: h}
	isJSON, line, err := sniff(text)
	if err != nil {
		return err
	}
	if isJSON {
		// What follows the last JSON value, such as a "---" or a comment, is YAML.
		if text, line, err = readJSON(text, line, docs); err != nil {
			return err
		}
	}
	if err := readYAML(text, line, docs); err != nil {
		return err
	}
	return docs.end()
}

// jsonStart tells JSON from YAML's flow style, whose keys are not quoted.
var jsonStart = regexp.MustCompile(`^\s*(\[[\s\[]*($|\])|[\s\[]*\{\s*($|["}]))`)

// sniff skips blank lines and comments, and returns the number of the next line.
func sniff(text *bufio.Reader) (isJSON bool, line int, err error) {
	for line = 1; ; line++ {
		head, err := text.Peek(sniffBytes)
		first, _, whole := bytes.Cut(head, newline)
		if whole && isBlank(first) {
			_, _ = text.Discard(len(first) + 1) // Cannot fail after Peek.
			continue
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return false, line, place{line: line + bytes.Count(head, newline)}.wrap(err)
		}
		return jsonStart.Match(head), line, nil
	}
}

const sniffBytes = 4096

var newline = []byte{'\n'}

// isBlank reports a line of space or a comment. A CR also ends a comment.
func isBlank(line []byte) bool {
	line = bytes.TrimSpace(line)
	return len(line) == 0 || line[0] == '#' && bytes.IndexByte(line, '\r') < 0
}

// place is where in the input an object starts or a fault lies.
type place struct {
	line int
	// item counts from 1 within a list, since compact JSON has only one line.
	item int
}

type placedError struct {
	place
	err error
}

func (e *placedError) Error() string {
	if e.item > 0 {
		return fmt.Sprintf("line %d, item %d: %v", e.line, e.item, e.err)
	}
	return fmt.Sprintf("line %d: %v", e.line, e.err)
}

func (e *placedError) Unwrap() error { return e.err }

// wrap adds the place to an error that has none yet.
func (p place) wrap(err error) error {
	if _, placed := errors.AsType[*placedError](err); placed || err == nil {
		return err
	}
	return &placedError{p, err}
}
