package stream

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Lenient accepts the JSON that kubectl accepts.
var Lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// jsonReader walks JSON values, and never holds a whole list.
type jsonReader struct {
	docs *documents
	dec  *jsontext.Decoder
	text io.Reader
	// read and lines count what the decoder has taken from text, which is ahead of what it has parsed.
	read  int64
	lines int
	// converted marks JSON that is not the input's own text, whose lines are therefore not counted.
	converted bool
}

// readJSON reads objects and arrays while there are any, and returns the rest of the text with its line number.
func readJSON(text io.Reader, line int, docs *documents) (*bufio.Reader, int, error) {
	r := &jsonReader{docs: docs, text: text, lines: line}
	r.dec = jsontext.NewDecoder(r, Lenient)
	for kind := r.dec.PeekKind(); kind == '{' || kind == '['; kind = r.dec.PeekKind() {
		if err := r.document(); err != nil {
			return nil, 0, r.explain(err)
		}
	}
	return bufio.NewReader(io.MultiReader(bytes.NewReader(r.dec.UnreadBuffer()), text)), r.line(), nil
}

// readConverted reads one value that starts at the given line of the input.
func readConverted(data []byte, line int, docs *documents) error {
	r := &jsonReader{docs: docs, lines: line, converted: true, dec: jsontext.NewDecoder(bytes.NewBuffer(data), Lenient)}
	return r.explain(r.document())
}

// Read feeds the decoder, but stops it from buffering a value of any size.
func (r *jsonReader) Read(p []byte) (int, error) {
	if r.read-r.dec.InputOffset() > maxObjectBytes {
		return 0, errTooLarge
	}
	n, err := r.text.Read(p[:min(len(p), bufferBytes)])
	r.read += int64(n)
	r.lines += bytes.Count(p[:n], newline)
	return n, err
}

// line is the line that the decoder has parsed up to.
func (r *jsonReader) line() int { return r.lineAt(r.dec.InputOffset()) }

func (r *jsonReader) lineAt(offset int64) int {
	if r.converted {
		return r.lines
	}
	unread := r.dec.UnreadBuffer()
	ahead := min(max(offset-r.dec.InputOffset(), 0), int64(len(unread)))
	return r.lines - bytes.Count(unread[ahead:], newline)
}

func (r *jsonReader) explain(err error) error {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, errTooLarge):
		err = errTooLarge
	case errors.Is(err, io.ErrUnexpectedEOF):
		return place{line: r.lines}.wrap(fmt.Errorf("%w after %d bytes", errCutOff, r.read))
	case ok:
		return place{line: r.lineAt(syntax.ByteOffset)}.wrap(fmt.Errorf("invalid JSON at byte %d: %w", syntax.ByteOffset, syntax.Err))
	}
	return place{line: r.line()}.wrap(err)
}

func (r *jsonReader) document() error {
	if r.docs.depth+r.dec.StackDepth() > maxListDepth {
		return fmt.Errorf("lists are nested deeper than the limit of %d", maxListDepth)
	}
	open, err := r.dec.ReadToken()
	if err != nil {
		return err
	}
	switch open.Kind() {
	case '{':
		return r.object()
	case '[':
		return r.elements(r.document)
	}
	return errNotObject
}

// elements calls read for each element of an open array, and closes it.
func (r *jsonReader) elements(read func() error) error {
	for r.dec.PeekKind() != ']' {
		if err := read(); err != nil {
			return err
		}
	}
	_, err := r.dec.ReadToken()
	return err
}

// object passes on the items of an open object as they come, and gathers its other fields.
func (r *jsonReader) object() error {
	start := place{line: r.line()}
	fields := []byte{'{'}
	var items *list
	for r.dec.PeekKind() != '}' {
		name, err := r.dec.ReadValue()
		if err != nil {
			return err
		}
		before, isItems := len(fields), string(name) == `"items"`
		if before > 1 {
			fields = append(fields, ',')
		}
		fields = append(append(fields, name...), ':')
		if isItems && r.dec.PeekKind() == '[' {
			if items != nil {
				return errors.New(`the list has "items" twice`)
			}
			fields = fields[:before]
			if items, err = r.docs.beginList(append(fields, '}')); err != nil {
				return start.wrap(err)
			}
			if err := r.items(items); err != nil {
				return err
			}
			continue
		}
		value, err := r.dec.ReadValue()
		if err != nil {
			return err
		}
		if fields = append(fields, value...); len(fields) > maxObjectBytes {
			return start.wrap(errTooLarge)
		}
	}
	if _, err := r.dec.ReadToken(); err != nil {
		return err
	}
	fields = append(fields, '}')
	if items != nil {
		return items.end(fields)
	}
	return start.wrap(r.docs.single(fields, start))
}

func (r *jsonReader) items(items *list) error {
	if _, err := r.dec.ReadToken(); err != nil {
		return err
	}
	return r.elements(func() error {
		item, err := r.dec.ReadValue()
		if err != nil {
			return err
		}
		return items.item(item, r.lineAt(r.dec.InputOffset())-r.linesOf(item))
	})
}

func (r *jsonReader) linesOf(value []byte) int {
	if r.converted {
		return 0
	}
	return bytes.Count(value, newline)
}
