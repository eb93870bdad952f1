// Package await has the waits that end early when their context does.
package await

import (
	"context"
	"time"
)

// Sleep pauses, and gives ctx's error if that ends first.
func Sleep(ctx context.Context, pause time.Duration) error {
	select {
	case <-time.After(pause):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Every calls done at once and then after each interval, until it reports true
// or an error, or ctx ends.
func Every(ctx context.Context, interval time.Duration, done func() (bool, error)) error {
	return Doubling(ctx, interval, interval, done)
}

// Doubling is [Every] with a pause that doubles from first up to longest.
func Doubling(ctx context.Context, first, longest time.Duration, done func() (bool, error)) error {
	for pause := first; ; pause = min(2*pause, longest) {
		if finished, err := done(); finished || err != nil {
			return err
		}
		if err := Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// IsClosed looks, without waiting, at a channel that is only ever closed.
func IsClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// Signal wakes one goroutine. Calls of Notify that come while it is busy count as one.
type Signal chan struct{}

// NewSignal makes one that has not been notified.
func NewSignal() Signal { return make(Signal, 1) }

// Notify never blocks.
func (s Signal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}
