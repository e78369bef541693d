package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/term"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/elbowroom/elbowroom/internal/report"
)

const (
	// widestText keeps sentences readable in a very wide window.
	widestText = 120
	eraseLine  = "\r\x1b[K"
)

// console is the user's three streams. It escapes what it prints.
type console struct {
	in     io.Reader
	out    *checkedWriter
	errOut io.Writer

	inTerminal bool
	// outColumns and errColumns are zero for a stream that is not a terminal.
	outColumns, errColumns int

	// mutex guards errOut and transient: progress and the server's warnings come from other goroutines.
	mutex sync.Mutex
	// transient is set while the cursor is on a line of progress.
	transient bool
}

func newConsole(streams genericiooptions.IOStreams) *console {
	file, isFile := streams.In.(*os.File)
	return &console{
		in: streams.In, out: &checkedWriter{to: streams.Out}, errOut: streams.ErrOut,
		inTerminal: isFile && term.IsTerminal(int(file.Fd())),
		outColumns: columns(streams.Out), errColumns: columns(streams.ErrOut),
	}
}

func columns(stream io.Writer) int {
	file, isFile := stream.(*os.File)
	if !isFile || !term.IsTerminal(int(file.Fd())) {
		return 0
	}
	if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
		return width
	}
	return widestText
}

func dumbTerminal() bool { return os.Getenv("TERM") == "dumb" }

func (c *console) style(kubectlFlags []string) report.Style {
	return report.Style{
		Colour:       c.outColumns > 0 && os.Getenv("NO_COLOR") == "" && !dumbTerminal(),
		Width:        min(c.outColumns, widestText),
		KubectlFlags: kubectlFlags,
	}
}

// sayf prints a line of the result. A failure shows in the exit code, through checkedWriter.
func (c *console) sayf(format string, args ...any) {
	_, _ = fmt.Fprintln(c.out, report.Plain(fmt.Sprintf(format, args...)))
}

// notef prints a line on stderr.
func (c *console) notef(format string, args ...any) {
	c.writeErr(report.Plain(fmt.Sprintf(format, args...))+"\n", false)
}

// writeErr replaces any line of progress. If stderr fails there is nowhere to say so.
func (c *console) writeErr(text string, transient bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.transient {
		text = eraseLine + text
	}
	c.transient = transient
	_, _ = io.WriteString(c.errOut, text)
}

// confirm asks a question. Anything but yes is no, and so is the end of the input.
func (c *console) confirm(question string) (bool, error) {
	c.writeErr(report.Plain(question)+" [y/N] ", false)
	answer, err := bufio.NewReader(c.in).ReadString('\n')
	if !c.inTerminal || err != nil {
		c.writeErr("\n", false) // No Enter was echoed.
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return false, fmt.Errorf("reading the answer: %w", err)
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes", nil
}

// checkedWriter remembers the first failure, so that lost output never ends in exit code 0 or 1.
type checkedWriter struct {
	to  io.Writer
	err error
}

func (w *checkedWriter) Write(data []byte) (int, error) {
	if w.err != nil {
		return 0, w.err
	}
	var n int
	n, w.err = w.to.Write(data)
	return n, w.err
}
