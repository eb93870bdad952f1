package rowtext

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
)

// Logger prints the records of level least and above for a person: as [Warn] does, or after "info:".
func Logger(w io.Writer, least slog.Level) *slog.Logger {
	return slog.New(logHandler{out: w, least: least, mu: new(sync.Mutex)})
}

type logHandler struct {
	out   io.Writer
	least slog.Level
	mu    *sync.Mutex
	attrs []slog.Attr
}

func (h logHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= h.least }

func (h logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.attrs = slices.Concat(h.attrs, attrs)
	return h
}

func (h logHandler) WithGroup(string) slog.Handler { return h }

func (h logHandler) Handle(_ context.Context, record slog.Record) error {
	var details []string
	for _, attr := range slices.Concat(h.attrs, slices.Collect(record.Attrs)) {
		details = append(details, fmt.Sprintf("%s %q", attr.Key, attr.Value))
	}
	message := record.Message
	if details != nil {
		message += " (" + strings.Join(details, ", ") + ")"
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if record.Level >= slog.LevelWarn {
		Warn(h.out, []string{message})
	} else {
		Tell(h.out, "info: "+message)
	}
	return nil
}
