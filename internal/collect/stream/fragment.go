package stream

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v2"
)

// fragment is a piece of YAML that can be parsed by itself.
type fragment struct {
	text []byte
	// line is the input's number for its first line, and numbers for each of
	// them: a list's own fields lie on both sides of its items.
	line    int
	numbers []int
}

func (f *fragment) isEmpty() bool { return len(f.text) == 0 }

func (f *fragment) reset() { f.text, f.numbers = f.text[:0], f.numbers[:0] }

// join gives a fragment with both texts, in the place of the second.
func (f *fragment) join(next fragment) fragment {
	return fragment{text: slices.Concat(f.text, next.text), line: next.line, numbers: slices.Concat(f.numbers, next.numbers)}
}

func (f *fragment) add(line []byte, number int) error {
	if f.isEmpty() {
		if isBlank(line) {
			return nil
		}
		f.line = number
	}
	f.text, f.numbers = append(f.text, line...), append(f.numbers, number)
	if len(f.text) > maxObjectBytes {
		return place{line: f.line}.wrap(errTooLarge)
	}
	return nil
}

func (f *fragment) json() ([]byte, error) {
	var tree any
	if err := parseYAML(f.text, &tree); err != nil {
		return nil, f.explain(err)
	}
	data, err := toJSON(tree, allowanceFor(f.text))
	return data, place{line: f.line}.wrap(err)
}

func parseYAML[T any](text []byte, tree *T) error {
	dec := yaml.NewDecoder(bytes.NewReader(text))
	if err := dec.Decode(tree); err != nil {
		return err
	}
	// The parser stops at the end of the first value, whatever follows it.
	var extra any
	switch err := dec.Decode(&extra); {
	case errors.Is(err, io.EOF):
		return nil
	case err != nil:
		return err
	}
	return errors.New("a second document follows, after a line end other than LF or CRLF")
}

var yamlLine = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)

// explain turns the parser's line number into the input's.
func (f *fragment) explain(err error) error {
	at, problem := place{line: f.line}, err.Error()
	if match := yamlLine.FindStringSubmatch(problem); match != nil {
		if n, err := strconv.Atoi(match[1]); err == nil && n > 0 {
			at.line = f.numbers[min(n, len(f.numbers))-1]
		}
		problem = match[2]
	}
	switch {
	case strings.Contains(problem, "excessive aliasing"):
		return at.wrap(errAliases)
	case strings.Contains(problem, "into []interface"):
		return at.wrap(errors.New(`"items" must be a sequence`))
	case bytes.HasPrefix(f.text, []byte("```")):
		problem += " (remove the Markdown fence around it)"
	case bytes.Contains(f.text, []byte("{{")) && !bytes.Contains(f.text, []byte("resourceVersion")):
		problem += " (if this is a Helm template, pass the output of `helm template`)"
	}
	return at.wrap(fmt.Errorf("invalid YAML: %.200s", problem))
}

const maxExpansion = 100

var errAliases = fmt.Errorf("its YAML aliases expand it beyond the limit of %d times its size", maxExpansion)

// allowanceFor gives how much JSON some YAML may stand for.
func allowanceFor(text []byte) int { return min(maxExpansion*len(text), 2*maxObjectBytes) }

// toJSON converts a tree into at most so many bytes. Unlike
// sigs.k8s.io/yaml it bounds the result: the parser counts the nodes that
// aliases stand for, but not how long their strings are.
func toJSON(tree any, allowance int) ([]byte, error) {
	w := jsonWriter{out: make([]byte, 0, min(allowance/maxExpansion, bufferBytes)), limit: allowance}
	if w.value(tree); len(w.out) > w.limit {
		return nil, errAliases
	}
	return w.out, nil
}

type jsonWriter struct {
	out   []byte
	limit int
}

func (w *jsonWriter) value(tree any) {
	if len(w.out) > w.limit {
		return
	}
	switch v := tree.(type) {
	case nil:
		w.out = append(w.out, "null"...)
	case string:
		w.out, _ = jsontext.AppendQuote(w.out, v) // Invalid UTF-8 is replaced.
	case bool, int, int64, uint64:
		w.out = fmt.Append(w.out, v)
	case float64:
		if math.IsInf(v, 0) || math.IsNaN(v) {
			w.value(fmt.Sprint(v))
		} else {
			w.out = strconv.AppendFloat(w.out, v, 'f', -1, 64)
		}
	case []any:
		w.out = append(w.out, '[')
		for i, element := range v {
			w.comma(i)
			w.value(element)
		}
		w.out = append(w.out, ']')
	case map[any]any:
		w.mapping(v)
	default:
		w.value(fmt.Sprint(v))
	}
}

// mapping sorts the keys, so that the same input gives the same error.
func (w *jsonWriter) mapping(m map[any]any) {
	keys := slices.AppendSeq(make([]any, 0, len(m)), maps.Keys(m))
	slices.SortFunc(keys, func(a, b any) int { return strings.Compare(keyText(a), keyText(b)) })
	w.out = append(w.out, '{')
	for i, key := range keys {
		w.comma(i)
		w.value(keyText(key))
		w.out = append(w.out, ':')
		w.value(m[key])
	}
	w.out = append(w.out, '}')
}

func (w *jsonWriter) comma(index int) {
	if index > 0 {
		w.out = append(w.out, ',')
	}
}

func keyText(key any) string {
	if text, ok := key.(string); ok {
		return text
	}
	return fmt.Sprint(key)
}
