package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"tap/connectors"
	"tap/connectors/internal/sqlsource"
)

// cleanUpTimeout bounds the removal of what a failed Capture has made.
const cleanUpTimeout = 10 * time.Second

var _ interface {
	connectors.LogSource
	connectors.Retainer
	connectors.Rewinder
} = (*conn)(nil)

// Capture publishes before it makes the slot, which decodes each change with the
// publication as it was at the time.
func (c *conn) Capture(ctx context.Context, consumer string, tables []connectors.Table) (connectors.Position, error) {
	found, err := c.defineEach(ctx, tables)
	if err != nil {
		return nil, err
	}
	held, err := c.readSlot(ctx, c.slotName(consumer))
	if err != nil {
		return nil, err
	}
	at, err := c.capture(ctx, consumer, held, found)
	if err == nil {
		return at.encode(), nil
	}
	if !held.exists {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
		defer cancel()
		if left := c.Release(ctx, consumer); left != nil {
			c.log.Warn("cannot remove what a failed start has made; reset does that", "name", c.ownName(consumer), "error", left)
		}
	}
	return nil, err
}

func (c *conn) capture(ctx context.Context, consumer string, held slot, tables []definition) (at position, err error) {
	published, err := c.readPublication(ctx, c.publicationName(consumer))
	if err == nil && c.givenPublication == "" {
		err = c.publish(ctx, published, tables)
	}
	if err != nil {
		return at, err
	}
	// A slot that was never finished, or that is lost, has nothing to keep.
	if c.givenSlot == "" && (held.confirmed == 0 || held.invalid != "" || published.OID == 0) {
		if err := c.makeOwnSlot(ctx, consumer); err != nil {
			return at, err
		}
	}
	if published, err = c.readPublication(ctx, published.name); err != nil {
		return at, err
	}
	at = position{Slot: held.name, Publication: published.name, Entry: published.newestEntry()}
	if at.System, at.Timeline, err = c.history(ctx); err != nil {
		return at, err
	}
	if at.LSN, err = c.head(ctx); err != nil {
		return at, err
	}
	return at, c.awaitWriters(ctx, tables)
}

func (c *conn) makeOwnSlot(ctx context.Context, consumer string) error {
	if err := c.dropOwnSlot(ctx, consumer); err != nil {
		return err
	}
	stream, err := c.replicate(ctx, consumer)
	if err != nil {
		return err
	}
	defer stream.Close()
	defer c.waiting(ctx, "the new replication slot waits for every open transaction on the server to end; see pg_stat_activity and pg_prepared_xacts")()
	if err = stream.CreateSlot(ctx, c.ownName(consumer)); ctx.Err() != nil {
		return ctx.Err()
	}
	return c.explainReplication(classify(err))
}

// CaptureOnly takes all other tables out of the consumer's own publication. There
// they would cost decoding, and their updates would fail once they lost their keys.
// It keeps both the table that was described and the one that has its name now.
func (c *conn) CaptureOnly(ctx context.Context, consumer string, tables []connectors.Table) error {
	if c.givenPublication != "" {
		return nil
	}
	names, oids := []string{}, []uint32{}
	for _, table := range tables {
		note, err := storageNoteOf(table)
		if err != nil {
			return err
		}
		names, oids = append(names, table.Name), append(oids, note.oid())
	}
	var others []string
	err := c.queryRow(ctx, `SELECT array_agg(format('%I.%I', nspname, relname))
		FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid JOIN pg_class t ON t.oid = prrelid JOIN pg_namespace n ON n.oid = relnamespace
		WHERE pubname = $1::text AND t.oid <> ALL ($2::oid[]) AND NOT (nspname = $3::text AND relname = ANY ($4::text[]))`,
		[]any{c.ownName(consumer), oids, c.schema, names}, &others)
	if err != nil {
		return err
	}
	if err := c.unpublish(ctx, c.ownName(consumer), others); err != nil {
		return fmt.Errorf("take tables out of the publication %s: %w", c.ownName(consumer), err)
	}
	return nil
}

// Release drops the slot first, so that no slot is ever left without its publication.
func (c *conn) Release(ctx context.Context, consumer string) error {
	err := c.dropOwnSlot(ctx, consumer)
	if err == nil {
		err = c.dropOwnPublication(ctx, consumer)
	}
	if err != nil {
		return fmt.Errorf("drop the replication slot and the publication %s: %w", c.ownName(consumer), err)
	}
	return nil
}

func (c *conn) PositionAt(context.Context, time.Time, []connectors.Table) (connectors.Position, error) {
	return nil, connectors.WithRemedy(errors.New("PostgreSQL decodes changes only from when a slot was made, and cannot look for a time in its log"),
		`leave out config_cdc_start_time, or read the rows since then with Source(..., replication_key="updated_at", start_date=...)`)
}

// defineEach reads those of the tables that exist. The log tells of the others.
func (c *conn) defineEach(ctx context.Context, tables []connectors.Table) ([]definition, error) {
	names := make([]string, len(tables))
	for i, table := range tables {
		names[i] = table.Name
	}
	found, err := c.defineAll(ctx, c.queryRow, names)
	var all []definition
	for _, table := range tables {
		if d, exists := found[table.Name]; exists {
			d.Table = sqlsource.WithKeyOf(table, d.Table)
			all = append(all, d)
		}
	}
	return all, err
}
