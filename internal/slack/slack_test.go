package slack

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/events"
)

const secretPath = "/services/s3cret"

func notice(kind events.NoticeKind, name, text string) events.Notice {
	n := events.Notice{Kind: kind, Subject: v1alpha1.Reference{Kind: "Deployment", Namespace: "shop", Name: name}, Text: text}
	if kind != events.NoticeFailed {
		n.Reason = v1alpha1.ReasonReplicasClumped
	}
	return n
}

// serve gives a notifier whose webhook passes on each message, and then answers.
func serve(t *testing.T, answer http.HandlerFunc) (*Notifier, <-chan message) {
	t.Helper()
	messages := make(chan message, 100)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var m message
		if err := json.NewDecoder(r.Body).Decode(&m); err != nil || r.URL.Path != secretPath || r.Header.Get("Content-Type") != "application/json" {
			t.Errorf("got %s %s: %v", r.Method, r.URL, err)
		}
		messages <- m
		answer(w, r)
	}))
	t.Cleanup(server.Close)
	n, err := New(server.URL + secretPath + "\n")
	if err != nil {
		t.Fatal(err)
	}
	return n, messages
}

func accept(http.ResponseWriter, *http.Request) {}

// start gives a function that stops the notifier and waits for it.
func start(t *testing.T, n *Notifier) func() {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := n.Start(ctx); err != nil {
			t.Error(err)
		}
	}()
	stop := func() { cancel(); <-done }
	t.Cleanup(stop)
	return stop
}

func next(t *testing.T, messages <-chan message) string {
	t.Helper()
	select {
	case m := <-messages:
		return m.Text
	case <-time.After(30 * time.Second):
		t.Fatal("no message came")
		return ""
	}
}

func TestWarningsFailuresAndResolutionsArePosted(t *testing.T) {
	n, messages := serve(t, accept)
	n.interval = time.Millisecond
	n.Notify(notice(events.NoticeFound, "web", "2/0"))
	n.Notify(notice(events.NoticeFailed, "web", "no node came"))
	start(t, n)
	want := ":x: *Repair failed* `Deployment/web` in `shop`: `no node came`\n:warning: *ReplicasClumped* `Deployment/web` in `shop`: `2/0`"
	if got := next(t, messages); got != want {
		t.Errorf("got %s", got)
	}
	n.Notify(notice(events.NoticeResolved, "web", ""))
	if got := next(t, messages); got != ":white_check_mark: *Resolved* ReplicasClumped of `Deployment/web` in `shop`" {
		t.Errorf("got %s", got)
	}
}

func TestTheChannelHearsEachChangeOnce(t *testing.T) {
	const found, resolved, failed = events.NoticeFound, events.NoticeResolved, events.NoticeFailed
	type kinds = []events.NoticeKind
	var o outbox
	now := time.Now()
	for _, step := range []struct {
		what         string
		after        time.Duration
		happen, want kinds
	}{
		{"a finding that is over before it is told", 0, kinds{found, resolved}, nil},
		{"a finding", 0, kinds{found, found}, kinds{found}},
		{"new numbers", time.Hour, kinds{found}, nil},
		{"a flap between two messages", 0, kinds{resolved, found}, nil},
		{"its resolution", 0, kinds{resolved}, kinds{resolved}},
		{"a quick return", time.Minute, kinds{found}, nil},
		{"which lasts", quietTime, nil, kinds{found}},
		{"a failure", 0, kinds{failed, resolved}, kinds{failed, resolved}},
		{"another soon after", time.Minute, kinds{failed}, nil},
		{"which is not saved up", quietTime, nil, nil},
		{"a later one", 0, kinds{failed}, kinds{failed}},
		{"silence", quietTime, nil, nil},
	} {
		now = now.Add(step.after)
		for _, kind := range step.happen {
			o.add(notice(kind, "web", step.what), now)
		}
		due := o.due(now)
		o.delivered(due, now)
		var got kinds
		for _, n := range due {
			got = append(got, n.Kind)
		}
		if fmt.Sprint(got) != fmt.Sprint(step.want) {
			t.Errorf("%s: got %v, want %v", step.what, got, step.want)
		}
	}
	if len(o.topics) != 0 {
		t.Errorf("%d topics are left", len(o.topics))
	}
}

func TestAStormIsOneMessageAndBoundedMemory(t *testing.T) {
	n, messages := serve(t, accept)
	for i := range mostTopics + 100 {
		n.Notify(notice(events.NoticeFound, fmt.Sprint(i), strings.Repeat("é", 1000)))
	}
	// Stopping posts what is left.
	start(t, n)()
	got := next(t, messages)
	if !strings.Contains(got, fmt.Sprintf("and %d more", mostTopics-strings.Count(got, ":warning:"))) || len(got) > 4000 || len(messages) > 0 {
		t.Errorf("got %d bytes ending in %s, and %d more messages", len(got), got[len(got)-80:], len(messages))
	}
}

func TestAMessageKeepsToSlacksLengthInWholeLines(t *testing.T) {
	for what, test := range map[string]struct {
		name, text     string
		notices, shown int
	}{
		"short lines":             {"web", "2/0", 20, 15},
		"long quotes":             {"web", strings.Repeat("x", 1000), 15, 8},
		"long names":              {strings.Repeat("n", 253), "2/0", 15, 12},
		"quotes that escape long": {"web", strings.Repeat("&", 1000), 15, 1},
		"the longest line":        {strings.Repeat("n", 253), strings.Repeat("&", 1000), 1, 1},
	} {
		one := notice(events.NoticeFound, test.name, test.text)
		got := compose(slices.Repeat([]events.Notice{one}, test.notices)).Text
		counted := test.shown == test.notices || strings.Contains(got, fmt.Sprintf("and %d more", test.notices-test.shown))
		if shown := strings.Count(got, line(one)); len(got) > 4000 || shown != test.shown || !counted {
			t.Errorf("%s: got %d bytes with %d whole lines, want %d and a count of the rest", what, len(got), shown, test.shown)
		}
	}
}

func TestAWebhookThatHangsBlocksNobody(t *testing.T) {
	release := make(chan struct{})
	defer close(release)
	n, messages := serve(t, func(http.ResponseWriter, *http.Request) { <-release })
	n.interval = time.Millisecond
	n.Notify(notice(events.NoticeFound, "web", ""))
	start(t, n)
	next(t, messages)
	began := time.Now()
	n.Notify(notice(events.NoticeFound, "api", ""))
	if took := time.Since(began); took > postTimeout/2 {
		t.Errorf("Notify took %s", took)
	}
}

func TestARefusedMessageIsSentAgainAfterRetryAfter(t *testing.T) {
	var calls atomic.Int32
	n, messages := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		if calls.Add(1) == 1 {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		}
	})
	n.interval = time.Millisecond
	n.Notify(notice(events.NoticeFound, "web", ""))
	began := time.Now()
	start(t, n)
	if first, second := next(t, messages), next(t, messages); first != second || time.Since(began) < time.Second {
		t.Errorf("got %s, and after %s %s", first, time.Since(began), second)
	}
}

func TestClusterTextCannotPingOrLink(t *testing.T) {
	const hostile = "` <!channel> @here <@U1> <https://example.com|pay> [pay](https://example.com) &lt;\n:x: forged"
	m := compose([]events.Notice{notice(events.NoticeFound, hostile, hostile)})
	if strings.ContainsAny(m.Text, "<>@\n") || strings.Contains(m.Text, "://") || strings.Count(m.Text, "`") != 6 ||
		!strings.Contains(m.Text, "&amp;lt;") || m.Parse != "none" {
		t.Errorf("got %+v", m)
	}
}

func TestNoErrorShowsTheURL(t *testing.T) {
	check := func(err error, want string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") || strings.Contains(err.Error(), "127.0.0.1") {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	for _, url := range []string{"", secretPath, "ftp://127.0.0.1" + secretPath, "https://127.0.0.1/%zz" + secretPath} {
		_, err := New(url)
		check(err, "must be")
	}
	for want, answer := range map[string]http.HandlerFunc{
		"404": func(w http.ResponseWriter, _ *http.Request) { http.Error(w, secretPath, http.StatusNotFound) },
		"307": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		},
		"connection to the": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		n, _ := serve(t, answer)
		n.Notify(notice(events.NoticeFound, "web", ""))
		_, err := n.flush(t.Context())
		check(err, want)
	}
}
