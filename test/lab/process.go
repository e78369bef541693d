package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// stopGrace is how long Stop waits before it kills, as a kubelet would.
const stopGrace = 30 * time.Second

// Process is a program that ends with its cluster at the latest.
type Process struct {
	name    string
	logPath string
	cmd     *exec.Cmd
	done    chan struct{}
	err     error // Set before done is closed.
	vital   bool  // The cluster is broken without it. Guarded by Cluster.mu.
}

// Run starts a program under the cluster's supervision, in Dir and with none of
// the caller's environment. The name labels its log, and may be used again.
func (c *Cluster) Run(name, binary string, args ...string) (*Process, error) {
	return c.run(name, binary, nil, args)
}

// RunWithEnv is Run with environment variables, each as NAME=value.
func (c *Cluster) RunWithEnv(name, binary string, env []string, args ...string) (*Process, error) {
	return c.run(name, binary, env, args)
}

func (c *Cluster) run(name, binary string, env, args []string) (*Process, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running.Err() != nil {
		return nil, fmt.Errorf("starting %s: the cluster is stopped", name)
	}

	// A relative path is the caller's, not Dir's.
	binary, err := exec.LookPath(binary)
	if err == nil {
		binary, err = filepath.Abs(binary)
	}
	if err != nil {
		return nil, fmt.Errorf("starting %s: %w", name, err)
	}
	log, err := os.Create(c.path(fmt.Sprintf("%02d-%s.log", len(c.processes), filepath.Base(name))))
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }() // The child writes to its own copy.

	cmd := exec.Command(binary, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = c.Dir, append(c.environment(), env...), log, log
	exited, err := startTied(cmd)
	if err != nil {
		return nil, fmt.Errorf("starting %s: %w", name, err)
	}
	p := &Process{name: name, logPath: log.Name(), cmd: cmd, done: make(chan struct{})}
	go func() {
		p.err = <-exited
		close(p.done)
	}()
	c.processes = append(c.processes, p)
	return p, nil
}

// environment keeps the user's kubeconfig, proxies and cloud credentials from
// the children, and the children's files out of the user's home.
func (c *Cluster) environment() []string {
	return []string{"HOME=" + c.Dir, "TMPDIR=" + c.Dir, "PATH=/usr/bin:/bin"}
}

// runProgram starts one of the lab's own programs.
func (c *Cluster) runProgram(program string, env []string, args ...string) (*Process, error) {
	// Several clusters share the CPU, and their heaps are small.
	p, err := c.run(program, filepath.Join(c.bin, program), append(env, "GOGC=400"), args)
	if err == nil {
		c.setVital(p, true)
	}
	return p, err
}

func (c *Cluster) setVital(p *Process, vital bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p.vital = vital
}

// crashed reports those of the lab's own programs that have exited.
func (c *Cluster) crashed() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var errs []error
	for _, p := range c.processes {
		if p.vital && p.Exited() {
			errs = append(errs, fmt.Errorf("%s has ended (%s)", p.name, p.state()))
		}
	}
	return errors.Join(errs...)
}

func (c *Cluster) started() []*Process {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.processes)
}

// Kill sends SIGKILL, and waits for the process to end.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // It fails only if the process has ended.
	<-p.done
}

// Stop sends SIGTERM, and waits for the process to end. It returns an error if
// the exit status is not zero, or if the process had to be killed after 30s.
func (p *Process) Stop() error {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // It fails only if the process has ended.
	select {
	case <-p.done:
	case <-time.After(stopGrace):
		p.Kill()
		return fmt.Errorf("%s ignored SIGTERM for %s", p.name, stopGrace)
	}
	return p.Wait()
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Log returns all that the process has written to stdout and stderr.
func (p *Process) Log() string {
	content, err := os.ReadFile(p.logPath)
	if err != nil {
		return fmt.Sprintf("(no log: %v)", err)
	}
	return string(content)
}

// Wait waits for the process to end by itself. It returns an error if the exit status is not zero.
func (p *Process) Wait() error {
	<-p.done
	if p.err != nil {
		return fmt.Errorf("%s: %w", p.name, p.err)
	}
	return nil
}

// PID identifies the process to the operating system.
func (p *Process) PID() int { return p.cmd.Process.Pid }

func (p *Process) state() string {
	if !p.Exited() {
		return "running"
	}
	return p.cmd.ProcessState.String()
}
