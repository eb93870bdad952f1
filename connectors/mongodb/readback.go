package mongodb

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"tap/connectors"
)

func (dst *sink) OpenReadBack(ctx context.Context, spec connectors.TargetSpec) (connectors.ReadBack, error) {
	last, err := parseMemo(spec.Memo)
	if err != nil {
		return nil, err
	}
	info, err := dst.client.existing(ctx, spec.Table.Name)
	if err != nil {
		return nil, err
	}
	spec.Resume = true // the memo's choices stand, if it is of this collection
	t := dst.newTarget(spec, info)
	t.keying, err = dst.chooseKeying(ctx, spec, info, last)
	return t, err
}

// StoredRow leaves out _id, as Rows does: it is the key, or else not the flow's.
func (t *target) StoredRow(write connectors.Write) (connectors.Record, error) {
	var e encoder
	start := e.begin()
	t.appendFields(&e, &write, everyField)
	e.end(start)
	if e.err != nil {
		return connectors.Record{}, e.err
	}
	row, err := new(decoder).decode(e.buf)
	return t.withExactStart(row, write.Key), err
}

// withExactStart gives a version the microseconds that only its key keeps, so that it can be written again.
func (t *target) withExactStart(row connectors.Record, key connectors.Key) connectors.Record {
	if !t.holdsVersions() || len(key) != len(t.fields) {
		return row
	}
	return row.With(connectors.ValidFromField, key[len(key)-1])
}

func (t *target) Rows(ctx context.Context, keys []connectors.Key, emit func(connectors.Key, connectors.Record) error) error {
	if keys == nil {
		return t.emitMatches(ctx, bson.D{}, emit)
	}
	located := make([]connectors.Key, len(keys))
	for i, key := range keys {
		located[i] = t.locate(key)
	}
	for start, end := range keyGroups(located, maxFilterKeys) {
		var filter encoder
		filter.begin()
		filter.matchAny(t.filterFields(), located[start:end])
		filter.end(0)
		if filter.err != nil {
			return filter.err
		}
		if err := t.emitMatches(ctx, bson.Raw(filter.buf), emit); err != nil {
			return err
		}
	}
	return nil
}

func (t *target) emitMatches(ctx context.Context, filter any, emit func(connectors.Key, connectors.Record) error) error {
	query := func() (*mongo.Cursor, error) { return t.client.latest(t.spec.Table.Name).Find(ctx, filter) }
	return t.reader.emitBatches(t.reader.documents(ctx, query), maxFilterKeys, func(documents []connectors.Record) error {
		for _, document := range documents {
			if t.lacksKey(document) {
				continue
			}
			key := t.keyOfID(document.Get(idField))
			if t.byFields {
				key = document.Key(t.fields)
			}
			key = t.withExactTime(key)
			if err := emit(key, t.withExactStart(document.Without(idField), key)); err != nil {
				return err
			}
		}
		return nil
	})
}
