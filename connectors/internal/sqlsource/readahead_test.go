package sqlsource

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
)

var names = []string{"id", "text"}

// numbered reads that many batches of two rows, and then returns err.
func numbered(batches, width int, err error) Read {
	return func(_ context.Context, emit Emit) error {
		row := func(id int) connectors.Record {
			return connectors.Record{Names: names, Values: []connectors.Value{connectors.Int(int64(id)), connectors.Text(strings.Repeat("x", width))}}
		}
		for i := range batches {
			if err := emit([]connectors.Record{row(2 * i), row(2*i + 1)}); err != nil {
				return err
			}
		}
		return err
	}
}

func TestAReadEndsWhileEmitIsBlockedInFlatMemory(t *testing.T) {
	const batches, width = 500, 100_000
	folder := t.TempDir()
	t.Setenv("TMPDIR", folder)
	ended, failure, next := make(chan struct{}), errors.New("the read failed"), int64(0)
	err := ReadAhead(t.Context(), func(batch []connectors.Record) error {
		if next == 0 {
			<-ended
			var memory runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&memory)
			expect.Equal(t, memory.HeapAlloc < batches*width/5, true)
			files, err := os.ReadDir(folder)
			expect.NoError(t, err)
			expect.Equal(t, len(files), 0)
		}
		for _, row := range batch {
			expect.Printed(t, []any{row.Names, row.Values[0].Int() - next, len(row.Values[1].Text())}, "[[id text] 0 100000]")
			next++
		}
		return nil
	}, func(ctx context.Context, emit Emit) error {
		defer close(ended)
		return numbered(batches, width, failure)(ctx, emit)
	})
	expect.Equal(t, errors.Is(err, failure), true)
	expect.Equal(t, next, 2*batches)
}

func TestAnErrorOfEmitEndsTheRead(t *testing.T) {
	enough := errors.New("enough")
	err := ReadAhead(t.Context(), func([]connectors.Record) error { return enough }, numbered(1<<60, 1, nil))
	expect.Equal(t, errors.Is(err, enough), true)
}

func TestOnlyABacklogNeedsATemporaryFolder(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	discard := func([]connectors.Record) error { return nil }
	expect.NoError(t, ReadAhead(t.Context(), discard, numbered(10, 1, nil)))
	if err := ReadFirst(t.Context(), discard, numbered(10, 1, nil)); err == nil || !strings.Contains(err.Error(), "set TMPDIR") {
		t.Errorf("got %v", err)
	}
}
