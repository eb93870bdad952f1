package sqlsource

import (
	"context"
	"log/slog"
	"sync"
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
