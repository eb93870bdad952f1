package pipe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"tap/connectors"
	"tap/connectors/singer/protocol"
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
	return lineError{t.reader.ErrorAt(protocol.Message{Line: at.line, Stream: t.name}, cause), at.firstLine}
}

func (t *table) declare(ctx context.Context, m protocol.Message) error {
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

func (t *table) add(m protocol.Message) error {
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

// undeclaredColumns types the fields that the SCHEMA lacks by their values. One
// that has only been null has no type yet.
func (t *table) undeclaredColumns(writes []connectors.Write) []connectors.Column {
	var names []string
	values := map[string]*connectors.Inference{}
	for _, write := range writes {
		row := write.Row
		if write.Delete {
			row = connectors.Record{Names: t.schema.Key, Values: write.Key}
		}
		if slices.Equal(row.Names, t.columnNames) {
			continue
		}
		for i, name := range row.Names {
			if row.Values[i].IsNull() || slices.Contains(t.columnNames, name) {
				continue
			}
			if values[name] == nil {
				names, values[name] = append(names, name), new(connectors.Inference)
			}
			values[name].Add(row.Values[i])
		}
	}
	var columns []connectors.Column
	for _, name := range names {
		columns = append(columns, values[name].Column(name))
	}
	return columns
}

// widen makes the columns that were made for a stream hold its records, whatever its SCHEMA said.
func (t *table) widen(ctx context.Context, writes []connectors.Write) error {
	table, widens := t.handle.(connectors.WideningTarget)
	if !widens {
		return nil
	}
	wider, err := table.Widenings(ctx, writes)
	for i := 0; i < len(wider) && err == nil; i++ {
		t.log.Info("widening a column for new values", "table", t.name, "column", wider[i].Name, "to", wider[i].Kind)
		err = table.Widen(ctx, wider[i])
	}
	return err
}

// fit opens or creates the table, and adds the columns that it lacks.
func (t *table) fit(ctx context.Context, columns []connectors.Column) error {
	if t.handle == nil {
		if err := t.open(ctx, columns); err != nil {
			return err
		}
	}
	tabular, ok := t.handle.(connectors.TabularTarget)
	if !ok {
		return nil
	}
	var changes []connectors.ColumnChange
	for _, column := range columns {
		column.Nullable = true
		if !tabular.HasColumn(column.Name) {
			changes = append(changes, connectors.ColumnChange{To: column})
		}
	}
	if changes != nil {
		if err := tabular.Alter(ctx, changes); err != nil {
			return err
		}
	}
	return t.listFields(ctx, columns)
}

// listFields tells a SQL table of new fields, since it lets only the first
// spelling of a name into a column.
func (t *table) listFields(ctx context.Context, columns []connectors.Column) (err error) {
	known := t.spec.Table.Columns
	added := slices.DeleteFunc(slices.Clone(columns), func(c connectors.Column) bool { return connectors.ColumnIndex(known, c.Name) >= 0 })
	if _, isSQL := t.handle.(connectors.WideningTarget); !isSQL || len(added) == 0 {
		return nil
	}
	t.spec.Table.Columns = slices.Concat(known, added)
	t.handle, err = t.sink.OpenTarget(ctx, t.spec)
	return err
}

func (t *table) open(ctx context.Context, columns []connectors.Column) (err error) {
	_, appends := t.sink.(connectors.AppendOnlySink)
	// Columns that a closed SCHEMA does not list are somebody else's.
	t.merges = connectors.IsTabular(t.sink) && !appends && !t.schema.Open && len(t.schema.Key) > 0
	spec := connectors.TargetSpec{Table: t.schema, Shared: t.merges, Plain: appends && len(t.schema.Key) == 0}
	spec.Table.Columns, spec.Written, spec.Replace = columns, t.columnNames, t.schema.Open
	if !connectors.IsTabular(t.sink) && !appends && !slices.Contains(spec.Written, versionField) {
		spec.Written = append(slices.Clone(spec.Written), versionField)
	}
	// A later SCHEMA may give other columns, and a record need not keep to either.
	checked := spec
	checked.Table.Open = true
	if connectors.IsTabular(t.sink) && !appends {
		spec = checked
	}
	findings := connectors.CheckTarget(ctx, t.sink, checked)
	for _, warning := range findings.Warnings {
		t.log.Warn(fmt.Sprintf("stream %q: %s", t.name, warning))
	}
	if err := findings.Err(); err != nil {
		return err
	}
	handle, err := t.sink.OpenTarget(ctx, spec)
	if err == nil {
		t.handle, t.spec = handle, spec
	}
	return err
}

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
func (t *table) stamp(m protocol.Message) connectors.Record {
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
func (t *table) activate(ctx context.Context, m protocol.Message) error {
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
