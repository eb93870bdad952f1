package repl

import (
	"bytes"
	"context"
	"strconv"
	"strings"

	"tap/connectors"
)

const maxLogLines = 1000000

func (s *Shell) logs(ctx context.Context, args arguments) error {
	lines, err := args.number("-n", maxLogLines)
	if err != nil {
		return err
	}
	name, err := s.flowName(args)
	if err != nil {
		return err
	}
	out := s.Stdout
	if args.json() {
		out = &lineWriter{emit: func(line string) error { return s.printJSON(logEntry(line)) }}
	}
	return s.control.Logs(ctx, name, lines, args.has("-f"), out)
}

// logEntry reads a line of key=value pairs. Any other, such as a line of a
// crash report, is all message.
func logEntry(line string) connectors.Value {
	var entry connectors.Record
	for rest := line; rest != ""; rest = strings.TrimPrefix(rest, " ") {
		key, after, found := strings.Cut(rest, "=")
		if !found || strings.ContainsAny(key, " \t") {
			return connectors.Object(connectors.Record{}.With("msg", connectors.Text(line)))
		}
		var value string
		if quoted, err := strconv.QuotedPrefix(after); err == nil && quoted[0] == '"' {
			value, _ = strconv.Unquote(quoted)
			rest = after[len(quoted):]
		} else {
			value, rest, _ = strings.Cut(after, " ")
		}
		entry = entry.With(key, connectors.Text(value))
	}
	return connectors.Object(entry)
}

// lineWriter calls emit with each line once all of it has been written.
type lineWriter struct {
	emit    func(line string) error
	pending []byte
}

func (w *lineWriter) Write(p []byte) (int, error) {
	w.pending = append(w.pending, p...)
	for {
		line, rest, whole := bytes.Cut(w.pending, []byte{'\n'})
		if !whole {
			return len(p), nil
		}
		w.pending = rest
		if err := w.emit(string(line)); err != nil {
			return 0, err
		}
	}
}
