package stream_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/elbowroom/elbowroom/internal/collect/stream"
)

// outline notes what a Handler is given.
type outline []string

func (o *outline) Object(object stream.Object) error {
	*o = append(*o, string(object.JSON))
	return nil
}

func (o *outline) BeginList(stream.Object) error {
	*o = append(*o, "[")
	return nil
}

func (o *outline) EndList(list stream.Object, items int) error {
	*o = append(*o, fmt.Sprint("] ", list.Kind, " of ", items))
	return nil
}

func TestEachObjectComesOnceAndInOrder(t *testing.T) {
	const list = "apiVersion: v1\nkind: List\n"
	for text, want := range map[string]string{
		"kind: A\n---\nkind: B\n":                                         `{"kind":"A"} {"kind":"B"}`,
		"\ufeff{\"kind\":\"A\"}":                                          `{"kind":"A"}`,
		"\xff\xfek\x00i\x00n\x00d\x00:\x00 \x00A\x00":                     `{"kind":"A"}`,
		list + "items:\n- kind: A\n- kind: B\n":                           `[ {"kind":"A"} {"kind":"B"} ] List of 2`,
		list + "items:\n- kind: &k A\n- kind: B\n- kind: *k\n- kind: C\n": `[ {"kind":"A"} {"kind":"B"} {"kind":"A"} {"kind":"C"} ] List of 4`,
		list + "x: &k A\nitems:\n- kind: *k\n":                            `[ {"kind":"A"} ] List of 1`,
		list + "items:\n- kind: A &b c\n- kind: &k B\n- kind: *k\n":       `[ {"kind":"A &b c"} {"kind":"B"} {"kind":"B"} ] List of 3`,
	} {
		var got outline
		if err := stream.Read(strings.NewReader(text), &got); err != nil || strings.Join(got, " ") != want {
			t.Errorf("%q gave %s and %v, want %s", text, got, err, want)
		}
	}
}
