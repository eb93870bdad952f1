package cluster

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
)

// maxLogBytes is how much of its log a flow's record keeps, for all groups together.
const maxLogBytes = 32 << 10

// logTail is the end of a group's log. It travels with the heartbeats, so it outlasts the worker.
type logTail struct {
	Sealed []byte `json:"sealed"`
	// End counts every byte that has been logged, so that a follower knows which are new.
	End int `json:"end"`
}

// since gives the lines after the first start bytes, as far as the tail has them.
func (t logTail) since(start int, key Key, consumer string) ([]byte, error) {
	if start > t.End { // the flow has been reset
		start = 0
	}
	if start == t.End {
		return nil, nil
	}
	text, err := key.open(t.Sealed, consumer)
	return text[max(0, len(text)-(t.End-start)):], err
}

// logBuffer takes a holder's log, one line in each Write.
type logBuffer struct {
	key      Key
	consumer string
	limit    int

	mu   sync.Mutex
	text []byte
	end  int
	// sealed may be behind the text.
	sealed logTail
}

// newLogBuffer goes on from what earlier holders have logged.
func newLogBuffer(earlier logTail, key Key, consumer string, groups int) *logBuffer {
	text, _ := earlier.since(0, key, consumer) // with the wrong key, the checkpoint will not open either
	return &logBuffer{key: key, consumer: consumer, limit: maxLogBytes / groups, text: text, end: earlier.End, sealed: earlier}
}

func (b *logBuffer) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	kept := line
	if longest := min(b.limit/2, maxFaultBytes); len(line) > longest {
		kept = append(bytes.ToValidUTF8(bytes.Clone(line[:longest]), nil), " ...\n"...)
	}
	b.text, b.end = append(b.text, kept...), b.end+len(kept)
	for len(b.text) > b.limit {
		_, b.text, _ = bytes.Cut(b.text, []byte("\n"))
	}
	return len(line), nil
}

func (b *logBuffer) tail() logTail {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.sealed.End != b.end {
		b.sealed = logTail{b.key.seal(b.text, b.consumer), b.end}
	}
	return b.sealed
}

// Logs puts the lines of all groups in the order of their times.
func (j job) Logs(ctx context.Context, count int, follow bool, w io.Writer) error {
	if !j.onCluster {
		return j.errNeverStarted()
	}
	key, err := findKey()
	if err != nil {
		return err
	}
	seen := map[int]int{}
	err = j.client.watch(ctx, j.placed.Name, func(v view) (bool, error) {
		var lines []string
		for i, group := range v.Groups {
			text, err := group.Log.since(seen[i], key, v.Split.flowOf(v.definition.Flow, i).ID)
			if err != nil {
				return false, err
			}
			lines, seen[i] = slices.AppendSeq(lines, strings.Lines(string(text))), group.Log.End
		}
		if v.Groups == nil {
			clear(seen)
		}
		slices.SortStableFunc(lines, func(a, b string) int { return strings.Compare(timeOf(a), timeOf(b)) })
		if count >= 0 {
			lines, count = lines[max(0, len(lines)-count):], -1
		}
		_, err := io.WriteString(w, strings.Join(lines, ""))
		return !follow, err
	})
	if follow && ctx.Err() != nil {
		return nil
	}
	return err
}

func timeOf(line string) string {
	first, _, _ := strings.Cut(line, " ")
	return first
}

// inUTC lets the lines of workers in different time zones sort as text.
func inUTC(_ []string, attr slog.Attr) slog.Attr {
	if attr.Value.Kind() == slog.KindTime {
		attr.Value = slog.TimeValue(attr.Value.Time().UTC())
	}
	return attr
}
