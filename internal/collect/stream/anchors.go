package stream

import (
	"bytes"
	"errors"
	"regexp"
	"slices"
	"strings"
)

// anchors lets an item use the YAML anchors of earlier ones, although each is
// parsed by itself. It finds names by pattern; a false match only costs time.
type anchors struct {
	// head is the list's text before its items.
	head []byte
	// items are the earlier ones that seem to set an anchor, and size is their sum.
	items []anchoredItem
	size  int
}

type anchoredItem struct {
	text       []byte
	sets, uses []string
}

var (
	anchorName = regexp.MustCompile(`[\s\[{,]&([\w-]+)[\s,\]}]`)
	aliasName  = regexp.MustCompile(`\*([\w-]+)`)
)

func names(pattern *regexp.Regexp, text []byte) []string {
	var found []string
	for _, match := range pattern.FindAllSubmatch(text, -1) {
		found = append(found, string(match[1]))
	}
	return found
}

// parseItems converts a fragment that holds a sequence, as a rule of one item.
func (a *anchors) parseItems(f *fragment) ([][]byte, error) {
	var tree any
	size := len(f.text)
	err := parseYAML(f.text, &tree)
	if err != nil && strings.Contains(err.Error(), "unknown anchor") {
		tree, size, err = a.parseInContext(f.text)
	}
	if err != nil {
		return nil, f.explain(err)
	}
	trees, isSequence := tree.([]any)
	if !isSequence {
		return nil, place{line: f.line}.wrap(errors.New(`"items" must be a sequence`))
	}
	a.remember(f.text)
	items := make([][]byte, len(trees))
	for i, tree := range trees {
		if items[i], err = toJSON(tree, size/len(trees)); err != nil {
			return nil, place{line: f.line}.wrap(err)
		}
	}
	return items, nil
}

func (a *anchors) remember(text []byte) {
	// Past the limit, an alias to a later item is refused as unknown.
	if bytes.IndexByte(text, '&') < 0 || a.size > maxObjectBytes {
		return
	}
	if sets := names(anchorName, text); sets != nil {
		a.items = append(a.items, anchoredItem{bytes.Clone(text), sets, names(aliasName, text)})
		a.size += len(text)
	}
}

// parseInContext parses an item after those that it needs, and returns it alone as a sequence.
func (a *anchors) parseInContext(item []byte) (tree any, size int, err error) {
	needed := names(aliasName, item)
	parts := [][]byte{item}
	for _, earlier := range slices.Backward(a.items) {
		if slices.ContainsFunc(earlier.sets, func(name string) bool { return slices.Contains(needed, name) }) {
			parts = append(parts, earlier.text)
			needed = append(needed, earlier.uses...)
		}
	}
	parts = append(parts, []byte("items:\n"), a.head)
	slices.Reverse(parts)
	text := slices.Concat(parts...)
	var list struct{ Items []any }
	if err := parseYAML(text, &list); err != nil {
		return nil, 0, err
	}
	return list.Items[max(len(list.Items)-1, 0):], len(text), nil
}
