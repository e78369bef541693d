//go:build !linux

package lab

import (
	"errors"
	"os/exec"
	"strconv"
	"syscall"
)

// tie starts cmd with a watchdog, for want of a death signal: a shell that
// kills it when a pipe from this process closes. Their own process groups keep
// Ctrl-C from both, so that the parent decides the order of a shutdown.
func tie(cmd *exec.Cmd) (release func(), err error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	watchdog := exec.Command("/bin/sh", "-c", `read _; kill -9 "$0"`, strconv.Itoa(cmd.Process.Pid))
	watchdog.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err = watchdog.StdinPipe(); err == nil {
		err = watchdog.Start()
	}
	if err != nil {
		return nil, errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	return func() {
		_ = watchdog.Process.Kill()
		_ = watchdog.Wait() // It can only report the kill.
	}, nil
}
