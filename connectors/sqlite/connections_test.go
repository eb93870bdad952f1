package sqlite_test

import (
	"context"
	"testing"
	"time"

	"tap/connectors"
	"tap/internal/poll"
)

// The harness allows one connection, which an endless query then holds.
func TestAReadWaitsForMaxConnections(t *testing.T) {
	f := newFile(t, "CREATE TABLE t (id INTEGER PRIMARY KEY)")
	request := connectors.ScanRequest{Table: f.describe("t"), ChunkRows: 9, BatchRows: 9}
	discard := func([]connectors.Record) error { return nil }
	held, release := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() {
		ended <- f.conn.Query(held, "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n FROM r) SELECT count(*) AS n FROM r", nil, 1, discard)
	}()
	defer func() { release(); <-ended }()
	poll.Until(t, "a second read to wait", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		_, err := f.conn.Scan(ctx, request, discard)
		return err != nil && ctx.Err() != nil
	})
}
