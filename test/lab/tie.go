package lab

import (
	"os/exec"
	"runtime"
)

// startTied starts a command that dies with this process, however that ends.
// The channel delivers the result of cmd.Wait.
func startTied(cmd *exec.Cmd) (<-chan error, error) {
	started, exited := make(chan error), make(chan error, 1)
	go func() {
		// Linux sends the death signal when the forking thread ends, not the
		// process, so hold on to that thread for as long as the child lives.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()

		release, err := tie(cmd)
		started <- err
		if err == nil {
			err = cmd.Wait()
			release()
			exited <- err
		}
	}()
	return exited, <-started
}

func runTied(cmd *exec.Cmd) error {
	exited, err := startTied(cmd)
	if err != nil {
		return err
	}
	return <-exited
}
