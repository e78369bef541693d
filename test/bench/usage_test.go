package bench

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/elbowroom/elbowroom/internal/finding"
)

// build gives the path of one of the two programs.
func build(b *testing.B, name string) string {
	b.Helper()
	if runtime.GOOS != "linux" {
		b.Skip("SKIPPED: a program's memory is read from /proc, which only Linux has")
	}
	program := filepath.Join(b.TempDir(), name)
	if output, err := exec.CommandContext(b.Context(), "go", "build", "-o", program, "../../cmd/"+name).CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, output)
	}
	return program
}

// usage is what a process has used so far.
type usage struct {
	cpuSeconds, peakMB float64
}

// usageOf does not ask getrusage, whose peak for a child starts at its parent's.
func usageOf(pid int) (u usage) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return u
	}
	if stat, err := process.Stat(); err == nil {
		u.cpuSeconds = stat.CPUTime()
	}
	if status, err := process.NewStatus(); err == nil {
		u.peakMB = float64(status.VmHWM) / 1e6
	}
	return u
}

// measure runs a program to its end, reports what it used, and gives its stdout and stderr. Exit status 1 only says that there are findings.
func measure(b *testing.B, program string, args ...string) (stdout, stderr []byte, used usage) {
	b.Helper()
	var out, log bytes.Buffer
	var total usage
	for b.Loop() {
		out.Reset()
		log.Reset()
		command := exec.CommandContext(b.Context(), program, args...)
		command.Stdout, command.Stderr, command.Env = &out, &log, []string{"HOME=" + b.TempDir(), "GOGC=" + os.Getenv("GOGC")}
		must(b, command.Start())
		ended := make(chan error, 1)
		go func() { ended <- command.Wait() }()
		for ; len(ended) == 0; time.Sleep(10 * time.Millisecond) {
			total.peakMB = max(total.peakMB, usageOf(command.Process.Pid).peakMB)
		}
		if err := <-ended; err != nil && command.ProcessState.ExitCode() != 1 {
			b.Fatalf("%v\n%s", err, &log)
		}
		total.cpuSeconds += (command.ProcessState.UserTime() + command.ProcessState.SystemTime()).Seconds()
	}
	b.ReportMetric(total.cpuSeconds/float64(b.N), "CPU-s")
	b.ReportMetric(total.peakMB, "peak-MB")
	return out.Bytes(), log.Bytes(), usage{total.cpuSeconds / float64(b.N), total.peakMB}
}

// diagnose measures the plugin, and demands that it finds at least the workloads that were clumped on purpose.
func diagnose(b *testing.B, program string, p *population, args ...string) {
	b.Helper()
	stdout, _, _ := measure(b, program, append([]string{"diagnose", "-o", "json"}, args...)...)
	var document struct{ Findings []finding.Finding }
	must(b, json.Unmarshal(stdout, &document))
	if b.ReportMetric(float64(len(document.Findings)), "findings"); len(document.Findings) < p.apps()/clumpedShare {
		b.Errorf("got %d findings, want at least %d", len(document.Findings), p.apps()/clumpedShare)
	}
}
