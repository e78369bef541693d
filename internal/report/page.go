package report

import (
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/mitchellh/go-wordwrap"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

// Style is how text output looks. The zero value suits a pipe.
type Style struct {
	Colour bool
	// Width is the column at which sentences wrap. Zero keeps each on one line, for grep.
	Width int
	// KubectlFlags go into printed commands, so that they reach the cluster that was read.
	KubectlFlags []string
}

// colour holds the parameters of an ANSI "select graphic rendition" sequence.
type colour string

const (
	normal colour = ""
	bold   colour = "1"
	faint  colour = "2"
	red    colour = "1;31"
	yellow colour = "1;33"
	green  colour = "32"
	cyan   colour = "36"
)

// narrowest is the least room in which wrapping still helps.
const narrowest = 30

// span is a piece of a line in one colour.
type span struct {
	colour colour
	text   string
}

// page gathers text output. Everything reaches it through line, which escapes it.
type page struct {
	Style
	text strings.Builder
}

func (p *page) line(indent int, spans ...span) {
	p.text.WriteString(strings.Repeat(" ", indent))
	for _, s := range spans {
		if p.Colour && s.colour != normal && s.text != "" {
			p.text.WriteString("\x1b[" + string(s.colour) + "m" + Plain(s.text) + "\x1b[0m")
		} else {
			p.text.WriteString(Plain(s.text))
		}
	}
	p.text.WriteByte('\n')
}

func (p *page) blank() { p.line(0) }

// paragraph wraps body so that it hangs after the marker, such as a bullet.
func (p *page) paragraph(indent int, marker string, body span) {
	text, hang := Plain(body.text), indent+width(marker)
	if room := p.Width - hang; room >= narrowest {
		text = wordwrap.WrapString(text, uint(room))
	}
	for line := range strings.SplitSeq(text, "\n") {
		p.line(indent, span{normal, marker}, span{body.colour, line})
		indent, marker = hang, ""
	}
}

func (p *page) gaps(gaps []snapshot.Gap) {
	if len(gaps) == 0 {
		return
	}
	p.line(0, span{yellow, "Not everything could be judged"})
	for _, gap := range gaps {
		p.paragraph(2, "- ", span{normal, GapMessage(gap)})
	}
	p.blank()
}

func (p *page) writeTo(w io.Writer) error {
	_, err := io.WriteString(w, p.text.String())
	return err
}

// width is how many columns text takes once escaped, wide scripts aside.
func width(text string) int { return utf8.RuneCountInString(Plain(text)) }

func padded(text string, columns int) string {
	return text + strings.Repeat(" ", max(0, columns-width(text)))
}

func capitalised(text string) string {
	if first, size := utf8.DecodeRuneInString(text); unicode.IsLower(first) {
		return string(unicode.ToUpper(first)) + text[size:]
	}
	return text
}

// sentence is for a phrase that begins with a word, not with a name.
func sentence(phrase string) string { return strings.TrimSuffix(capitalised(phrase), ".") + "." }

// located names an object with its namespace, if it has one.
func located(ref v1alpha1.Reference) string {
	if ref.Namespace == "" {
		return ref.String()
	}
	return ref.String() + " in " + ref.Namespace
}
