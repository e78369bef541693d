package lab

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

const envParent = "ELBOWROOM_LAB_TEST_PARENT"

func TestNoProcessOutlivesItsParent(t *testing.T) {
	if os.Getenv(envParent) != "" {
		actAsParent(t)
		return
	}
	skipIfShort(t)
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGINT} {
		t.Run(signal.String(), func(t *testing.T) {
			parent := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestNoProcessOutlivesItsParent$")
			parent.Env = append(os.Environ(), envParent+"=1", "TMPDIR="+t.TempDir())
			parent.Stderr = t.Output()
			stdout, err := parent.StdoutPipe()
			must(t, err)
			exited, err := startTied(parent)
			must(t, err)

			line, err := bufio.NewReader(stdout).ReadString('\n')
			must(t, err)
			var children []int
			for field := range strings.FieldsSeq(line) {
				pid, err := strconv.Atoi(field)
				if err != nil || !alive(pid) {
					t.Fatalf("the parent reported %q, want the ids of live processes", line)
				}
				children = append(children, pid)
			}
			equal(t, "children", len(children), 3)

			must(t, parent.Process.Signal(signal))
			t.Log("the parent ended with", <-exited)
			for _, pid := range children {
				if err := Wait(t.Context(), 10*time.Second, fmt.Sprint("process ", pid, " to end"),
					func(context.Context) (bool, error) { return !alive(pid), nil }); err != nil {
					t.Error(errors.Join(err, syscall.Kill(pid, syscall.SIGKILL)))
				}
			}
		})
	}
}

// actAsParent starts a cluster, prints its process ids and waits to be killed.
func actAsParent(t *testing.T) {
	c, err := Start(t.Context(), Options{SchedulerOnly: true})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		t.FailNow()
	}
	defer c.Stop()
	for _, p := range c.started() {
		fmt.Print(p.cmd.Process.Pid, " ")
	}
	fmt.Println()
	time.Sleep(time.Minute)
}

// supervisor is a cluster with no programs of its own.
func supervisor(t *testing.T) *Cluster {
	t.Helper()
	dir, held, err := newWorkDir()
	must(t, err)
	c := &Cluster{Dir: dir, dirLock: held, bin: "/bin"}
	c.running, c.cancel = context.WithCancel(t.Context())
	t.Cleanup(c.Stop)
	return c
}

func TestProcessOutlivesTheThreadThatRanIt(t *testing.T) {
	c := supervisor(t)
	// A goroutine that ends while locked takes its thread with it. There are
	// several, because Go spares the main thread.
	for range 4 {
		result := make(chan error)
		go func() {
			runtime.LockOSThread()
			_, err := c.Run("sleep", "sleep", "60")
			result <- err
		}()
		must(t, <-result)
	}
	time.Sleep(200 * time.Millisecond)
	for _, p := range c.started() {
		equal(t, "state", p.state(), "running")
	}
}

func TestRun(t *testing.T) {
	t.Setenv("KUBECONFIG", "/the/user/s/own")
	c := supervisor(t)
	const script = `trap 'echo bye; exit 0' TERM; echo "up $KUBECONFIG."; while :; do sleep 0.1; done`
	run := func() *Process {
		p, err := c.Run("shell", "sh", "-c", script)
		must(t, err)
		eventually(t, "the shell to start", func() bool { return p.Log() != "" })
		equal(t, "exited", p.Exited(), false)
		return p
	}

	stopped, killed := run(), run()
	must(t, stopped.Stop())
	equal(t, "log after Stop", stopped.Log(), "up .\nbye\n")
	killed.Kill()
	equal(t, "exited", killed.Exited(), true)
	equal(t, "log after Kill", killed.Log(), "up .\n")
}

func TestServeRetriesALostPort(t *testing.T) {
	c := supervisor(t)
	ports := []string{"taken", "free"}
	must(t, c.serve(t.Context(), server{
		program: "sh",
		args: func(port string) ([]string, error) {
			return []string{"-c", `[ $0 = free ] && exec sleep 60; echo "bind: address already in use"`, port}, nil
		},
		probe: func(_ context.Context, port string) error {
			if port != "free" {
				return errors.New("no answer")
			}
			return nil
		},
	}, func() (string, error) { return ports[len(c.started())], nil }))
	must(t, c.crashed())
}

func TestAbandonedFoldersAreSwept(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	inUse, recent, abandoned := supervisor(t), supervisor(t), supervisor(t)
	must(t, errors.Join(recent.dirLock.Close(), abandoned.dirLock.Close()))
	old := time.Now().Add(-2 * workDirGrace)
	must(t, errors.Join(os.Chtimes(inUse.path(workDirLock), old, old), os.Chtimes(abandoned.path(workDirLock), old, old)))

	sweepWorkDirs()
	for c, want := range map[*Cluster]bool{inUse: true, recent: true, abandoned: false} {
		_, err := os.Stat(c.Dir)
		equal(t, c.Dir+" exists", err == nil, want)
	}
}

// listenersAreOnLoopback reads the kernel's tables, and connects to nothing.
func listenersAreOnLoopback(s scene) {
	if runtime.GOOS != "linux" {
		s.Skip("it reads /proc")
	}
	owners := map[string]string{}
	for _, p := range s.c.started() {
		descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.cmd.Process.Pid))
		must(s.T, err)
		for _, descriptor := range descriptors {
			if target, err := os.Readlink(descriptor); err == nil {
				owners[target] = p.name
			}
		}
	}

	const listening, hexLoopback = "0A", "0100007F"
	listeners := map[string]int{}
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		content, err := os.ReadFile(table)
		if os.IsNotExist(err) {
			continue
		}
		must(s.T, err)
		for line := range strings.Lines(string(content)) {
			columns := strings.Fields(line)
			address, state, owner := columns[1], columns[3], owners["socket:["+columns[9]+"]"]
			if state != listening || owner == "" {
				continue
			}
			listeners[owner]++
			host, _, err := net.SplitHostPort(address)
			must(s.T, err)
			equal(s.T, "address of "+owner, host, hexLoopback)
		}
	}
	equal(s.T, "listeners", fmt.Sprint(listeners), "map[karpenter:2 kube-apiserver:1 kube-scheduler:1]")
}

// alive counts a zombie as dead: in a container, nobody may reap an orphan.
func alive(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return syscall.Kill(pid, 0) == nil && !strings.Contains(string(stat), ") Z ")
}
