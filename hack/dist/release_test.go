package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"sigs.k8s.io/yaml"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// released writes a release for all platforms, in which each program is only its own name and platform.
func released(t *testing.T) string {
	t.Helper()
	platforms, err := parsePlatforms(allPlatforms)
	must(t, err)
	r := release{
		source: "../..", out: t.TempDir(), version: "v1.2.3", baseURL: "https://example.com/download/", repository: "elbowroom", platforms: platforms,
		compile: func(program string, p platform) ([]byte, error) {
			return []byte(program + " " + p.os + "/" + p.arch), nil
		},
	}
	_, err = r.write()
	must(t, err)
	return r.out
}

func read(t *testing.T, path ...string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return content
}

func untar(t *testing.T, stream io.Reader) map[string]file {
	t.Helper()
	files := map[string]file{}
	for archive := tar.NewReader(stream); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		must(t, err)
		if !header.ModTime.Equal(epoch) || header.Uid != 0 {
			t.Errorf("%s has the time %s and the owner %d", header.Name, header.ModTime, header.Uid)
		}
		content, err := io.ReadAll(archive)
		must(t, err)
		files[header.Name] = file{header.Name, fs.FileMode(header.Mode), content}
	}
}

func unpack(t *testing.T, folder, name string) map[string]file {
	t.Helper()
	packed := bytes.NewReader(read(t, folder, name))
	if !strings.HasSuffix(name, ".zip") {
		stream, err := gzip.NewReader(packed)
		must(t, err)
		return untar(t, stream)
	}
	archive, err := zip.NewReader(packed, packed.Size())
	must(t, err)
	files := map[string]file{}
	for _, entry := range archive.File {
		content, err := fs.ReadFile(archive, entry.Name)
		must(t, err)
		files[entry.Name] = file{entry.Name, entry.Mode(), content}
	}
	return files
}

func TestTwoReleasesHaveTheSameBytesAndChecksumsCoverThem(t *testing.T) {
	first, second := released(t), released(t)
	entries, err := os.ReadDir(second)
	must(t, err)
	var want string
	for _, entry := range entries {
		if entry.Name() != "checksums.txt" {
			want += fmt.Sprintf("%x  %s\n", sha256.Sum256(read(t, second, entry.Name())), entry.Name())
		}
	}
	// Six plugins, two images, the chart and the manifest.
	if got := string(read(t, first, "checksums.txt")); got != want || strings.Count(got, "\n") != 10 {
		t.Errorf("checksums of the first:\n%s\nfiles of the second:\n%s", got, want)
	}
}

func TestTheKrewManifestLeadsToEachPlatformsPlugin(t *testing.T) {
	out := released(t)
	var manifest struct {
		Spec struct {
			Version   string
			Platforms []struct {
				Selector         struct{ MatchLabels struct{ OS, Arch string } }
				URI, SHA256, Bin string
			}
		}
	}
	must(t, yaml.Unmarshal(read(t, out, "elbowroom.yaml"), &manifest))
	if manifest.Spec.Version != "v1.2.3" || len(manifest.Spec.Platforms) != 6 {
		t.Fatalf("got %+v", manifest)
	}
	for _, p := range manifest.Spec.Platforms {
		name, on := strings.TrimPrefix(p.URI, "https://example.com/download/"), p.Selector.MatchLabels
		if name == p.URI || fmt.Sprintf("%x", sha256.Sum256(read(t, out, name))) != p.SHA256 {
			t.Errorf("%s has the wrong address or checksum", p.URI)
		}
		files := unpack(t, out, name)
		if bin := files[p.Bin]; string(bin.content) != "elbowroom "+on.OS+"/"+on.Arch || bin.mode != executable {
			t.Errorf("%s: %s is %q, with mode %s", name, p.Bin, bin.content, bin.mode)
		}
		if !bytes.Equal(files["LICENSE"].content, read(t, "../../LICENSE")) || strings.HasSuffix(p.Bin, ".exe") != (on.OS == "windows") {
			t.Errorf("%s has %v", name, slices.Sorted(maps.Keys(files)))
		}
	}
}

func TestTheImageIsNonRootAndLaidOutAsTheDockerfileSays(t *testing.T) {
	image, err := tarball.ImageFromPath(filepath.Join(released(t), "elbowroom-image_v1.2.3_linux_arm64.tar"), nil)
	must(t, err)
	config, err := image.ConfigFile()
	must(t, err)
	if config.Config.User != "65532:65532" || !slices.Equal(config.Config.Entrypoint, []string{"/elbowroom-controller"}) ||
		config.OS != "linux" || config.Architecture != "arm64" || len(config.RootFS.DiffIDs) != 1 {
		t.Errorf("got %+v", config)
	}
	files := untar(t, mutate.Extract(image))
	for _, program := range []string{"elbowroom", "elbowroom-controller"} {
		if f := files[program]; string(f.content) != program+" linux/arm64" || f.mode != executable {
			t.Errorf("%s is %q, with mode %s", program, f.content, f.mode)
		}
	}
	if certificates := files[rootsFile].content; !x509.NewCertPool().AppendCertsFromPEM(certificates) || bytes.Count(certificates, []byte("BEGIN")) < 50 {
		t.Error("the image lacks CA roots")
	}
	wanted := []string{"FROM scratch", "USER " + imageUser, `ENTRYPOINT ["` + entrypoint + `"]`}
	for name, f := range files {
		if len(f.content) > 0 {
			wanted = append(wanted, " /"+name)
		}
	}
	for _, line := range wanted {
		if !bytes.Contains(read(t, "../../Dockerfile"), []byte(line+"\n")) {
			t.Errorf("no line of the Dockerfile ends in %q", line)
		}
	}
}

func TestTheChartsArchiveHasTheReleasesVersion(t *testing.T) {
	files := unpack(t, released(t), "elbowroom-1.2.3.tgz")
	var chart struct{ Name, Version, AppVersion string }
	must(t, yaml.Unmarshal(files["elbowroom/Chart.yaml"].content, &chart))
	if chart.Name != "elbowroom" || chart.Version != "1.2.3" || chart.AppVersion != "v1.2.3" {
		t.Errorf("got %+v", chart)
	}
	for _, name := range []string{"values.yaml", "templates/_helpers.tpl", "files/alerts.yaml"} {
		if !bytes.Equal(files["elbowroom/"+name].content, read(t, "../../charts/elbowroom", name)) {
			t.Errorf("%s is missing or changed", name)
		}
	}
}

func TestEveryVersionBecomesSemantic(t *testing.T) {
	for given, want := range map[string]string{
		"v1.2.3": "v1.2.3", "1.2.3-rc.1": "v1.2.3-rc.1", "v1.2.3-4-gabc1234-dirty": "v1.2.3-4-gabc1234-dirty",
		"0123456": "v0.0.0-dev-0123456", "a b/../c": "v0.0.0-dev-a-b----c",
	} {
		if got := semantic(given); got != want {
			t.Errorf("%q: got %s, want %s", given, got, want)
		}
	}
}

func TestUnknownPlatformsAreRefused(t *testing.T) {
	for _, list := range []string{"", "linux", "linux/amd64 plan9/386"} {
		if _, err := parsePlatforms(list); err == nil {
			t.Errorf("%q was accepted", list)
		}
	}
}
