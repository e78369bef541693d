package stream

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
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
	indent int
	item   fragment
	// anchors is the list's text up to its items, and then those that seem to set an anchor, of which there are anchored.
	anchors  fragment
	anchored int
	// aliased is set from the first item that uses another's anchor. The rest of the list then goes to the parser in one piece.
	aliased bool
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
			err = r.take(bytes.TrimPrefix(buffer, []byte("\ufeff")))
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
			return nil, errors.New("this is binary data, not YAML or JSON; if it is compressed, unpack it first, and if it is UTF-16, save it with a byte-order mark")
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
	doc.anchors = doc.fields.join(fragment{text: []byte("items:\n"), numbers: []int{r.line}})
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
		if err := doc.endItem(false); err != nil {
			return true, err
		}
	case indent == 0 && !isBlank(line):
		doc.inItems = false
		return false, doc.endItem(true)
	}
	return true, doc.item.add(line, r.line)
}

// setsAnchor may match too much, which only costs memory.
var setsAnchor = regexp.MustCompile(`[\s\[{,]&[\w-]+[\s,\]}]`)

func (doc *yamlDocument) endItem(last bool) error {
	if doc.item.isEmpty() || doc.aliased && !last {
		return nil
	}
	var list struct{ Items []any }
	piece, skipped := doc.item, 0
	var err error
	if doc.aliased {
		piece, skipped = doc.anchors.join(doc.item), doc.anchored
		err = parseYAML(piece.text, &list)
	} else if err = parseYAML(piece.text, &list.Items); err != nil && strings.Contains(err.Error(), "unknown anchor") {
		doc.aliased = true
		return doc.endItem(last)
	}
	if err != nil {
		return piece.explain(err)
	}
	if bytes.IndexByte(piece.text, '&') >= 0 && len(doc.anchors.text) < maxObjectBytes && setsAnchor.Match(piece.text) {
		doc.anchors.text, doc.anchors.numbers = append(doc.anchors.text, piece.text...), append(doc.anchors.numbers, piece.numbers...)
		doc.anchored++
	}
	defer doc.item.reset()
	// Items that share anchors share one allowance.
	allowance := allowanceFor(piece.text)
	for _, tree := range list.Items[min(skipped, len(list.Items)):] {
		item, err := toJSON(tree, allowance)
		if allowance -= len(item); err == nil {
			err = doc.list.item(item, piece.line)
		}
		if err != nil {
			return place{line: piece.line}.wrap(err)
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
	if err := doc.endItem(true); err != nil {
		return err
	}
	fields, err := doc.fieldsJSON()
	if err != nil {
		return err
	}
	return doc.list.end(fields)
}
