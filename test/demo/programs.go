package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/elbowroom/elbowroom/test/chart"
	"github.com/elbowroom/elbowroom/test/lab"
)

const (
	plugin     = "elbowroom"
	controller = "elbowroom-controller"

	// The exit codes of diagnose.
	exitClean, exitFindings = 0, 1
)

//go:embed config.yaml
var configuration []byte

// configFile writes the configuration, for diagnose to judge as the controller does.
func (d *demo) configFile() (string, error) {
	name := filepath.Join(d.Dir, "elbowroom.yaml")
	return name, os.WriteFile(name, configuration, 0o600)
}

// diagnose runs the plugin on the user's terminal, and demands its exit code.
func (d *demo) diagnose(ctx context.Context, want int, subject ...string) error {
	config, err := d.configFile()
	if err != nil {
		return err
	}
	command := exec.CommandContext(ctx, filepath.Join(d.bin, plugin), append([]string{"diagnose", "--kubeconfig", d.Kubeconfig, "--config", config}, subject...)...)
	// With a home of its own, it finds nothing of the user's.
	command.Env = []string{"HOME=" + d.Dir, "TERM=" + os.Getenv("TERM"), "NO_COLOR=" + os.Getenv("NO_COLOR")}
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	if err := command.Run(); command.ProcessState == nil {
		return err
	}
	if got := command.ProcessState.ExitCode(); got != want {
		return fmt.Errorf("diagnose exited %d, not %d", got, want)
	}
	return nil
}

// installChart applies the chart, and gives the controller's pod.
func (d *demo) installChart(ctx context.Context) (*corev1.PodSpec, error) {
	values, file := chart.Values(string(configuration)), filepath.Join(d.Dir, "values.yaml")
	if err := os.WriteFile(file, []byte(values), 0o600); err != nil {
		return nil, err
	}
	objects, err := chart.Render(ctx, "--no-hooks", "--values", file)
	if err != nil {
		return nil, err
	}
	fmt.Println(values)
	pod, err := objects.Apply(ctx, d.Cluster)
	if err != nil {
		return nil, err
	}
	fmt.Printf("No container runs here, so the controller is a local process. It has the chart's arguments, webhook\n"+
		"and admission policies, and only the rights of the ServiceAccount %s/%s.\n\n", chart.Namespace, pod.ServiceAccountName)
	return pod, nil
}

func (d *demo) startController(ctx context.Context, pod *corev1.PodSpec) error {
	replica, err := chart.Kubelet{Cluster: d.Cluster, Programs: d.bin}.RunReplica(ctx, pod)
	if err != nil {
		return err
	}
	d.controller = replica.Process
	return replica.Route(ctx, d.Cluster)
}

// usedOnlyTheChartsRights asks the API server's audit log who evicted the pods, and whether anything was forbidden.
func (d *demo) usedOnlyTheChartsRights() error {
	writes, err := d.Writes(chart.User)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(writes, func(w lab.Write) bool { return w.Code == http.StatusForbidden }); i >= 0 {
		return fmt.Errorf("the chart's ServiceAccount was forbidden to %s", writes[i])
	}
	if !slices.ContainsFunc(writes, func(w lab.Write) bool { return w.Subresource == "eviction" && !w.DryRun }) {
		return errors.New("no pod was evicted by the chart's ServiceAccount")
	}
	return nil
}
