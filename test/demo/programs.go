package main

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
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
func (d *demo) diagnose(ctx context.Context, want int) error {
	config, err := d.configFile()
	if err != nil {
		return err
	}
	command := exec.CommandContext(ctx, filepath.Join(d.bin, plugin), "diagnose", "--kubeconfig", d.Kubeconfig, "--config", config)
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

func (d *demo) startController() error {
	config, err := d.configFile()
	if err != nil {
		return err
	}
	fmt.Printf("%s\n", configuration)
	d.controller, err = d.Run("controller", filepath.Join(d.bin, controller), "--local", "--kubeconfig", d.Kubeconfig, "--config", config)
	return err
}
