package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"tap/connectors"
	"tap/connectors/postgres/internal/wal"
)

// cleanUpTimeout bounds the removal of what a failed Capture has made.
const cleanUpTimeout = 10 * time.Second

// logSource checks, starts and ends the capture of changes, and opens their log.
type logSource struct {
	db        *pool
	catalog   *catalog
	reader    *reader
	slots     *slotManager
	publisher *publisher
}

// Capture publishes before it makes the slot, which decodes each change with the
// publication as it was at the time.
func (src *logSource) Capture(ctx context.Context, consumer string, tables []connectors.Table) (connectors.Position, error) {
	found, err := src.catalog.describeEach(ctx, tables)
	if err != nil {
		return nil, err
	}
	held, err := src.slots.readSlot(ctx, src.slots.slotName(consumer))
	if err != nil {
		return nil, err
	}
	at, err := src.capture(ctx, consumer, held, found)
	if err == nil {
		return at.encode(), nil
	}
	if !held.exists {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
		defer cancel()
		if left := src.Release(ctx, consumer); left != nil {
			src.db.log.Warn("cannot remove what a failed start has made; reset does that", "name", src.slots.ownName(consumer), "error", left)
		}
	}
	return nil, err
}

func (src *logSource) capture(ctx context.Context, consumer string, held slot, tables []definition) (at position, err error) {
	published, err := src.publisher.readPublication(ctx, src.slots.publicationName(consumer))
	if err == nil && src.publisher.givenPublication == "" {
		err = src.publisher.publish(ctx, published, tables)
	}
	if err != nil {
		return at, err
	}
	// A slot that was never finished, or that is lost, has nothing to keep.
	if src.slots.givenSlot == "" && (held.confirmed == 0 || held.invalid != "" || published.OID == 0) {
		if err := src.slots.makeOwnSlot(ctx, consumer); err != nil {
			return at, err
		}
	}
	if published, err = src.publisher.readPublication(ctx, published.name); err != nil {
		return at, err
	}
	at = position{Slot: held.name, Publication: published.name, Entry: published.newestEntry()}
	if at.System, at.Timeline, err = readTimeline(ctx, src.db); err != nil {
		return at, err
	}
	if at.LSN, err = readHead(ctx, src.db); err != nil {
		return at, err
	}
	return at, awaitWriters(ctx, src.db, tables)
}

// CaptureOnly takes all other tables out of the consumer's own publication. There
// they would cost decoding, and their updates would fail once they lost their keys.
// It keeps both the table that was described and the one that has its name now.
func (src *logSource) CaptureOnly(ctx context.Context, consumer string, tables []connectors.Table) error {
	if src.publisher.givenPublication != "" {
		return nil
	}
	names, oids := []string{}, []uint32{}
	for _, table := range tables {
		note, err := storageNoteOf(table)
		if err != nil {
			return err
		}
		names = append(names, table.Name)
		oids = append(oids, note.oid())
	}
	var others []string
	err := src.db.queryRow(ctx, `SELECT array_agg(format('%I.%I', nspname, relname))
		FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid JOIN pg_class t ON t.oid = prrelid JOIN pg_namespace n ON n.oid = relnamespace
		WHERE pubname = $1::text AND t.oid <> ALL ($2::oid[]) AND NOT (nspname = $3::text AND relname = ANY ($4::text[]))`,
		[]any{src.slots.ownName(consumer), oids, src.db.schema, names}, &others)
	if err != nil {
		return err
	}
	if err := src.publisher.unpublish(ctx, src.slots.ownName(consumer), others); err != nil {
		return fmt.Errorf("take tables out of the publication %s: %w", src.slots.ownName(consumer), err)
	}
	return nil
}

// Release drops the slot first, so that no slot is ever left without its publication.
func (src *logSource) Release(ctx context.Context, consumer string) error {
	err := src.slots.dropOwnSlot(ctx, consumer)
	if err == nil {
		err = src.publisher.dropPublication(ctx, src.slots.ownName(consumer))
	}
	if err != nil {
		return fmt.Errorf("drop the replication slot and the publication %s: %w", src.slots.ownName(consumer), err)
	}
	return nil
}

func (src *logSource) PositionAt(context.Context, time.Time, []connectors.Table) (connectors.Position, error) {
	return nil, connectors.WithRemedy(errors.New("PostgreSQL decodes changes only from when a slot was made, and cannot look for a time in its log"),
		`leave out config_cdc_start_time, or read the rows since then with Source(..., replication_key="updated_at", start_date=...)`)
}

// readHead gives an LSN that follows every commit so far, and that a stream reaches
// with no further write. The server decodes only what it has flushed, which
// leaves out asynchronous commits and may end inside a record. In that case
// readHead logs an empty message, to make the server flush.
func readHead(ctx context.Context, db *pool) (lsn wal.LSN, err error) {
	err = db.queryRow(ctx, `SELECT (CASE WHEN inserted <= pg_current_wal_flush_lsn() THEN inserted
		ELSE pg_logical_emit_message(true, 'tap', ''::text) END)::text, set_config('synchronous_commit', 'local', true)
		FROM pg_current_wal_insert_lsn() inserted`, nil, &lsn, nil)
	if errorCode(err) == codeNoPrivilege {
		err = connectors.WithRemedy(err, "grant %s EXECUTE on that function, which every role has by default", quoteName(db.username))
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

func takeSnapshot(ctx context.Context, db *pool) (snapshot, error) {
	s := snapshot{taken: true}
	err := db.queryRow(ctx, `SELECT pg_snapshot_xmax(s)::xid::text::int8, array(SELECT pg_snapshot_xip(s)::xid::text::int8) FROM pg_current_snapshot() s`,
		nil, &s.next, &s.running)
	return s, err
}

// awaitWriters returns once the transactions that have written to the tables so
// far have ended and are visible. A table's rows are logged for a publication only
// from when it joins, so a load must not start before those that came earlier.
func awaitWriters(ctx context.Context, db *pool, tables []definition) error {
	var oids []uint32
	for _, table := range tables {
		oids = append(oids, oidsOf(table.Parts)...)
	}
	var writers []string
	err := db.queryRow(ctx, `WITH locks AS MATERIALIZED (SELECT * FROM pg_locks WHERE granted) SELECT array(
		SELECT transactionid::text FROM locks WHERE locktype = 'transactionid' AND mode = 'ExclusiveLock' AND virtualtransaction IN (
			SELECT virtualtransaction FROM locks WHERE relation = ANY ($1::oid[]) AND mode NOT IN ('AccessShareLock', 'RowShareLock', 'ShareUpdateExclusiveLock')
				AND database = (SELECT oid FROM pg_database WHERE datname = current_database())))`, []any{oids}, &writers)
	if err != nil || len(writers) == 0 {
		return err
	}
	warning := fmt.Sprintf("waiting for the transactions %v, which have written to tables that the flow is about to follow; see pg_stat_activity and pg_prepared_xacts", writers)
	return db.await(ctx, warning, func() (ended bool, err error) {
		err = db.queryRow(ctx, `SELECT NOT EXISTS (SELECT FROM pg_locks WHERE transactionid::text = ANY ($1::text[]) AND mode = 'ExclusiveLock' AND granted)`,
			[]any{writers}, &ended)
		return ended, err
	})
}
