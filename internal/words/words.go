// Package words words counts and lists the same way in every message.
package words

import (
	"fmt"
	"strings"
)

// listed is how many items a List spells out, so that a message stays readable at fleet size.
const listed = 4

// Count gives "1 pod" or "2 pods".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Verb picks the form of a verb that agrees with n.
func Verb(n int, singular, plural string) string {
	if n == 1 {
		return singular
	}
	return plural
}

// List gives "a, b and c", or "a, b, c, d and 7 more".
func List(items []string) string {
	switch {
	case len(items) < 2:
		return strings.Join(items, "")
	case len(items) > listed+1:
		return fmt.Sprintf("%s and %d more", strings.Join(items[:listed], ", "), len(items)-listed)
	default:
		return strings.Join(items[:len(items)-1], ", ") + " and " + items[len(items)-1]
	}
}

// Lines keeps the first of many like sentences and says how many were left out.
func Lines(lines []string) []string {
	if len(lines) <= listed+1 {
		return lines
	}
	return append(lines[:listed:listed], fmt.Sprintf("and %d more like these", len(lines)-listed))
}
