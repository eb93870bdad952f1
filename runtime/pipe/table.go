package pipe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/internal/singer"
)

// table is a stream on its way in.
type table struct {
	*loader
	name string
	// schema is the last SCHEMA's, and columnNames lists its columns.
	schema      connectors.Table
	columnNames []string
	// handle is nil until enough is known to create the table.
	handle connectors.Target
	spec   connectors.TargetSpec
	// merges means that the handle keeps the columns which a row does not name.
	merges bool

	// pending has each key once, at its place in places.
	pending []connectors.Write
	origins []origin
	places  map[string]int

	versions         versions
	warnedOfVersions bool
}

// origin is the line of a write, and of the first write to its key that it replaced.
type origin struct{ line, firstLine int }

func (t *table) failure(at origin, cause error) error {
	return lineError{t.reader.ErrorAt(singer.Message{Line: at.line, Stream: t.name}, cause), at.firstLine}
}

func (t *table) declare(ctx context.Context, m singer.Message) error {
	if t.schema.Equal(m.Table) {
		return nil
	}
	if err := t.flush(ctx); err != nil {
		return err
	}
	at := origin{m.Line, m.Line}
	if t.handle != nil && !slices.Equal(t.schema.Key, m.Table.Key) {
		return t.failure(at, fmt.Errorf("its key_properties have changed from %q to %q", t.schema.Key, m.Table.Key))
	}
	t.schema, t.columnNames = m.Table, connectors.ColumnNames(m.Table.Columns)
	untyped := func(name string) bool { return !slices.Contains(t.columnNames, name) }
	if len(t.columnNames) == 0 || slices.ContainsFunc(t.schema.Key, untyped) {
		return nil // its rows will tell
	}
	if err := t.fit(ctx, t.schema.Columns); err != nil {
		return t.failure(at, err)
	}
	return nil
}

func (t *table) add(m singer.Message) error {
	at := origin{m.Line, m.Line}
	write := connectors.Write{Key: m.Record.Key(t.schema.Key), Row: t.stamp(m), Op: connectors.OpUpdate}
	if m.Deleted {
		write = connectors.Write{Key: write.Key, Delete: true, Op: connectors.OpDelete}
	}
	switch {
	case write.Key.HasNull():
		return t.failure(at, fmt.Errorf("its key is null or missing: %s", write.Key.Describe(t.schema.Key)))
	case len(write.Key) == 0 && m.Deleted:
		return t.failure(at, errors.New("the record is a delete, and the stream has no key_properties to find its row by"))
	case len(write.Key) == 0:
		write.Key, write.Op = nil, connectors.OpInsert
	default:
		id := write.Key.ID()
		if i, repeated := t.places[id]; repeated {
			t.pending[i], t.origins[i].line = write, m.Line
			return nil
		}
		t.places[id] = len(t.pending)
	}
	t.pending, t.origins = append(t.pending, write), append(t.origins, at)
	return nil
}

// flush hands the pending writes to the sink, and forgets them whatever comes of it.
func (t *table) flush(ctx context.Context) error {
	writes, origins := t.pending, t.origins
	if len(writes) == 0 {
		return nil
	}
	t.pending, t.origins, t.places = nil, nil, map[string]int{}
	if undeclared := t.undeclaredColumns(writes); t.handle == nil || undeclared != nil {
		if err := t.fit(ctx, slices.Concat(t.schema.Columns, undeclared)); err != nil {
			return t.failure(origins[0], err)
		}
	}
	if err := t.widen(ctx, writes); err != nil {
		return t.failure(origins[0], err)
	}
	if t.merges {
		t.fillNulls(writes)
	}
	t.clearStamps(writes)
	rejections, err := t.handle.Write(ctx, writes)
	if err != nil {
		return t.failure(origins[0], fmt.Errorf("write the rows from here on: %w", err))
	} else if len(rejections) == 0 {
		return nil
	}
	first := slices.MinFunc(rejections, func(a, b connectors.Rejection) int { return cmp.Compare(a.Index, b.Index) })
	cause := first.Cause
	if key := writes[first.Index].Key; key != nil {
		cause = fmt.Errorf("%s: %w", key.Describe(t.schema.Key), cause)
	}
	return t.failure(origins[first.Index], cause)
}

// fillNulls names the declared fields that a row lacks, so that none keeps an older value.
func (t *table) fillNulls(writes []connectors.Write) {
	for i := range writes {
		row := &writes[i].Row
		if writes[i].Delete || slices.Equal(row.Names, t.columnNames) {
			continue
		}
		filled := connectors.Record{Names: slices.Clip(row.Names), Values: slices.Clip(row.Values)}
		for _, name := range t.columnNames {
			if row.Index(name) < 0 {
				filled.Names, filled.Values = append(filled.Names, name), append(filled.Values, connectors.Null())
			}
		}
		*row = filled
	}
}
