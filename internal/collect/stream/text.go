package stream

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const bufferBytes = 64 << 10

// newText returns r as UTF-8 without a byte-order mark, and without the
// container logs that `kubectl cluster-info dump` writes between its lists.
func newText(r io.Reader) *bufio.Reader {
	raw := bufio.NewReaderSize(&boundedReader{r: r, left: maxInputBytes}, bufferBytes)
	text := bufio.NewReaderSize(transform.NewReader(raw, unicode.BOMOverride(transform.Nop)), bufferBytes)
	return bufio.NewReaderSize(&logFilter{text: text}, bufferBytes)
}

// boundedReader ends an endless input, and repeats its first error.
type boundedReader struct {
	r    io.Reader
	left int64
	err  error
}

func (b *boundedReader) Read(p []byte) (n int, err error) {
	if b.err != nil {
		return 0, b.err
	}
	n, b.err = b.r.Read(p)
	if b.left -= int64(n); b.left < 0 {
		b.err = errInputTooLarge
	}
	return n, b.err
}

var errInputTooLarge = fmt.Errorf("it is larger than the limit of %d GiB", maxInputBytes>>30)

// CheckSize refuses a file by its size, sooner than Read would.
func CheckSize(size int64) error {
	if size > maxInputBytes {
		return errInputTooLarge
	}
	return nil
}

var logStart = []byte("==== START logs for ")

// logFilter empties the lines of a dump's log sections, so that the other lines keep their numbers.
type logFilter struct {
	text    *bufio.Reader
	midLine bool
	// end closes the section that is being skipped. It is nil outside of one.
	end []byte
	// tail is the end of the previous piece of a long line, where end may have begun.
	tail []byte
}

func (f *logFilter) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	if f.end == nil && !f.midLine {
		if head, _ := f.text.Peek(len(logStart)); bytes.Equal(head, logStart) {
			// An error here comes up again in skipLine.
			head, _ = f.text.Peek(sniffBytes)
			title, _, _ := bytes.Cut(head, newline)
			f.end = bytes.Replace(bytes.TrimSpace(title), []byte("START"), []byte("END"), 1)
		}
	}
	if f.end != nil {
		if err := f.skipLine(); err != nil {
			return 0, err
		}
		return copy(p, newline), nil
	}
	if _, err := f.text.Peek(1); err != nil {
		return 0, err
	}
	chunk, _ := f.text.Peek(min(len(p), f.text.Buffered()))
	if i := bytes.Index(chunk, []byte("\n=")); i >= 0 {
		chunk = chunk[:i+1]
	}
	f.midLine = chunk[len(chunk)-1] != '\n'
	return f.text.Discard(copy(p, chunk))
}

// skipLine drops one line of a log, of any length. The closing marker follows
// the log directly, so it need not start a line.
func (f *logFilter) skipLine() error {
	for f.tail = f.tail[:0]; ; {
		piece, err := f.text.ReadSlice('\n')
		f.tail = append(f.tail, piece...)
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			f.tail = append(f.tail[:0], f.tail[len(f.tail)-2*sniffBytes:]...)
			continue
		case bytes.HasSuffix(bytes.TrimSpace(f.tail), f.end):
			f.end = nil
			return nil
		case errors.Is(err, io.EOF):
			return fmt.Errorf("%w within a container's log", errCutOff)
		}
		return err
	}
}
