// Package slack posts warnings, their resolution and failed repairs to a Slack-compatible incoming webhook.
package slack

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	neturl "net/url"
	"strconv"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/elbowroom/elbowroom/internal/events"
	"github.com/elbowroom/elbowroom/internal/metrics"
)

const (
	// interval is the least between two messages. What happens meanwhile goes into one.
	interval    = 15 * time.Second
	mostBackoff = 10 * time.Minute
	postTimeout = 10 * time.Second
	// lastWords is how long a shutdown waits for the final message.
	lastWords = 2 * time.Second
)

// Notifier is an events.Notifier that posts while it runs. The URL is a secret, so no error or log line has any part of it.
type Notifier struct {
	url      string
	client   *http.Client
	interval time.Duration
	outbox   outbox
}

// New checks the webhook's URL. It makes no request.
func New(url string) (*Notifier, error) {
	// A Secret made from a file ends in a line break.
	url = strings.TrimSpace(url)
	if parsed, err := neturl.Parse(url); err != nil || parsed.Hostname() == "" || parsed.Scheme != "https" && parsed.Scheme != "http" {
		return nil, errors.New("the Slack webhook's URL must be a whole https:// or http:// URL")
	}
	return &Notifier{url: url, interval: interval, client: &http.Client{
		Timeout: postTimeout,
		// A redirect would hand the URL to another host, as the referrer.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// Notify implements events.Notifier.
func (n *Notifier) Notify(notice events.Notice) {
	if !n.outbox.add(notice, time.Now()) {
		metrics.ObserveNotices(metrics.Dropped, 1)
	}
}

// NeedLeaderElection implements manager.LeaderElectionRunnable. Only the leader has anything to tell.
func (*Notifier) NeedLeaderElection() bool { return false }

// Start implements manager.Runnable. A webhook that fails never stops the controller.
func (n *Notifier) Start(ctx context.Context) error {
	logger := log.FromContext(ctx).WithName("slack")
	for wait := n.interval; ; {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWords)
			_, err := n.flush(last)
			if cancel(); err != nil {
				logger.Error(err, "posting the last notices")
			}
			return nil
		}
		retryAfter, err := n.flush(ctx)
		if err == nil {
			wait = n.interval
		} else if ctx.Err() == nil {
			wait = min(max(2*wait, retryAfter), mostBackoff)
			logger.Error(err, "posting notices", "retryIn", wait)
		}
	}
}

// flush posts what is due. After a failure it stays due.
func (n *Notifier) flush(ctx context.Context) (retryAfter time.Duration, err error) {
	due := n.outbox.due(time.Now())
	if len(due) == 0 {
		return 0, nil
	}
	if retryAfter, err = n.post(ctx, compose(due)); err != nil {
		metrics.ObserveNotices(metrics.Failed, len(due))
		return retryAfter, err
	}
	n.outbox.delivered(due, time.Now())
	metrics.ObserveNotices(metrics.Sent, len(due))
	return 0, nil
}

func (n *Notifier) post(ctx context.Context, m message) (retryAfter time.Duration, err error) {
	body, err := json.Marshal(m)
	if err != nil {
		return 0, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, n.url, bytes.NewReader(body))
	if err != nil {
		return 0, withoutURL(err)
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := n.client.Do(request)
	if err != nil {
		return 0, withoutURL(err)
	}
	// The body is not read: an error page may quote the path.
	_ = response.Body.Close()
	if response.StatusCode/100 == 2 {
		return 0, nil
	}
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	return time.Duration(seconds) * time.Second, fmt.Errorf("the webhook answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
}

// withoutURL keeps only the kind of a failure, since net/http's errors quote the URL or its host.
func withoutURL(err error) error {
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return errors.New("the webhook's host name did not resolve")
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return errors.New("the webhook's certificate is not trusted")
	}
	if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
		return errors.New("the webhook did not answer in time")
	}
	return errors.New("the connection to the webhook failed")
}
