package azure

import (
	"sync"
	"time"

	"github.com/elbowroom/elbowroom/internal/cloud"
)

// cached keeps an answer for a while. Those who get it must not change it.
type cached[T any] struct {
	mu      sync.Mutex
	answer  T
	known   bool
	expires time.Time
}

// freshness says how long an answer is kept.
type freshness struct {
	life time.Duration
	// grace is how much longer an old answer serves each time that a new one fails for a passing reason.
	grace time.Duration
}

func (c *cached[T]) get(now func() time.Time, keep freshness, read func() (T, error)) (T, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.known && now().Before(c.expires) {
		return c.answer, nil
	}
	answer, err := read()
	switch {
	case err == nil:
		c.answer, c.known, c.expires = answer, true, now().Add(keep.life)
	case c.known && keep.grace > 0 && causeOf(err) == cloud.Transient:
		c.expires = now().Add(keep.grace)
	default:
		return answer, err
	}
	return c.answer, nil
}

func (c *cached[T]) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.known = false
}
