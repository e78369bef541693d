package diagnose_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
)

func TestThePageOfReasonsIsInStep(t *testing.T) {
	page, err := os.ReadFile("../../docs/reasons.md")
	if err != nil {
		t.Fatal(err)
	}
	unlinked, _ := filepath.Glob("../../examples/*.yaml")
	link := regexp.MustCompile(`\((\.\./examples/[^)]+)\)`)
	var headings []v1alpha1.Reason
	for _, section := range strings.Split(string(page), "\n## ")[1:] {
		heading, body, _ := strings.Cut(section, "\n")
		headings = append(headings, v1alpha1.Reason(heading))
		for _, part := range []string{"**Severity", "**Controller", "**Lasting fix", "**Example"} {
			if !strings.Contains(body, part) {
				t.Errorf("%s lacks %s**", heading, part)
			}
		}
		for _, match := range link.FindAllStringSubmatch(body, -1) {
			path := "../" + match[1]
			unlinked = slices.DeleteFunc(unlinked, func(p string) bool { return filepath.ToSlash(p) == path })
			if example, err := os.ReadFile(path); err != nil || !strings.Contains(string(example), "# diagnose: "+heading+":") {
				t.Errorf("%s is no example of %s (error: %v)", match[1], heading, err)
			}
		}
	}
	if !slices.Equal(headings, v1alpha1.Reasons()) {
		t.Errorf("the headings are %v, and the reasons %v", headings, v1alpha1.Reasons())
	}
	if len(unlinked) > 0 {
		t.Errorf("no reason links to %v", unlinked)
	}
}
