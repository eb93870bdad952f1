package pipe

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"tap/connectors"
	"tap/internal/singer"
	"tap/runtime/plan"
)

// versionField holds a row's table version, under the name that Meltano's targets use.
// It is stored with the row, since a version may be sent over several runs.
const versionField = "_sdc_table_version"

// versions is what a run has said of a stream's table versions.
type versions struct {
	// sent is the last record's, and active the last to be activated. Each is null if there is none.
	sent, active connectors.Value
	// due means that the rows from before the active version have yet to be removed.
	due bool
}

// versionOf is null for what is no integer, as it could not be put in order.
func versionOf(text string) connectors.Value {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return connectors.Null()
	}
	return connectors.Int(n)
}

// readBackSink is nil if the table's rows cannot be found again.
func (t *table) readBackSink() connectors.ReadBackSink {
	if _, appends := t.sink.(connectors.AppendOnlySink); appends || len(t.schema.Key) == 0 {
		return nil
	}
	sink, _ := t.sink.(connectors.ReadBackSink)
	return sink
}

// stamp gives a record with its own version, or else the active one.
func (t *table) stamp(m singer.Message) connectors.Record {
	t.versions.sent = t.versions.active
	if m.Version != "" {
		t.versions.sent = versionOf(m.Version)
	}
	if t.versions.sent.IsNull() || t.readBackSink() == nil {
		return m.Record
	}
	return m.Record.With(versionField, t.versions.sent)
}

// clearStamps keeps a row that comes with no version from passing for an old one.
func (t *table) clearStamps(writes []connectors.Write) {
	if tabular, ok := t.handle.(connectors.TabularTarget); !ok || !tabular.HasColumn(versionField) {
		return
	}
	for i, write := range writes {
		if !write.Delete && write.Row.Index(versionField) < 0 {
			writes[i].Row = write.Row.With(versionField, connectors.Null())
		}
	}
}

// activate removes the older rows at once if it follows the version's own. Meltano's
// SDK sends it first, and then they stay until the input ends, so that the table is not emptied.
func (t *table) activate(ctx context.Context, m singer.Message) error {
	t.versions.active, t.versions.due = versionOf(m.Version), true
	if !t.versions.sent.Equal(t.versions.active) {
		return nil
	}
	if err := t.flush(ctx); err != nil {
		return err
	}
	if err := t.removeOlder(ctx); err != nil {
		return t.failure(origin{m.Line, m.Line}, err)
	}
	return nil
}

// removeOlder does what is due. A row with no version may be somebody else's, and stays.
func (t *table) removeOlder(ctx context.Context) error {
	if !t.versions.due {
		return nil
	}
	t.versions.due = false
	sink := t.readBackSink()
	if sink == nil || t.handle == nil || t.versions.active.IsNull() {
		t.warnOfVersions("removing them needs key_properties, a version that is an integer, and a table that can be read back")
		return nil
	}
	const unversioned = "some have no " + versionField
	if tabular, ok := t.handle.(connectors.TabularTarget); ok && !tabular.HasColumn(versionField) {
		found, err := sink.Inspect(ctx, t.name)
		if err == nil && !found.Empty {
			t.warnOfVersions(unversioned)
		}
		return err
	}
	spec := t.spec
	if connectors.ColumnIndex(spec.Table.Columns, versionField) < 0 {
		spec.Table.Columns = append(slices.Clone(spec.Table.Columns), plan.Widest(versionField, connectors.KindInt))
	}
	stored, err := sink.OpenReadBack(ctx, spec)
	if err != nil {
		return fmt.Errorf("read the rows' versions: %w", err)
	}
	return t.handle.Keys(ctx, func(keys []connectors.Key) error {
		var deletes []connectors.Write
		err := stored.Rows(ctx, keys, func(key connectors.Key, row connectors.Record) error {
			if version := versionOf(row.Get(versionField).String()); version.IsNull() {
				t.warnOfVersions(unversioned)
			} else if version.Int() < t.versions.active.Int() {
				deletes = append(deletes, connectors.Write{Key: key, Delete: true, Op: connectors.OpDelete})
			}
			return nil
		})
		if err != nil || deletes == nil {
			return err
		}
		rejections, err := t.handle.Write(ctx, deletes)
		if err == nil && len(rejections) > 0 {
			err = fmt.Errorf("remove %s, of an older version: %w", deletes[rejections[0].Index].Key.Describe(t.schema.Key), rejections[0].Cause)
		}
		return err
	})
}

func (t *table) warnOfVersions(cause string) {
	if !t.warnedOfVersions {
		t.warnedOfVersions = true
		t.log.Warn(fmt.Sprintf("stream %q: ACTIVATE_VERSION leaves rows that the tap may no longer send, since %s", t.name, cause))
	}
}
