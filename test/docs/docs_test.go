package docs

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/elbowroom/elbowroom/internal/config"
	"github.com/elbowroom/elbowroom/internal/topology"
)

const root = "../.."

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(root, path))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func matches(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// table gives the second cell for each name in the first, of the table whose header begins so.
func table(page, header string) map[string]string {
	_, rows, _ := strings.Cut(page, "\n| "+header+" |")
	rows, _, _ = strings.Cut(rows, "\n\n")
	cells := map[string]string{}
	for _, row := range strings.Split(rows, "\n")[1:] {
		columns := strings.Split(row, "|")
		for _, name := range matches("`([^`]+)`", columns[1]) {
			cells[name] = strings.TrimSpace(columns[2])
		}
	}
	return cells
}

func TestTablesListWhatTheCodeHas(t *testing.T) {
	for _, test := range []struct {
		page, header string
		want         []string
	}{
		{"annotations.md", "Annotation", matches(`Annotation\w+ = "(.+)"`, read(t, "api/v1alpha1/annotations.go"))},
		{"annotations.md", "Key", topology.Names()},
		{"repairs.md", "Action", matches(` Action = "(.+)"`, read(t, "api/v1alpha1/step.go"))},
		{"repairs.md", "Phase", matches(` Phase = "(.+)"`, read(t, "api/v1alpha1/remediation.go"))},
		{"configuration.md", "Key", slices.Collect(maps.Keys(settings("", reflect.ValueOf(config.Default()))))},
	} {
		got := slices.Sorted(maps.Keys(table(read(t, "docs/"+test.page), test.header)))
		if slices.Sort(test.want); len(got) == 0 || !slices.Equal(got, test.want) {
			t.Errorf("the table %q of %s lists\n%q, and the code has\n%q", test.header, test.page, got, test.want)
		}
	}
}

// settings gives each key of the configuration with its value as the page writes it.
func settings(prefix string, value reflect.Value) map[string]string {
	all := map[string]string{}
	for field, member := range value.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		unset := member.Kind() == reflect.Pointer
		if unset {
			member = reflect.Zero(member.Type().Elem())
		}
		switch duration, isDuration := reflect.TypeAssert[metav1.Duration](member); {
		case isDuration && unset:
			all[prefix+name] = ""
		case isDuration:
			all[prefix+name] = fmt.Sprintf("`%s`", duration.Duration)
		case member.Kind() == reflect.Struct:
			maps.Copy(all, settings(prefix+name+".", member))
		case (member.Kind() == reflect.String || member.Kind() == reflect.Slice) && member.Len() == 0:
			all[prefix+name] = ""
		default:
			all[prefix+name] = fmt.Sprintf("`%v`", member)
		}
	}
	return all
}

func TestTheConfigurationPageHasTheDefaultsAndAValidExample(t *testing.T) {
	page := read(t, "docs/configuration.md")
	written := table(page, "Key")
	for key, want := range settings("", reflect.ValueOf(config.Default())) {
		if key != "capacity.placeholderImage" && written[key] != want {
			t.Errorf("%s: the page says %q, and the default is %q", key, written[key], want)
		}
	}
	if _, err := config.Parse([]byte(matches("(?s)```yaml\n(.*?)```", page)[0])); err != nil {
		t.Errorf("the example: %v", err)
	}
}

func TestLinksLeadSomewhereAndTheReadmeListsEveryPage(t *testing.T) {
	pages, _ := filepath.Glob(root + "/docs/*.md")
	readme := read(t, "README.md")
	for _, page := range append(pages, root+"/README.md", root+"/examples/README.md") {
		page, _ = filepath.Rel(root, page)
		if strings.HasPrefix(page, "docs") && !strings.Contains(readme, "("+page+")") {
			t.Errorf("the README does not link to %s", page)
		}
		for _, link := range matches(`\]\(([^):]+)\)`, read(t, page)) {
			file, anchor, _ := strings.Cut(link, "#")
			target := filepath.Join(filepath.Dir(page), cmp.Or(file, filepath.Base(page)))
			if _, err := os.Stat(filepath.Join(root, target)); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !slices.Contains(anchors(read(t, target)), anchor) {
				t.Errorf("%s: there is no heading for %s", page, link)
			}
		}
	}
}

func anchors(page string) []string {
	headings := matches(`(?m)^#+ (.+)$`, strings.ToLower(page))
	for i, heading := range headings {
		headings[i] = strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(heading, ""), " ", "-")
	}
	return headings
}
