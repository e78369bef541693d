package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

type platform struct{ os, arch string }

func parsePlatforms(list string) ([]platform, error) {
	var platforms []platform
	for _, pair := range strings.Fields(strings.ReplaceAll(list, ",", " ")) {
		if !slices.Contains(strings.Split(allPlatforms, ","), pair) {
			return nil, fmt.Errorf("platform %q is not one of %s", pair, allPlatforms)
		}
		system, arch, _ := strings.Cut(pair, "/")
		if p := (platform{system, arch}); !slices.Contains(platforms, p) {
			platforms = append(platforms, p)
		}
	}
	if len(platforms) == 0 {
		return nil, errors.New("no platform was given")
	}
	return platforms, nil
}

var (
	// Build metadata is left out, since an image's tag cannot have a plus sign.
	semanticVersion = regexp.MustCompile(`^v?\d+\.\d+\.\d+(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$`)
	notInVersion    = regexp.MustCompile(`[^0-9A-Za-z-]`)
)

// semantic gives a version that krew and Helm take, also for what git describe says of a checkout without tags.
func semantic(version string) string {
	if semanticVersion.MatchString(version) {
		return "v" + strings.TrimPrefix(version, "v")
	}
	return "v0.0.0-dev-" + notInVersion.ReplaceAllString(version, "-")
}

type release struct {
	source, out                  string
	version, baseURL, repository string
	platforms                    []platform
	compile                      func(program string, p platform) ([]byte, error)

	// digests are the SHA-256 of what has been written, by file name.
	digests map[string]string
}

// write gives the names of the files that it wrote.
func (r *release) write() ([]string, error) {
	r.digests = map[string]string{}
	license, err := fs.ReadFile(os.DirFS(r.source), "LICENSE")
	if err != nil {
		return nil, fmt.Errorf("%s is not the checkout: %w", r.source, err)
	}
	if err := os.MkdirAll(r.out, 0o750); err != nil {
		return nil, err
	}
	// What is quick goes first, so that a mistake shows before the compiler has run.
	if _, err := r.imageTag(); err != nil {
		return nil, err
	}
	if err := r.writeChart(); err != nil {
		return nil, fmt.Errorf("packing the chart: %w", err)
	}
	for _, p := range r.platforms {
		plugin, err := r.compile("elbowroom", p)
		if err != nil {
			return nil, err
		}
		if err := r.writePlugin(p, plugin, license); err != nil {
			return nil, err
		}
		if p.os == "linux" {
			if err := r.writeImage(p, plugin, license); err != nil {
				return nil, err
			}
		}
	}
	if err := r.writeKrewManifest(); err != nil {
		return nil, err
	}
	var checksums []byte
	for _, name := range slices.Sorted(maps.Keys(r.digests)) {
		checksums = fmt.Appendf(checksums, "%s  %s\n", r.digests[name], name)
	}
	if err := r.save("checksums.txt", checksums); err != nil {
		return nil, err
	}
	return slices.Sorted(maps.Keys(r.digests)), nil
}

func (r *release) save(name string, content []byte) error {
	r.digests[name] = fmt.Sprintf("%x", sha256.Sum256(content))
	return os.WriteFile(filepath.Join(r.out, name), content, 0o644) //nolint:gosec // a release is public
}
