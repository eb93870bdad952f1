package postgres

import (
	"context"
	"fmt"
	"slices"
	"time"

	"tap/connectors/postgres/internal/wal"
	"tap/internal/await"
)

const longestPause = 100 * time.Millisecond

// head gives a place that follows every commit so far, and that a stream reaches
// with no further write. The server decodes only what it has flushed, which
// leaves out asynchronous commits and may end inside a record. In that case, an
// empty message of its own makes it flush.
func (c *conn) head(ctx context.Context) (lsn wal.LSN, err error) {
	err = c.queryRow(ctx, `SELECT (CASE WHEN inserted <= pg_current_wal_flush_lsn() THEN inserted
		ELSE pg_logical_emit_message(true, 'tap', ''::text) END)::text, set_config('synchronous_commit', 'local', true)
		FROM pg_current_wal_insert_lsn() inserted`, nil, &lsn, nil)
	if errorCode(err) == codeNoPrivilege {
		err = c.withMessageRemedy(err)
	}
	return lsn, err
}

// snapshot says which transactions a read sees. A commit is in the log before
// that, by as long as a synchronous standby takes to answer.
type snapshot struct {
	taken   bool
	next    uint32
	running []uint32
}

func (s snapshot) sees(xid uint32) bool {
	return s.taken && int32(xid-s.next) < 0 && !slices.Contains(s.running, xid)
}

func (c *conn) snapshot(ctx context.Context) (snapshot, error) {
	s := snapshot{taken: true}
	err := c.queryRow(ctx, `SELECT pg_snapshot_xmax(s)::xid::text::int8, array(SELECT pg_snapshot_xip(s)::xid::text::int8) FROM pg_current_snapshot() s`,
		nil, &s.next, &s.running)
	return s, err
}

// awaitWriters returns once the transactions that have written to the tables so
// far have ended and are visible. A table's rows are logged for a publication only
// from when it joins, so a load must not start before those that came earlier.
func (c *conn) awaitWriters(ctx context.Context, tables []definition) error {
	var oids []uint32
	for _, table := range tables {
		oids = append(oids, oidsOf(table.Parts)...)
	}
	var writers []string
	err := c.queryRow(ctx, `WITH locks AS MATERIALIZED (SELECT * FROM pg_locks WHERE granted) SELECT array(
		SELECT transactionid::text FROM locks WHERE locktype = 'transactionid' AND mode = 'ExclusiveLock' AND virtualtransaction IN (
			SELECT virtualtransaction FROM locks WHERE relation = ANY ($1::oid[]) AND mode NOT IN ('AccessShareLock', 'RowShareLock', 'ShareUpdateExclusiveLock')
				AND database = (SELECT oid FROM pg_database WHERE datname = current_database())))`, []any{oids}, &writers)
	if err != nil || len(writers) == 0 {
		return err
	}
	warning := fmt.Sprintf("waiting for the transactions %v, which have written to tables that the flow is about to follow; see pg_stat_activity and pg_prepared_xacts", writers)
	return c.await(ctx, warning, func() (ended bool, err error) {
		err = c.queryRow(ctx, `SELECT NOT EXISTS (SELECT FROM pg_locks WHERE transactionid::text = ANY ($1::text[]) AND mode = 'ExclusiveLock' AND granted)`,
			[]any{writers}, &ended)
		return ended, err
	})
}

// await polls until done, and gives the cause if that takes long.
func (c *conn) await(ctx context.Context, cause string, done func() (bool, error)) error {
	defer c.waiting(ctx, cause)()
	return await.Doubling(ctx, time.Millisecond, longestPause, done)
}

func (c *conn) waiting(ctx context.Context, cause string) (end func()) {
	return c.log.Waiting(ctx, func(context.Context) string { return cause })
}
