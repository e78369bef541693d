package lab

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

const (
	envCache = "ELBOWROOM_LAB_CACHE"
	envBin   = "ELBOWROOM_LAB_BIN"
)

// The programs, by file name.
const (
	etcd              = "etcd"
	apiServer         = "kube-apiserver"
	controllerManager = "kube-controller-manager"
	scheduler         = "kube-scheduler"
	kubectl           = "kubectl"
	kwok              = "kwok"
	karpenter         = "karpenter"
	// karpenterAWS has no recipe here, since only the conformance tests need it.
	karpenterAWS = "karpenter-aws"
)

// recipe says how to build one program. All of it goes into the cache key.
type recipe struct {
	name    string
	pkg     string
	ldflags string
	patch   patch
}

// Unstamped, Kubernetes calls itself v0.0.0, which clients cannot compare.
const kubernetesStamp = "-X k8s.io/component-base/version.gitVersion=v1.36.3" +
	" -X k8s.io/component-base/version.gitMajor=1" +
	" -X k8s.io/component-base/version.gitMinor=36"

var recipes = []recipe{
	{name: etcd, pkg: "go.etcd.io/etcd/server/v3"},
	{name: apiServer, pkg: "k8s.io/kubernetes/cmd/kube-apiserver", ldflags: kubernetesStamp},
	{name: controllerManager, pkg: "k8s.io/kubernetes/cmd/kube-controller-manager", ldflags: kubernetesStamp},
	{name: scheduler, pkg: "k8s.io/kubernetes/cmd/kube-scheduler", ldflags: kubernetesStamp},
	{name: kubectl, pkg: "k8s.io/kubernetes/cmd/kubectl", ldflags: kubernetesStamp},
	{name: kwok, pkg: "sigs.k8s.io/kwok/cmd/kwok"},
	{name: karpenter, pkg: "sigs.k8s.io/karpenter/kwok", ldflags: loopbackStamp, patch: loopbackPatch},
}

// Programs returns the folder that holds a cluster's programs, and builds those
// that are missing, Helm and descheduler. Start does the same for the ones it needs;
// call this first to keep the build out of a test's time limit. progress may be nil.
func Programs(ctx context.Context, progress io.Writer) (string, error) {
	dir, err := programs(ctx, progress, Options{Karpenter: true})
	for _, r := range []recipe{helmRecipe, deschedulerRecipe} {
		if err == nil {
			_, err = r.alone(ctx, progress)
		}
	}
	return dir, err
}

// alone returns the path of a program that has a module of its own, in a folder of its name.
func (r recipe) alone(ctx context.Context, progress io.Writer) (string, error) {
	needed := []recipe{r}
	if dir := os.Getenv(envBin); dir != "" {
		dir, err := readyPrograms(dir, needed, false)
		return filepath.Join(dir, r.name), err
	}
	sibling, err := programsModule()
	if err != nil {
		return "", err
	}
	module := filepath.Join(filepath.Dir(sibling), r.name)
	dir, err := cacheDir(module)
	if err == nil && len(missing(dir, needed)) > 0 {
		err = buildMissing(ctx, progress, module, dir, needed)
	}
	return filepath.Join(dir, r.name), err
}

func programs(ctx context.Context, progress io.Writer, opts Options) (string, error) {
	if progress == nil {
		progress = io.Discard
	}
	var needed []recipe
	for _, r := range recipes {
		if opts.needs(r.name) {
			needed = append(needed, r)
		}
	}
	if dir := os.Getenv(envBin); dir != "" {
		return readyPrograms(dir, needed, opts.Karpenter)
	}

	module, err := programsModule()
	if err != nil {
		return "", err
	}
	dir, err := cacheDir(module)
	if err != nil {
		return "", err
	}
	if len(missing(dir, needed)) == 0 {
		return dir, nil
	}
	return dir, buildMissing(ctx, progress, module, dir, needed)
}

func readyPrograms(dir string, needed []recipe, withKarpenter bool) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	var names []string
	for _, r := range missing(dir, needed) {
		names = append(names, r.name)
	}
	if len(names) > 0 {
		return "", fmt.Errorf("%s=%s lacks %s: add them, or unset it to have the lab build its own",
			envBin, dir, strings.Join(names, ", "))
	}
	if withKarpenter {
		return dir, checkLoopbackBuild(filepath.Join(dir, karpenter))
	}
	return dir, nil
}

func missing(dir string, needed []recipe) []recipe {
	var absent []recipe
	for _, r := range needed {
		if _, err := exec.LookPath(filepath.Join(dir, r.name)); err != nil {
			absent = append(absent, r)
		}
	}
	return absent
}

// programsModule finds the programs folder. It cannot be embedded, because
// embedding does not cross into another module.
func programsModule() (string, error) {
	_, source, _, _ := runtime.Caller(0)
	workDir, _ := os.Getwd() // Needed only if the source has moved or its path was trimmed.
	for _, dir := range []string{filepath.Dir(source), workDir} {
		for ; filepath.IsAbs(dir) && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			module := filepath.Join(dir, "test", "lab", "programs")
			if _, err := os.Stat(filepath.Join(module, "go.mod")); err == nil {
				return module, nil
			}
		}
	}
	return "", fmt.Errorf("cannot find test/lab/programs: run from a checkout of Elbowroom, or set %s", envBin)
}

// cacheDir names a folder after everything that decides what gets built.
func cacheDir(module string) (string, error) {
	root := os.Getenv(envCache)
	if root == "" {
		userCache, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("%w; set %s", err, envCache)
		}
		root = filepath.Join(userCache, "elbowroom", "lab")
	}
	inputs := fmt.Appendf(nil, "%s %s %v", runtime.GOOS, runtime.GOARCH, recipes)
	for _, name := range []string{"go.mod", "go.sum"} {
		content, err := os.ReadFile(filepath.Join(module, name))
		if err != nil {
			return "", err
		}
		inputs = append(inputs, content...)
	}
	key := sha256.Sum256(inputs)
	return filepath.Abs(filepath.Join(root, fmt.Sprintf("%x", key[:8])))
}

func buildMissing(ctx context.Context, progress io.Writer, module, dir string, needed []recipe) (err error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	held, err := lock(ctx, filepath.Join(dir, "lock"), func() {
		say(progress, "waiting for another build of the lab's programs")
	})
	if err != nil {
		return err
	}
	// The lock makes one fixed scratch path safe, and with a fixed path Go's
	// build cache can resume an interrupted build.
	scratch := filepath.Join(dir, "scratch")
	defer func() { err = errors.Join(err, os.RemoveAll(scratch), held.Close()) }()

	todo := missing(dir, needed)
	if len(todo) == 0 {
		return nil
	}
	if err := errors.Join(os.RemoveAll(scratch), os.Mkdir(scratch, 0o755)); err != nil {
		return err
	}
	say(progress, "building the lab's programs into %s (once; this takes minutes)", dir)
	for i, r := range todo {
		say(progress, "[%d/%d] %s", i+1, len(todo), r.name)
		stop := tick(progress, r.name)
		err := r.build(ctx, module, scratch)
		stop()
		if err != nil {
			return fmt.Errorf("building %s: %w", r.name, err)
		}
		// Readers take no lock, so a program must appear whole.
		if err := os.Rename(filepath.Join(scratch, r.name), filepath.Join(dir, r.name)); err != nil {
			return err
		}
	}
	return nil
}

// build leaves the program in scratch.
func (r recipe) build(ctx context.Context, module, scratch string) error {
	args := []string{
		"build", "-buildvcs=false", "-o", filepath.Join(scratch, r.name),
		"-ldflags", "-s -w " + r.ldflags,
		"-trimpath=false", // It would drop the -ldflags that checkLoopbackBuild looks for.
	}
	if r.patch.module != "" {
		modfile, err := r.patch.apply(ctx, module, scratch)
		if err != nil {
			return err
		}
		args = append(args, "-modfile", modfile)
	}
	_, err := runGo(ctx, module, append(args, r.pkg)...)
	return err
}

func runGo(ctx context.Context, dir string, args ...string) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &stdout, &stderr
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off", "GOOS="+runtime.GOOS, "GOARCH="+runtime.GOARCH)
	if err := runTied(cmd); err != nil {
		return nil, fmt.Errorf("go %s: %w\n%s%s", args[0], errors.Join(ctx.Err(), err), &stderr, &stdout)
	}
	return stdout.Bytes(), nil
}

// tick shows that a long, silent build is alive, until stop is called.
func tick(progress io.Writer, name string) (stop func()) {
	began := time.Now()
	done := make(chan struct{})
	go func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(30 * time.Second):
				say(progress, "      %s: still building after %s", name, time.Since(began).Round(time.Second))
			}
		}
	}()
	return func() { done <- struct{}{} }
}

func say(progress io.Writer, format string, args ...any) {
	if progress != nil {
		_, _ = fmt.Fprintf(progress, "lab: "+format+"\n", args...) // Progress is not worth failing for.
	}
}
