package cli

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/elbowroom/elbowroom/internal/report"
)

// pace holds the program's waits.
type pace struct {
	// quiet is how long work may take before progress shows.
	quiet time.Duration
	// redraw and logLine are the times between lines of progress, on a terminal and elsewhere.
	redraw, logLine time.Duration
	// poll is the time between looks at a Remediation.
	poll time.Duration
	// patience is how long the controller, or an API server that fails, is waited for.
	patience time.Duration
}

var defaultPace = pace{
	quiet: time.Second, redraw: 200 * time.Millisecond, logLine: 10 * time.Second,
	poll: 500 * time.Millisecond, patience: 30 * time.Second,
}

// progress tells of slow work on stderr.
type progress struct {
	activity atomic.Pointer[string]
	// stop returns once the last line is erased. It may be called twice.
	stop func()
}

// set says what is going on. Until the first call nothing shows, which leaves the terminal to a login prompt.
func (p *progress) set(activity string) { p.activity.Store(&activity) }

func (a *app) startProgress() *progress {
	p, done := &progress{}, make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for wait := a.pace.quiet; ; {
			select {
			case <-done:
				return
			case <-time.After(wait):
				wait = a.showProgress(p.activity.Load())
			}
		}
	})
	p.stop = sync.OnceFunc(func() {
		close(done)
		running.Wait()
		a.writeErr("", false)
	})
	return p
}

// showProgress gives the time until the next line is due.
func (a *app) showProgress(activity *string) time.Duration {
	switch {
	case activity == nil:
		return a.pace.redraw
	case a.errColumns == 0 || dumbTerminal():
		a.notef("%s...", *activity)
		return a.pace.logLine
	default:
		// A line that wraps could not be erased.
		line := []rune(report.Plain(*activity) + "...")
		a.writeErr(string(line[:min(len(line), a.errColumns-1)]), true)
		return a.pace.redraw
	}
}
