package lab

import (
	"context"
	"debug/buildinfo"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// patch rewrites text in one file of a module, for the length of a build.
type patch struct {
	module   string
	file     string
	from, to string
	count    int
}

// Karpenter serves metrics and health on every interface, and has no flag for
// the address.
var loopbackPatch = patch{
	module: "sigs.k8s.io/karpenter",
	file:   "pkg/operator/operator.go",
	from:   `BindAddress: fmt.Sprintf(":%d"`,
	to:     `BindAddress: fmt.Sprintf("127.0.0.1:%d"`,
	count:  2,
}

// loopbackStamp tells a patched Karpenter from a stock one.
const loopbackStamp = "-X sigs.k8s.io/karpenter/pkg/operator.Version=loopback"

// apply puts a patched copy of the module in scratch, and returns a go.mod that
// uses it. (-overlay would be simpler, but Go refuses it for the module cache.)
func (p patch) apply(ctx context.Context, module, scratch string) (string, error) {
	out, err := runGo(ctx, module, "mod", "download", "-json", p.module)
	if err != nil {
		return "", err
	}
	var original struct{ Dir string }
	if err := json.Unmarshal(out, &original); err != nil {
		return "", fmt.Errorf("locating %s: %w", p.module, err)
	}
	copied := filepath.Join(scratch, "patched")
	if err := os.CopyFS(copied, os.DirFS(original.Dir)); err != nil {
		return "", err
	}
	if err := p.rewrite(filepath.Join(copied, p.file)); err != nil {
		return "", err
	}

	for _, name := range []string{"go.mod", "go.sum"} {
		content, err := os.ReadFile(filepath.Join(module, name))
		if err != nil {
			return "", err
		}
		if err := os.WriteFile(filepath.Join(scratch, name), content, 0o600); err != nil {
			return "", err
		}
	}
	modfile := filepath.Join(scratch, "go.mod")
	_, err = runGo(ctx, module, "mod", "edit", "-replace", p.module+"="+copied, modfile)
	return modfile, err
}

func (p patch) rewrite(path string) error {
	source, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if found := strings.Count(string(source), p.from); found != p.count {
		return fmt.Errorf("%s/%s has %#q %d times, not %d: update the lab's patch for this version",
			p.module, p.file, p.from, found, p.count)
	}
	return os.WriteFile(path, []byte(strings.ReplaceAll(string(source), p.from, p.to)), 0o600)
}

// checkLoopbackBuild refuses a Karpenter that was built without loopbackPatch.
func checkLoopbackBuild(path string) error {
	info, err := buildinfo.ReadFile(path)
	if err != nil {
		return fmt.Errorf("checking how Karpenter was built: %w", err)
	}
	for _, setting := range info.Settings {
		if setting.Key == "-ldflags" && strings.Contains(setting.Value, loopbackStamp) {
			return nil
		}
	}
	return fmt.Errorf("%s would listen on every interface: use the one that the lab builds, or unset %s", path, envBin)
}
