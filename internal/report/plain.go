// Package report turns findings and exposure into text, JSON and YAML. Anyone
// who can create an object chooses some of the words, so all of them are escaped.
package report

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/elbowroom/elbowroom/internal/lists"
)

// Plain makes text safe for a terminal, a log or an event. Line breaks, other
// control characters (which begin every ANSI sequence), bidirectional overrides
// and invalid UTF-8 are spelled out as in Go source. Doing so twice changes nothing.
func Plain(text string) string {
	return escape(text, func(raw string) string {
		quoted := strconv.QuoteToASCII(raw)
		return quoted[1 : len(quoted)-1]
	})
}

// PlainLines is Plain for a document whose line breaks are its own.
func PlainLines(document string) string { return eachLine(document, Plain) }

// PlainJSON escapes what encoding/json lets through, such as C1 controls, and keeps the meaning.
func PlainJSON(document string) string {
	return eachLine(document, func(line string) string {
		return escape(line, func(raw string) string {
			var units strings.Builder
			for _, unit := range utf16.Encode([]rune(raw)) {
				fmt.Fprintf(&units, `\u%04x`, unit)
			}
			return units.String()
		})
	})
}

// escape replaces each character that does not show as itself with its spelling.
func escape(text string, spell func(raw string) string) string {
	var escaped strings.Builder
	kept := 0
	for at := 0; at < len(text); {
		r, size := utf8.DecodeRuneInString(text[at:])
		if !unicode.IsGraphic(r) || r == utf8.RuneError && size == 1 {
			escaped.WriteString(text[kept:at])
			escaped.WriteString(spell(text[at : at+size]))
			kept = at + size
		}
		at += size
	}
	if kept == 0 {
		return text
	}
	return escaped.String() + text[kept:]
}

func eachLine(document string, change func(string) string) string {
	return strings.Join(lists.Map(strings.Split(document, "\n"), change), "\n")
}
