package policy

import (
	"path"
	"regexp"
	"strings"
)

const (
	nameLetters = "abcdefghijklmnopqrstuvwxyz0123456789-"
	// globPart stands for a letter of a name, or for any number of them. The chart's schema has a copy of NamespaceGlob.
	globPart = `([a-z0-9*?]|\[[^\], ]*[a-z0-9^][^\], ]*\])`
	// NamespaceGlob is the form of a glob that can match a namespace's name.
	NamespaceGlob = `^` + globPart + `((` + globPart + `|-){0,61}` + globPart + `)?$`
)

var (
	namespaceGlob = regexp.MustCompile(NamespaceGlob)
	wildcards     = regexp.MustCompile(`\[[^\]]*\]|[*?]`)
)

// NamespaceRegexp gives a regular expression, without anchors, for the namespaces that a glob matches. It is false if there can be none.
func NamespaceRegexp(glob string) (expression string, ok bool) {
	ok = namespaceGlob.MatchString(glob)
	expression = wildcards.ReplaceAllStringFunc(glob, func(wildcard string) string {
		switch wildcard {
		case "*":
			return ".*"
		case "?":
			return "."
		}
		letters := strings.Map(func(letter rune) rune {
			if matched, _ := path.Match(wildcard, string(letter)); !matched {
				return -1
			}
			return letter
		}, nameLetters)
		ok = ok && letters != ""
		return "[" + letters + "]"
	})
	return expression, ok
}
