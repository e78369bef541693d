package slack

import (
	"fmt"
	"strings"

	"github.com/elbowroom/elbowroom/internal/events"
	"github.com/elbowroom/elbowroom/internal/lists"
	"github.com/elbowroom/elbowroom/internal/report"
)

const (
	// mostLines keeps the loss of a zone to one message.
	mostLines = 15
	// longestText is where Slack may begin to split a message, even inside a quote. It counts characters, which are no more than bytes.
	longestText = 4000
	// longestQuote is in characters. The event has the whole text.
	longestQuote = 400
)

// message is the part of Slack's format that its imitators take too.
type message struct {
	Text string `json:"text"`
	// Parse is "none", or Slack would make links of names that look like hosts.
	Parse       string `json:"parse"`
	UnfurlLinks bool   `json:"unfurl_links"`
	UnfurlMedia bool   `json:"unfurl_media"`
}

func compose(notices []events.Notice) message {
	shown := min(len(notices), mostLines)
	for len(list(notices, shown)) > longestText {
		shown--
	}
	return message{Text: list(notices, shown), Parse: "none"}
}

// list gives a line to each of the first notices, and counts the others.
func list(notices []events.Notice, shown int) string {
	lines := lists.Map(notices[:shown], line)
	if rest := len(notices) - shown; rest > 0 {
		lines = append(lines, fmt.Sprintf("… and %d more. `kubectl elbowroom diagnose -A` lists what stands.", rest))
	}
	return strings.Join(lines, "\n")
}

func line(notice events.Notice) string {
	subject := quote(notice.Subject.String()) + " in " + quote(notice.Subject.Namespace)
	var text string
	switch notice.Kind {
	case events.NoticeFound:
		text = fmt.Sprintf(":warning: *%s* %s", notice.Reason, subject)
	case events.NoticeResolved:
		text = fmt.Sprintf(":white_check_mark: *Resolved* %s of %s", notice.Reason, subject)
	case events.NoticeFailed:
		text = ":x: *Repair failed* " + subject
	}
	if notice.Text != "" {
		text += ": " + quote(notice.Text)
	}
	return text
}

// inert takes out Slack's mentions and links (<…>), the bare @channel and URLs that other servers act on, and the end of a code span.
var inert = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "@", "(at)", "://", "[:]//", "`", "'")

// quote shows text from the cluster as a code span on one line, where no markup applies.
func quote(text string) string {
	runes := []rune(report.Plain(text))
	if len(runes) > longestQuote {
		runes = append(runes[:longestQuote], '…')
	}
	return "`" + inert.Replace(string(runes)) + "`"
}
