package mongodb_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/connectors"
	"tap/internal/expect"
	"tap/internal/poll"
)

// The fixture allows one connection, which a read of a slow view then holds.
func TestAReadWaitsForMaxConnections(t *testing.T) {
	f := newFixture(t)
	f.insert("t", bson.M{"_id": 1})
	f.insert("gate", bson.M{"_id": 1})
	f.run(`{"create": "slow", "viewOn": "gate", "pipeline": [{"$set": {"n": {"$function": {"body": "function() { sleep(60000); return 1 }", "args": [], "lang": "js"}}}}]}`)
	table, err := f.conn.Describe(t.Context(), "t")
	expect.NoError(t, err)
	scan := func(ctx context.Context, table connectors.Table) error {
		_, err := f.conn.Scan(ctx, connectors.ScanRequest{Table: table, ChunkRows: 9, BatchRows: 9}, func([]connectors.Record) error { return nil })
		return err
	}
	held, release := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- scan(held, connectors.Table{Name: "slow", View: true, Open: true}) }()
	defer func() { release(); <-ended }()
	poll.Until(t, "a second read to wait", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		defer cancel()
		return errors.Is(scan(ctx, table), context.DeadlineExceeded)
	})
}
