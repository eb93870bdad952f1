package mysql

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"tap/connectors"
)

// Each scan starts the next while it holds its connection.
func TestAScanWaitsForMaxConnections(t *testing.T) {
	const limit = 2
	f := newFixture(t, "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
	options, err := Driver().Resolve(f.db.Options)
	f.must(err)
	limited, err := Driver().Connect(f.ctx, connectors.Config{Options: options, Log: slog.New(slog.DiscardHandler), MaxConnections: limit})
	f.must(err)
	defer limited.Close()
	request, open := connectors.ScanRequest{Table: f.describe("t"), ChunkRows: 9, BatchRows: 1}, 0
	var scan func() error
	scan = func() error {
		ctx := f.ctx
		if open >= limit {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, 200*time.Millisecond)
			defer cancel()
		}
		_, err := limited.(connectors.Source).Scan(ctx, request, func([]connectors.Record) error {
			open++
			return scan()
		})
		return err
	}
	if err := scan(); open != limit || !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("%d scans ran at once and ended with %v; want %d, and the next to wait", open, err, limit)
	}
}
