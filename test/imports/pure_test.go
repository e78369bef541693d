package imports

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func purePackages() []string {
	names := strings.Fields("snapshot fit scheduling rules diagnose plan advice analysis predict steer policy topology exposure")
	for i, name := range names {
		names[i] = module + "internal/" + name
	}
	return names
}

func TestTheCoreReachesNoClient(t *testing.T) {
	g := load(t, purePackages()...)
	client := func(p pkg) bool {
		// The API's types cannot be had without apimachinery, whose helpers import net/http and http2.
		speaksHTTP := slices.Contains(p.Imports, "net/http") && !under(p.ImportPath, "k8s.io/apimachinery", "golang.org/x/net/http2")
		return speaksHTTP || under(p.ImportPath, cloudSDKs...) ||
			under(p.ImportPath, "k8s.io/client-go", "sigs.k8s.io/controller-runtime", "sigs.k8s.io/karpenter", "google.golang.org/grpc")
	}
	for _, name := range purePackages() {
		if chain := g.chain(name, client); chain != "" {
			t.Errorf("a pure package reaches a client:\n\t%s", chain)
		}
	}
}

// The packages of this module that the pure ones import are held to the same rules.
func TestTheCoreHasNoClockLoggerOrFile(t *testing.T) {
	for _, p := range load(t, purePackages()...) {
		if !strings.HasPrefix(p.ImportPath, module) {
			continue
		}
		for _, imported := range p.Imports {
			if under(imported, "os", "net", "log", "syscall", "io/ioutil", "math/rand", "crypto/rand", "go.uber.org/zap", "github.com/go-logr", "k8s.io/utils/clock") {
				t.Errorf("%s imports %s", p.ImportPath, imported)
			}
		}
		for _, name := range p.GoFiles {
			checkUses(t, filepath.Join(p.Dir, name))
		}
	}
}

func impure(imported, name string) bool {
	switch imported {
	case "time":
		return slices.Contains(strings.Fields("Now Since Until Sleep After AfterFunc Tick NewTimer NewTicker"), name)
	case "k8s.io/apimachinery/pkg/apis/meta/v1":
		return name == "Now" || name == "NowMicro"
	case "fmt":
		return strings.HasPrefix(name, "Print")
	case "k8s.io/klog/v2":
		// The scheduler's helpers take a logger. The type's zero value discards, and is all that may be named.
		return name != "Logger"
	default:
		return false
	}
}

func checkUses(t *testing.T, filename string) {
	t.Helper()
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, filename, nil, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	imports := map[string]string{}
	for _, spec := range file.Imports {
		imported, _ := strconv.Unquote(spec.Path.Value)
		name := path.Base(strings.TrimSuffix(imported, "/v2"))
		if spec.Name != nil {
			name = spec.Name.Name
		}
		imports[name] = imported
	}
	for node := range ast.Preorder(file) {
		if selector, ok := node.(*ast.SelectorExpr); ok {
			if name, ok := selector.X.(*ast.Ident); ok && impure(imports[name.Name], selector.Sel.Name) {
				t.Errorf("%s: a pure package uses %s.%s", positions.Position(node.Pos()), name.Name, selector.Sel.Name)
			}
		}
	}
}
