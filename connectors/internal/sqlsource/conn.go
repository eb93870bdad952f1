package sqlsource

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"tap/connectors"
	"tap/internal/await"
)

// Tokens lets as many reads run at once as it has capacity.
type Tokens chan struct{}

// During calls read once a token is free, and holds that meanwhile.
func (t Tokens) During(ctx context.Context, read func() error) error {
	select {
	case t <- struct{}{}:
		defer func() { <-t }()
		return read()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Log is a connection's logger. It is safe for concurrent use.
type Log struct {
	*slog.Logger
	warned sync.Map
}

// WarnOnce leaves out a message that it has been given before.
func (l *Log) WarnOnce(message string) {
	if _, repeated := l.warned.LoadOrStore(message, true); !repeated {
		l.Warn(message)
	}
}

// How long a wait lasts before the caller is told its cause, and how much longer before the log is.
const (
	reportWaitAfter = time.Second
	warnOfWaitAfter = 9 * time.Second
)

// The pause after a change to a table has given up its wait for a lock grows between these.
const (
	firstLockPause   = time.Second
	longestLockPause = 10 * time.Second
)

// ChangeWhenFree repeats a change to a table for as long as it times out on a lock. New readers queue
// behind a change that waits, so each try must give up soon. They go on in the pauses between.
func (l *Log) ChangeWhenFree(ctx context.Context, try func() error) error {
	err := try()
	if !connectors.IsLocked(err) {
		return err
	}
	defer l.Waiting(ctx, func(context.Context) string {
		return "waiting to alter a table that another session's transaction is using"
	})()
	for pause := firstLockPause; connectors.IsLocked(err); pause = min(2*pause, longestLockPause) {
		if err := await.Sleep(ctx, pause); err != nil {
			return err
		}
		err = try()
	}
	return err
}

// Waiting explains a wait that turns out to be long, until end is called. Only then is cause called.
func (l *Log) Waiting(ctx context.Context, cause func(context.Context) string) (end func()) {
	ctx, cancel := context.WithCancel(ctx)
	timer := time.AfterFunc(reportWaitAfter, func() {
		text := cause(ctx)
		defer connectors.ReportWait(ctx, text)()
		if await.Sleep(ctx, warnOfWaitAfter) == nil {
			l.WarnOnce(text)
		}
		<-ctx.Done()
	})
	return func() {
		timer.Stop()
		cancel()
	}
}
