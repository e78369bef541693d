package imports

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/elbowroom/elbowroom/"

// pkg is the part of `go list -json` that the tests read.
type pkg struct {
	ImportPath, Dir  string
	GoFiles, Imports []string
}

// graph holds packages and all that they import, by import path.
type graph map[string]pkg

func load(t *testing.T, paths ...string) graph {
	t.Helper()
	g := graph{}
	output := goCommand(t, append([]string{"list", "-deps", "-json=ImportPath,Dir,GoFiles,Imports"}, paths...)...)
	for decoder := json.NewDecoder(bytes.NewReader(output)); decoder.More(); {
		var p pkg
		if err := decoder.Decode(&p); err != nil {
			t.Fatal(err)
		}
		g[p.ImportPath] = p
	}
	return g
}

func goCommand(t *testing.T, args ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	command := exec.CommandContext(t.Context(), "go", args...)
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		t.Fatalf("go %s: %v\n%s", args[0], err, &stderr)
	}
	return output
}

// chain gives the shortest chain of imports from a package to a forbidden one, or is empty.
func (g graph) chain(from string, forbidden func(pkg) bool) string {
	chains := map[string]string{from: from}
	for queue := []string{from}; len(queue) > 0; queue = queue[1:] {
		p := g[queue[0]]
		if forbidden(p) {
			return chains[queue[0]]
		}
		for _, next := range p.Imports {
			if chains[next] == "" {
				chains[next], queue = chains[queue[0]]+"\n\t-> "+next, append(queue, next)
			}
		}
	}
	return ""
}

// under reports whether a path is one of the roots, or below one.
func under(path string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return path == root || strings.HasPrefix(path, root+"/") })
}
