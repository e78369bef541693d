package stream

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
)

// yamlReader cuts YAML into documents and list items by its lines, because the
// YAML libraries parse a whole document into one tree of many times its size.
type yamlReader struct {
	docs *documents
	line int
	doc  yamlDocument
}

// yamlDocument is the document being read.
type yamlDocument struct {
	// fields is its text without the items.
	fields fragment
	// keys are the unindented keys so far; firstKey is the first of them.
	keys     map[string]bool
	firstKey string

	list    *list
	inItems bool
	// indent is the column of the items' dashes.
	indent  int
	item    fragment
	anchors anchors
}

func readYAML(text *bufio.Reader, line int, docs *documents) error {
	r := &yamlReader{docs: docs, line: line - 1}
	var buffer []byte
	for {
		var err error
		buffer, err = readLine(text, buffer[:0])
		if errors.Is(err, io.EOF) {
			return place{line: r.line}.wrap(r.endDocument())
		}
		r.line++
		if err == nil {
			// Files that were joined keep their marks.
			err = r.take(bytes.TrimPrefix(buffer, byteOrderMark))
		}
		if err != nil {
			return place{line: r.line}.wrap(err)
		}
	}
}

// readLine returns io.EOF only without a line.
func readLine(text *bufio.Reader, line []byte) ([]byte, error) {
	for {
		piece, err := text.ReadSlice('\n')
		line = append(line, piece...)
		switch {
		case bytes.IndexByte(piece, 0) >= 0:
			return nil, errors.New("this is binary data, not YAML or JSON; if it is compressed, unpack it first")
		case len(line) > maxObjectBytes:
			return nil, errTooLarge
		case errors.Is(err, io.EOF) && len(line) > 0:
			return line, nil
		case !errors.Is(err, bufio.ErrBufferFull):
			return line, err
		}
	}
}

var (
	separator   = regexp.MustCompile(`^(---|\.\.\.)(\s|$)`)
	topLevelKey = regexp.MustCompile(`^(\w+):(\s|$)`)
)

func (r *yamlReader) take(line []byte) error {
	doc := &r.doc
	if doc.inItems {
		if taken, err := r.takeItemLine(line); taken || err != nil {
			return err
		}
	}
	if len(line) == 0 || line[0] == ' ' {
		return doc.fields.add(line, r.line)
	}
	if separator.Match(line) {
		if err := r.endDocument(); err != nil {
			return err
		}
		return doc.fields.add(line[len("---"):], r.line)
	}
	if line[0] == '%' && doc.fields.isEmpty() {
		return nil // A directive, such as %YAML 1.1.
	}
	if match := topLevelKey.FindSubmatch(line); match != nil {
		key := string(match[1])
		if err := r.noteKey(key); err != nil {
			return err
		}
		if key == "items" && isBlank(line[len(match[0]):]) {
			return r.beginItems()
		}
	}
	return doc.fields.add(line, r.line)
}

// noteKey guards against a repeated key, which the parser would let replace the first.
func (r *yamlReader) noteKey(key string) error {
	doc := &r.doc
	if key == doc.firstKey {
		// The outputs of two kubectl commands, with no "---" between them.
		if err := r.endDocument(); err != nil {
			return err
		}
	}
	if doc.keys[key] && (key == "kind" || key == "items") {
		return fmt.Errorf(`a second %q in one document: is a "---" line missing above it?`, key)
	}
	if doc.keys == nil {
		doc.keys, doc.firstKey = map[string]bool{}, key
	}
	doc.keys[key] = true
	return nil
}

func (r *yamlReader) beginItems() error {
	doc := &r.doc
	head, err := doc.fieldsJSON()
	if err != nil {
		return err
	}
	doc.inItems, doc.indent = true, -1
	doc.anchors.head = bytes.Clone(doc.fields.text)
	doc.list, err = r.docs.beginList(head)
	return err
}

// takeItemLine reports false for the first line after the items.
func (r *yamlReader) takeItemLine(line []byte) (bool, error) {
	doc := &r.doc
	content := bytes.TrimLeft(line, " ")
	indent := len(line) - len(content)
	isDash := len(content) > 0 && content[0] == '-' && (len(content) == 1 || content[1] <= ' ')
	switch {
	case isDash && (indent == doc.indent || doc.item.isEmpty()):
		doc.indent = indent
		if err := doc.endItem(); err != nil {
			return true, err
		}
	case indent == 0 && !isBlank(line):
		doc.inItems = false
		return false, doc.endItem()
	}
	return true, doc.item.add(line, r.line)
}

func (doc *yamlDocument) endItem() error {
	if doc.item.isEmpty() {
		return nil
	}
	defer doc.item.reset()
	items, err := doc.anchors.parseItems(&doc.item)
	if err != nil {
		return err
	}
	for _, item := range items {
		if err := doc.list.item(item, doc.item.line); err != nil {
			return err
		}
	}
	return nil
}

func (doc *yamlDocument) fieldsJSON() ([]byte, error) {
	if doc.fields.isEmpty() {
		return []byte("{}"), nil
	}
	return doc.fields.json()
}

func (r *yamlReader) endDocument() error {
	doc := r.doc
	r.doc = yamlDocument{}
	if doc.list == nil {
		if doc.fields.isEmpty() {
			return nil
		}
		data, err := doc.fields.json()
		if err != nil || string(data) == "null" {
			return err
		}
		return readConverted(data, doc.fields.line, r.docs)
	}
	if doc.inItems && !doc.keys["kind"] {
		// The last item is likely broken too, but this is the cause.
		return fmt.Errorf(`%w (no "kind: List" follows the items)`, errCutOff)
	}
	if err := doc.endItem(); err != nil {
		return err
	}
	fields, err := doc.fieldsJSON()
	if err != nil {
		return err
	}
	return doc.list.end(fields)
}
