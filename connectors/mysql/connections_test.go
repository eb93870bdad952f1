package mysql

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"testing"
	"time"

	"tap/connectors"
	"tap/internal/poll"
)

// The queries hold their connections while they wait for a named lock.
func TestAScanWaitsForMaxConnections(t *testing.T) {
	const limit = 2
	f := newFixture(t, "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
	options, err := Driver().Resolve(f.db.Options)
	f.must(err)
	limited, err := Driver().Connect(f.ctx, connectors.Config{Options: options, Log: slog.New(slog.DiscardHandler), MaxConnections: limit})
	f.must(err)
	defer limited.Close()
	_, err = f.session().ExecContext(f.ctx, "DO GET_LOCK(DATABASE(), 0)")
	f.must(err)
	source, discard := limited.(connectors.Querier), func([]connectors.Record) error { return nil }
	held, release := context.WithCancel(f.ctx)
	var queries sync.WaitGroup
	defer queries.Wait()
	defer release()
	for running := 1; running <= limit; running++ {
		_, err := source.Scan(f.ctx, connectors.ScanRequest{Table: f.describe("t"), ChunkRows: 9, BatchRows: 9}, discard)
		f.must(err)
		queries.Go(func() { _ = source.Query(held, "SELECT GET_LOCK(DATABASE(), 60) AS n", nil, 1, discard) })
		poll.Until(t, "a query to wait", func() bool {
			return f.value("SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND STATE = 'User lock'") == strconv.Itoa(running)
		})
	}
	ctx, cancel := context.WithTimeout(f.ctx, 200*time.Millisecond)
	defer cancel()
	if _, err := source.Scan(ctx, connectors.ScanRequest{Table: f.describe("t"), ChunkRows: 9, BatchRows: 9}, discard); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("one scan more ended with %v, want it to wait", err)
	}
}
