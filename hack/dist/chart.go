package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

var versionLines = regexp.MustCompile(`(?m)^(version|appVersion):.*\n?`)

// writeChart does what `helm package --version --app-version` does. It leaves out hidden files, and reads no .helmignore.
func (r *release) writeChart() error {
	chart, version := os.DirFS(filepath.Join(r.source, "charts", "elbowroom")), strings.TrimPrefix(r.version, "v")
	metadata, err := fs.ReadFile(chart, "Chart.yaml")
	if err != nil {
		return err
	}
	// The chart's default image tag is its appVersion.
	metadata = fmt.Appendf(versionLines.ReplaceAll(metadata, nil), "\nversion: %q\nappVersion: %q\n", version, r.version)
	files := []file{{"elbowroom/Chart.yaml", document, metadata}}
	err = fs.WalkDir(chart, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		hidden := path != "." && strings.HasPrefix(entry.Name(), ".")
		if hidden && entry.IsDir() {
			return fs.SkipDir
		}
		if hidden || entry.IsDir() || path == "Chart.yaml" {
			return nil
		}
		content, err := fs.ReadFile(chart, path)
		files = append(files, file{"elbowroom/" + path, document, content})
		return err
	})
	if err != nil {
		return err
	}
	archive, err := tarGz(files)
	if err != nil {
		return err
	}
	return r.save("elbowroom-"+version+".tgz", archive)
}
