package slack

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/elbowroom/elbowroom/api/v1alpha1"
	"github.com/elbowroom/elbowroom/internal/events"
	"github.com/elbowroom/elbowroom/internal/snapshot"
)

const (
	// quietTime is how long after its resolution a finding is not told again, and the least between two failed repairs of a workload.
	quietTime = 30 * time.Minute
	// mostTopics bounds the memory that an unreachable webhook can cost.
	mostTopics = 10000
)

// outbox holds, for each topic, what is so and what the channel last heard. Unlike a queue it does not grow
// with a finding that flaps, and the channel always ends up with the truth.
type outbox struct {
	mutex  sync.Mutex
	topics map[topicKey]*topic
}

// topicKey has no reason for a failed repair.
type topicKey struct {
	subject v1alpha1.Reference
	reason  v1alpha1.Reason
}

type topic struct {
	latest events.Notice
	// warned is whether the channel believes that the finding stands.
	warned     bool
	quietUntil time.Time
}

// add reports false if there is no room for the notice.
func (o *outbox) add(notice events.Notice, now time.Time) bool {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	key := topicKey{notice.Subject, notice.Reason}
	switch t := o.topics[key]; {
	case t != nil && notice.Kind == events.NoticeFailed && now.Before(t.quietUntil):
	case t != nil:
		t.latest = notice
	case notice.Kind == events.NoticeResolved:
	case len(o.topics) >= mostTopics:
		return false
	case o.topics == nil:
		o.topics = map[topicKey]*topic{key: {latest: notice}}
	default:
		o.topics[key] = &topic{latest: notice}
	}
	return true
}

// due lists what the channel should hear now, bad news first, and forgets the topics that are over.
func (o *outbox) due(now time.Time) []events.Notice {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	var due []events.Notice
	for key, t := range o.topics {
		switch resolved := t.latest.Kind == events.NoticeResolved; {
		case now.Before(t.quietUntil):
		case resolved == t.warned:
			due = append(due, t.latest)
		case resolved:
			delete(o.topics, key)
		}
	}
	order := map[events.NoticeKind]int{events.NoticeFailed: 0, events.NoticeFound: 1, events.NoticeResolved: 2}
	slices.SortFunc(due, func(a, b events.Notice) int {
		return cmp.Or(order[a.Kind]-order[b.Kind], snapshot.CompareReferences(a.Subject, b.Subject), cmp.Compare(a.Reason, b.Reason))
	})
	return due
}

// delivered records that the channel has heard what the last call of due gave.
func (o *outbox) delivered(notices []events.Notice, now time.Time) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	for _, notice := range notices {
		t := o.topics[topicKey{notice.Subject, notice.Reason}]
		if t.warned = notice.Kind == events.NoticeFound; !t.warned {
			t.quietUntil = now.Add(quietTime)
		}
		if notice.Kind == events.NoticeFailed {
			// Nothing follows a failure, so the topic only waits out its quiet time.
			t.latest.Kind = events.NoticeResolved
		}
	}
}
