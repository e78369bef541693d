package collect

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/elbowroom/elbowroom/internal/collect/stream"
)

// sources reads the files, folders and standard input that a user named.
type sources struct {
	stdin   io.Reader
	handler stream.Handler
	// skipEmpty lets a folder hold files without objects.
	skipEmpty bool
}

func (s sources) read(paths []string) error {
	if len(paths) == 0 {
		return errors.New("no file to read")
	}
	for i, path := range paths {
		if slices.Contains(paths[:i], path) {
			continue
		}
		if err := s.readPath(path); err != nil {
			return err
		}
	}
	return nil
}

func (s sources) readPath(path string) error {
	if path == "-" {
		if s.stdin == nil {
			return named(path, stream.ErrEmpty)
		}
		return named(path, stream.Read(s.stdin, s.handler))
	}
	info, err := os.Stat(path)
	if err != nil {
		return named(path, err)
	}
	if info.IsDir() {
		return s.readFolder(path)
	}
	return named(path, s.readFile(path, info))
}

func (s sources) readFile(path string, info fs.FileInfo) error {
	if err := stream.CheckSize(info.Size()); err != nil {
		return err
	}
	file, err := os.Open(path) //nolint:gosec // the user has named it
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	return stream.Read(file, s.handler)
}

func (s sources) readFolder(folder string) error {
	found := false
	// Unlike filepath.WalkDir, this follows a folder that is itself a link.
	err := fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		path := filepath.Join(folder, name)
		hidden := name != "." && strings.HasPrefix(filepath.Base(name), ".")
		switch {
		case err != nil:
			return named(path, err)
		case hidden && entry.IsDir():
			return fs.SkipDir
		case hidden || entry.IsDir() || !mayHoldObjects(entry.Name()):
			return nil
		}
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() {
			return named(path, err)
		}
		err = s.readFile(path, info)
		if errors.Is(err, stream.ErrForeign) || s.skipEmpty && errors.Is(err, stream.ErrEmpty) {
			return nil
		}
		found = true
		return named(path, err)
	})
	if err == nil && !found {
		return named(folder, errors.New("no .yaml, .yml or .json file in it holds Kubernetes objects"))
	}
	return err
}

func mayHoldObjects(name string) bool {
	// Helm's Chart.yaml has an apiVersion and no kind, like an object that was cut off.
	return name != "Chart.yaml" && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
}

// named puts the path before an error, once.
func named(path string, err error) error {
	if err == nil {
		return nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%s: %w", displayName(path), err)
}

func displayName(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}
