package main

import (
	"strings"
	"testing"
	"testing/fstest"
)

func checkout() fstest.MapFS {
	return fstest.MapFS{
		referenceFile: {Data: []byte("### `b1.big`\n | Label | Value |\n |--|--|\n |karpenter.k8s.aws/instance-cpu|8|\n |cpu|7910m|\n |example.com/gpu|1|\n" +
			"### `a1.small`\n |karpenter.k8s.aws/instance-cpu|1|\n")},
		limitsFile: {Data: []byte("\"b1.big\": {\n\tInterface:  4,\n\tIPv4PerInterface: 15,\n")},
		pricesFile: {Data: []byte("// generated at 2026-01-02T03:04:05Z for mars-1\n\"b1.big\": 0.250000, \"z9.gone\": 1.000000,")},
	}
}

func TestTheThreeSourcesBecomeOneTable(t *testing.T) {
	var out strings.Builder
	want := credit + "name,addresses,example.com/gpu,instance-cpu,interfaces,price mars-1 2026-01-02\na1.small,,,1,,\nb1.big,15,1,8,4,0.25\n"
	if err := write(&out, checkout()); err != nil || out.String() != want {
		t.Errorf("got %v and\n%s\nwant\n%s", err, &out, want)
	}
}

func TestASourceInAnotherFormIsAnError(t *testing.T) {
	for name := range checkout() {
		changed := checkout()
		changed[name].Data = []byte("something else")
		if err := write(&strings.Builder{}, changed); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
