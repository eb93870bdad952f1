package repl

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"tap/connectors"
)

// connect opens a data source for a look at its tables, and prints its warnings.
func (s *Shell) connect(ctx context.Context, name string) (connectors.Conn, error) {
	return s.home.Connector(slog.New(warningHandler{shell: s, mu: new(sync.Mutex)}))(ctx, name, 0)
}

// warningHandler prints log records of level Warn and above as the shell's warnings.
type warningHandler struct {
	shell *Shell
	mu    *sync.Mutex
	attrs []slog.Attr
}

func (h warningHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn
}

func (h warningHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.attrs = slices.Concat(h.attrs, attrs)
	return h
}

func (h warningHandler) WithGroup(string) slog.Handler { return h }

func (h warningHandler) Handle(_ context.Context, record slog.Record) error {
	var details []string
	for _, attr := range slices.Concat(h.attrs, slices.Collect(record.Attrs)) {
		details = append(details, fmt.Sprintf("%s %q", attr.Key, attr.Value))
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.shell.warn([]string{fmt.Sprintf("%s (%s)", record.Message, strings.Join(details, ", "))})
	return nil
}
