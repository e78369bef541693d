package lab

import (
	"os/exec"
	"syscall"
)

// tie starts cmd, and has the kernel kill it when the calling thread ends. Its
// own process group keeps Ctrl-C from it, so that the parent decides the order
// of a shutdown.
func tie(cmd *exec.Cmd) (release func(), err error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	return func() {}, cmd.Start()
}
