// Command dist writes a release: the plugin's archives and krew manifest, the chart's archive, an image
// for each Linux platform, and their checksums. It needs only Go. `make dist` runs it.
//
// The archives have no times or owners, so the same programs give the same bytes. For programs that do not
// depend on where the checkout is, set GOFLAGS=-trimpath.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
)

const allPlatforms = "linux/amd64,linux/arm64,darwin/amd64,darwin/arm64,windows/amd64,windows/arm64"

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	var r release
	flag.StringVar(&r.source, "source", ".", "The root of the checkout.")
	flag.StringVar(&r.out, "out", "dist", "The folder to write to.")
	flag.StringVar(&r.baseURL, "base-url", "", "Where the archives will be downloaded from. Without it, krew installs them only with --archive.")
	flag.StringVar(&r.repository, "image", "elbowroom", "The image's name, without a tag.")
	version := flag.String("version", "devel", "The version. One that is not semantic becomes a pre-release of v0.0.0.")
	platforms := flag.String("platforms", allPlatforms, "OS/ARCH pairs, with commas or spaces between them.")
	flag.Parse()
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q", flag.Arg(0))
	}
	if r.platforms, err = parsePlatforms(*platforms); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	r.version = semantic(*version)
	r.compile = func(program string, p platform) ([]byte, error) { return compile(ctx, r.source, r.version, program, p) }
	written, err := r.write()
	if err != nil {
		return err
	}
	_, err = fmt.Printf("wrote to %s:\n  %s\n", r.out, strings.Join(written, "\n  "))
	return err
}

// compile uses the flags of `make build`, and so shares its cache.
func compile(ctx context.Context, source, version, program string, p platform) ([]byte, error) {
	fmt.Fprintf(os.Stderr, "building %s for %s/%s\n", program, p.os, p.arch)
	scratch, err := os.MkdirTemp("", "elbowroom-dist-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	binary := filepath.Join(scratch, program)
	build := exec.CommandContext(ctx, "go", "build", //nolint:gosec // the caller's own arguments
		"-ldflags", "-s -w -X github.com/elbowroom/elbowroom/internal/version.Version="+version, "-o", binary, "./cmd/"+program)
	build.Dir, build.Stderr = source, os.Stderr
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+p.os, "GOARCH="+p.arch)
	if err := build.Run(); err != nil {
		return nil, fmt.Errorf("building %s for %s/%s: %w", program, p.os, p.arch, err)
	}
	return os.ReadFile(binary) //nolint:gosec // just built
}
