package sqlite

import (
	"context"
	"database/sql"
	"slices"

	"tap/connectors"
)

// readBack is a target, and its table as seen through the flow's key.
type readBack struct {
	*target
	table   connectors.Table
	decoder *decoder
}

func (dst *sink) OpenReadBack(ctx context.Context, spec connectors.TargetSpec) (connectors.ReadBack, error) {
	spec.Resume = false
	r := &readBack{target: &target{db: dst.db, leaser: dst.leaser, schema: dst.schema}}
	err := dst.db.read(ctx, func(tx *sql.Tx) error {
		l, err := dst.schema.loadLayout(ctx, tx, spec)
		if err == nil {
			r.layout.Store(l)
			r.table = l.byKey.Table
			r.decoder = newDecoder(l.byKey.Table, dst.schema.zone)
		}
		return err
	})
	return r, err
}

func (r *readBack) StoredRow(write connectors.Write) (connectors.Record, error) {
	return r.layout.Load().StoredRow(write, func(position int, stored connectors.Value) connectors.Value {
		return r.decoder.codecs[position].decode(stored)
	})
}

func (r *readBack) Rows(ctx context.Context, keys []connectors.Key, emit func(connectors.Key, connectors.Record) error) error {
	const keysPerQuery = 500
	if keys == nil {
		return r.emitRows(ctx, "SELECT "+wantedList(r.table)+" FROM "+quote(r.table.Name)+" t", nil, emit)
	}
	for chunk := range slices.Chunk(r.decoder.storedKeys(keys), keysPerQuery) {
		if err := r.emitRows(ctx, r.layout.Load().byKey.fetchQuery(r.table, len(chunk)), slices.Concat(chunk...), emit); err != nil {
			return err
		}
	}
	return nil
}

func (r *readBack) emitRows(ctx context.Context, query string, params []connectors.Value, emit func(connectors.Key, connectors.Record) error) error {
	return r.db.read(ctx, func(tx *sql.Tx) error {
		rows := runQuery(ctx, tx, query, arguments(params)...)
		for rows.next() {
			row := r.decoder.record(rows.cells)
			rows.err = emit(row.Key(r.table.Key), row)
		}
		return rows.close()
	})
}
