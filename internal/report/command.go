package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/elbowroom/elbowroom/internal/finding"
	"github.com/elbowroom/elbowroom/internal/lists"
)

// bareWord matches what no shell gives a meaning to. In zsh a leading = has one.
var bareWord = regexp.MustCompile(`^[\w./:-][\w./:=@-]*$`)

// Kubectl gives a kubectl command line that a POSIX shell turns back into args.
func Kubectl(args ...string) string {
	return strings.Join(append([]string{"kubectl"}, lists.Map(args, quote)...), " ")
}

// PatchCommand gives the line that applies a patch. The flags, such as --context, go before its own.
func PatchCommand(patch finding.Patch, flags ...string) string {
	body := bytes.NewBuffer(nil)
	if err := json.Compact(body, patch.Patch); err != nil {
		body = bytes.NewBuffer(patch.Patch) // kubectl will say what is wrong with it.
	}
	if patch.Target.Namespace != "" {
		flags = slices.Concat(flags, []string{"-n", patch.Target.Namespace})
	}
	flags = slices.Concat(flags, []string{"--type", string(patch.Type), "-p", PlainJSON(body.String())})

	kind := strings.ToLower(patch.Target.Kind)
	if kind == "nodepool" {
		kind += ".karpenter.sh" // Other projects have a NodePool too.
	}
	// Joined to its kind, a name cannot be taken for a flag.
	object := kind + "/" + patch.Target.Name
	if strings.HasPrefix(object, "-") {
		return Kubectl(slices.Concat([]string{"patch"}, flags, []string{"--", object})...)
	}
	return Kubectl(slices.Concat([]string{"patch", object}, flags)...)
}

// quote gives one word on one line of visible characters.
func quote(word string) string {
	if bareWord.MatchString(word) {
		return word
	}
	if Plain(word) == word {
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	// Not every sh knows $'...'. This form drops NULs and final line breaks, which no valid name has.
	octal := func(raw string) string {
		var digits strings.Builder
		for _, b := range []byte(raw) {
			fmt.Fprintf(&digits, `\0%03o`, b)
		}
		return digits.String()
	}
	// An interactive bash would expand ! here even between single quotes.
	word = strings.NewReplacer(`\`, `\\`, "'", octal("'"), `"`, octal(`"`), "!", octal("!")).Replace(word)
	return `"$(printf %b '` + escape(word, octal) + `')"`
}
