package pipe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"tap/connectors"
	"tap/internal/singer"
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

// stamp gives a record with its own version, or else the active one.
func (t *table) stamp(m singer.Message) connectors.Record {
	t.versions.sent = t.versions.active
	if m.Version != "" {
		t.versions.sent = versionOf(m.Version)
	}
	if _, prunes := t.sink.(connectors.Pruner); !prunes || t.versions.sent.IsNull() {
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
	if _, prunes := t.sink.(connectors.Pruner); prunes && t.versions.active.IsNull() {
		return t.failure(origin{m.Line, m.Line}, connectors.WithRemedy(fmt.Errorf("the version %.60q is no integer, so older rows cannot be told from newer ones", m.Version),
			"have the tap send integers, as Singer asks, or run it in a flow"))
	}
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
	sink, prunes := t.sink.(connectors.Pruner)
	if !prunes {
		t.warnOfVersions("this target is only appended to")
		return nil
	}
	if t.handle == nil {
		// No row has come to type the table by, but an earlier run may have made it.
		if found, err := sink.Inspect(ctx, t.name); err != nil || !found.Exists || found.Empty {
			return err
		}
		return sink.DeleteBelow(ctx, t.name, versionField, t.versions.active.Int())
	}
	spec := t.spec
	if tabular, ok := t.handle.(connectors.TabularTarget); !ok || tabular.HasColumn(versionField) {
		if err := sink.DeleteBelow(ctx, t.name, versionField, t.versions.active.Int()); err != nil {
			return fmt.Errorf("remove the rows of older versions: %w", err)
		}
		if connectors.ColumnIndex(spec.Table.Columns, versionField) < 0 {
			spec.Table.Columns = append(slices.Clone(spec.Table.Columns), connectors.Widest(versionField, connectors.KindInt))
		}
	}
	err := findUnversioned(ctx, sink, spec)
	if errors.Is(err, errUnversioned) {
		t.warnOfVersions(err.Error())
		return nil
	}
	return err
}

var errUnversioned = errors.New("some have no " + versionField)

func findUnversioned(ctx context.Context, sink connectors.ReadBackSink, spec connectors.TargetSpec) error {
	stored, err := sink.OpenReadBack(ctx, spec)
	if err != nil {
		return fmt.Errorf("read the rows' versions: %w", err)
	}
	return stored.Rows(ctx, nil, func(_ connectors.Key, row connectors.Record) error {
		if row.Get(versionField).IsNull() {
			return errUnversioned
		}
		return nil
	})
}

func (t *table) warnOfVersions(cause string) {
	if !t.warnedOfVersions {
		t.warnedOfVersions = true
		t.log.Warn(fmt.Sprintf("stream %q: ACTIVATE_VERSION leaves rows that the tap may no longer send, since %s", t.name, cause))
	}
}
