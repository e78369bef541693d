package chart_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/config"
	"github.com/elbowroom/elbowroom/test/chart"
	"github.com/elbowroom/elbowroom/test/lab"
)

// schema is as much of JSON Schema as the chart uses for its structure.
type schema struct {
	Type                 string
	Ref                  string `json:"$ref"`
	Properties           map[string]schema
	AdditionalProperties json.RawMessage
	Definitions          map[string]schema
}

// schemaLeaves gives the type of each value by its dotted path, and demands that no group takes unknown keys.
func schemaLeaves(t *testing.T) map[string]string {
	t.Helper()
	var root schema
	must(t, json.Unmarshal(read(t, chart.Dir, "values.schema.json"), &root))
	leaves := map[string]string{}
	var walk func(string, schema)
	walk = func(path string, s schema) {
		if s.Ref != "" {
			s = root.Definitions[filepath.Base(s.Ref)]
		}
		if s.Properties == nil {
			leaves[path[1:]] = s.Type
		} else if string(s.AdditionalProperties) != "false" {
			t.Errorf("the schema lets unknown keys into %q", path)
		}
		for name, property := range s.Properties {
			walk(path+"."+name, property)
		}
	}
	walk("", root)
	return leaves
}

func TestTheSchemaHasEverySettingAndNoOther(t *testing.T) {
	types := map[reflect.Kind]string{
		reflect.String: "string", reflect.Bool: "boolean", reflect.Int32: "integer", reflect.Float64: "number", reflect.Slice: "array",
	}
	want := map[string]string{}
	var walk func(string, reflect.Type)
	walk = func(path string, of reflect.Type) {
		switch {
		case of == reflect.TypeFor[metav1.Duration]():
			want[path] = "string"
		case of.Kind() == reflect.Pointer:
			walk(path, of.Elem())
		case of.Kind() == reflect.Struct:
			for field := range of.Fields() {
				name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
				walk(path+"."+name, field.Type)
			}
		default:
			want[path] = types[of.Kind()]
		}
	}
	walk("config", reflect.TypeFor[v1alpha1.Configuration]())
	got := schemaLeaves(t)
	maps.DeleteFunc(got, func(path, _ string) bool { return !strings.HasPrefix(path, "config.") })
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("values.schema.json differs from v1alpha1.Configuration (-type +schema):\n%s", diff)
	}
}

func configuration(t *testing.T, objects chart.Objects) v1alpha1.Configuration {
	t.Helper()
	parsed, err := config.Parse([]byte(get[corev1.ConfigMap](t, objects, "ConfigMap", chart.Release).Data["config.yaml"]))
	must(t, err)
	return parsed
}

func TestTheDefaultsAreTheControllers(t *testing.T) {
	if diff := cmp.Diff(config.Default(), configuration(t, render(t, "")), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("values.yaml differs from config.Default (-controller +chart):\n%s", diff)
	}
}

func TestTheExamplesGiveValidConfigurationsAndTheSameBytesTwice(t *testing.T) {
	examples, err := filepath.Glob(filepath.Join(chart.Dir, "examples", "*.yaml"))
	must(t, err)
	if len(examples) < 3 {
		t.Fatalf("found only the examples %v", examples)
	}
	for _, example := range examples {
		t.Run(filepath.Base(example), func(t *testing.T) {
			configuration(t, render(t, string(read(t, example))))
			first, err := lab.Helm(t.Context(), chart.Args("template", "--values", example)...)
			must(t, err)
			second, err := lab.Helm(t.Context(), chart.Args("template", "--values", example)...)
			must(t, err)
			if diff := cmp.Diff(first, second); diff != "" {
				t.Errorf("two renderings differ:\n%s", diff)
			}
			report, err := lab.Helm(t.Context(), "lint", chart.Dir, "--strict", "--values", example, "--set", "image.repository="+chart.Repository)
			if err != nil {
				t.Errorf("%v\n%s", err, report)
			}
		})
	}
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	for set, want := range map[string]string{
		"image.repository=":                       "No image of Elbowroom is published",
		"image.digest=latest":                     "digest",
		"replicaCount=3":                          "replicaCount",
		"config.mode=repair":                      "mode",
		"config.mode=null":                        "mode",
		"config.setleTime=1m":                     "setleTime",
		"config.settleTime=60":                    "settleTime",
		"config.excludedNamespaces={Kube-System}": "excludedNamespaces",
		"config.excludedNamespaces={ns/team}":     "excludedNamespaces",
		"config.daemonSets.namespaces={kube-.*}":  "namespaces",
		"config.limits.movesPerHour=0":            "movesPerHour",
		"config.capacity.aws.region=eu-west-1":    "cluster",
		"config.capacity.sourceGroups={workers}":  "needs config.capacity.aws",
		"config.capacity.aws.region=r,config.capacity.aws.cluster=c,config.capacity.azure.subscriptionID=s," +
			"config.capacity.azure.resourceGroup=g,config.capacity.azure.cluster=c": "not both",
	} {
		_, err := chart.Render(t.Context(), "--set", set)
		// The error begins with the command, which has the key too.
		if _, said, _ := strings.Cut(fmt.Sprint(err), "exit status"); !strings.Contains(said, want) {
			t.Errorf("--set %s: got %v, want an error with %q", set, err, want)
		}
	}
}

func TestTheManualListsEveryValueWithItsDefault(t *testing.T) {
	defaults, err := yaml.YAMLToJSON(read(t, chart.Dir, "values.yaml"))
	must(t, err)
	want := map[string]string{}
	for _, path := range slices.Sorted(maps.Keys(schemaLeaves(t))) {
		if path == "global" || strings.HasPrefix(path, "config.") {
			continue
		}
		value := json.RawMessage(defaults)
		for key := range strings.SplitSeq(path, ".") {
			var group map[string]json.RawMessage
			must(t, json.Unmarshal(value, &group))
			value = group[key]
		}
		want[path] = string(value)
	}
	_, table, _ := strings.Cut(string(read(t, "../../docs/install.md")), "\n## Values\n")
	got := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `([^`]+)` \\| `([^`]+)` \\|").FindAllStringSubmatch(table, -1) {
		got[row[1]] = row[2]
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("docs/install.md differs from the chart (-chart +manual):\n%s", diff)
	}
}
