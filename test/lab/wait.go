package lab

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const pollInterval = 100 * time.Millisecond

// Wait polls until done returns true. It gives up when done returns an error,
// ctx ends or the timeout passes. what completes the words "waiting for".
func Wait(ctx context.Context, timeout time.Duration, what string, done func(context.Context) (bool, error)) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("%w after %s", context.DeadlineExceeded, timeout))
	defer cancel()
	for {
		ok, err := done(ctx)
		if err != nil {
			return fmt.Errorf("waiting for %s: %w", what, err)
		}
		if ok {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w", what, context.Cause(ctx))
		case <-time.After(pollInterval):
		}
	}
}

// await retries a probe until it returns nil, unless the cluster breaks first.
func (c *Cluster) await(ctx context.Context, what string, probe func(context.Context) error) error {
	var last error
	err := Wait(ctx, patience, what, func(ctx context.Context) (bool, error) {
		// A request to a program that is still starting can hang.
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		last = probe(ctx)
		return last == nil, c.crashed()
	})
	if err != nil {
		return errors.Join(err, last)
	}
	return nil
}
