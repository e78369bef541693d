// Command demo starts a real control plane on loopback, breaks it in two ways,
// and shows Elbowroom diagnose and repair both. `make demo` runs it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/elbowroom/elbowroom/test/chart"
	"github.com/elbowroom/elbowroom/test/lab"
)

// exitInterrupted is what a shell reports after Ctrl-C.
const exitInterrupted = 130

func main() { os.Exit(exitCode()) }

func exitCode() int {
	bin := flag.String("bin", "bin", "The folder with elbowroom and elbowroom-controller.")
	flag.StringVar(&chart.Dir, "chart", "charts/elbowroom", "The Helm chart.")
	keep := flag.Bool("keep", false, "Leave the cluster up at the end, until Ctrl-C.")
	prepare := flag.Bool("prepare", false, "Only build the lab's programs.")
	flag.Parse()
	klog.SetLogger(logr.Discard())
	log.SetLogger(logr.Discard())

	// SIGPIPE is among them so that `make demo | head` cleans up too.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	var err error
	if *prepare {
		_, err = lab.Programs(ctx, os.Stderr)
	} else {
		err = run(ctx, *bin, *keep)
	}
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errShown):
	case ctx.Err() != nil:
		fmt.Fprintln(os.Stderr, "\ndemo: interrupted; nothing is left running")
		return exitInterrupted
	default:
		fmt.Fprintln(os.Stderr, "demo: FAILED:", err)
	}
	return 1
}

// errShown stands for a failure that was reported before the cluster was left up.
var errShown = errors.New("the demo failed")

// demo is the cluster and the programs under show.
type demo struct {
	*lab.Cluster
	bin        string
	pods       *lab.PodLog
	controller *lab.Process
}

func run(ctx context.Context, bin string, keep bool) error {
	bin, err := filepath.Abs(bin)
	if err != nil {
		return err
	}
	for _, program := range []string{plugin, controller} {
		if _, err := os.Stat(filepath.Join(bin, program)); err != nil {
			return fmt.Errorf("%w; run make build", err)
		}
	}
	heading("Starting a real Kubernetes control plane on loopback, with simulated nodes")
	if _, err := lab.HelmProgram(ctx, os.Stdout); err != nil {
		return err
	}
	cluster, err := lab.Start(ctx, lab.Options{Progress: os.Stdout})
	if err != nil {
		return err
	}
	defer cluster.Stop()
	d := &demo{Cluster: cluster, bin: bin}
	if d.pods, err = cluster.WatchPods(ctx); err != nil {
		return err
	}
	err = d.show(ctx)
	if !keep || ctx.Err() != nil {
		return err
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo: FAILED:", err)
		err = errShown
	}
	heading("The cluster stays up until Ctrl-C. In another terminal:")
	fmt.Printf("  export KUBECONFIG='%s'\n  kubectl get pods,remediations -o wide\n  %s diagnose\n", d.Kubeconfig, filepath.Join(bin, plugin))
	<-ctx.Done()
	return err
}

func (d *demo) show(ctx context.Context) error {
	if err := d.breakCluster(ctx); err != nil {
		return err
	}
	heading("$ elbowroom diagnose")
	if err := d.diagnose(ctx, exitFindings); err != nil {
		return err
	}
	heading("Installing the Helm chart")
	pod, err := d.installChart(ctx)
	if err != nil {
		return err
	}
	ready := readiness{web: d.pods.Track(namespace, "web"), api: d.pods.Track(namespace, "api"), logs: d.pods.Track(namespace, "logs")}
	if err := d.startController(ctx, pod); err != nil {
		return err
	}
	if err := d.follow(ctx, ready); err != nil {
		return fmt.Errorf("%w\nThe controller's log:\n%s", err, d.controller.Log())
	}
	heading("$ elbowroom diagnose")
	if err := d.diagnose(ctx, exitClean); err != nil {
		return err
	}
	result := ready.outcome()
	if err := errors.Join(d.drain(ctx), d.usedOnlyTheChartsRights()); err != nil {
		return err
	}
	heading("Result")
	result.fewestWeb, result.fewestAPI = ready.web.FewestReady(), ready.api.FewestReady()
	fmt.Print(result)
	return result.check()
}

func heading(text string) { fmt.Printf("\n=== %s\n\n", text) }
