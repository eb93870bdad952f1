package sqltarget

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"tap/connectors"
)

// Layout says how a flow's writes land in a table. Once it is in use, it is immutable.
type Layout struct {
	Table
	Spec connectors.TargetSpec
	// Key holds the positions of the key's columns, and DeletedAt that of
	// [connectors.DeletedAtField], or -1 where deletes remove rows.
	Key       []int
	DeletedAt int
	// keyKinds are the kinds that the flow declares for its key.
	keyKinds []connectors.Kind
	// uses are in the order of Columns.
	uses []use
	// implied are the columns that are set to null when a row lacks them.
	implied []int
	// StrayKey, unless nil, gives the stored form of a key that does not fit its columns, and that a row may have even so.
	StrayKey func(connectors.Key) ([]connectors.Value, bool)
	// distrust counts down the batches whose hints are ignored.
	distrust *atomic.Int64
}

// NewLayout fails if the table is not the one to resume in, or cannot find rows
// by the spec's key. Its Spec resumes in this very table.
func NewLayout(table Table, spec connectors.TargetSpec) (*Layout, error) {
	// A table with no mark may only have been given another comment.
	if spec.Resume && spec.Memo != nil && table.Mark != "" && !slices.Equal(spec.Memo, table.Memo()) {
		return nil, fmt.Errorf("table %q was dropped and made again: %w", table.Name, connectors.ErrNoTable)
	}
	spec.Resume, spec.Memo = true, table.Memo()
	if err := table.checkKey(spec.Table.Key); err != nil {
		return nil, err
	}
	l := &Layout{Table: table, Spec: spec, DeletedAt: -1, distrust: new(atomic.Int64)}
	for _, field := range KeyColumns(spec) {
		position := table.Find(field.Name)
		if origin := table.Columns[position].Origin; spec.Table.Open && origin.IsOwn() {
			field.Kind = origin.Kind
		}
		l.Key, l.keyKinds = append(l.Key, position), append(l.keyKinds, field.Kind)
	}
	if spec.MarkDeleted {
		l.DeletedAt = table.Find(connectors.DeletedAtField)
		if l.DeletedAt < 0 {
			return nil, table.missingColumn(spec, connectors.DeletedAtField)
		}
	}
	for i, column := range table.Columns {
		l.uses = append(l.uses, table.useOf(spec, column))
		if i == l.DeletedAt || table.isImplied(spec, column) {
			l.implied = append(l.implied, i)
		}
	}
	return l, nil
}

// isImplied reports whether a row with no field for a column sets that to null.
// Any other column is somebody else's, or is left to its default.
func (t Table) isImplied(spec connectors.TargetSpec, column Column) bool {
	_, planned := t.source(spec, column)
	if planned && !spec.Shared && !spec.Table.Open {
		return true
	}
	written := spec.Replace || slices.ContainsFunc(spec.Written, func(name string) bool { return t.SameName(name, column.Name) })
	return written && column.Nullable && (planned || !column.Automatic)
}

// Plan is a batch of writes in the form that the table stores.
type Plan struct {
	// Deletes hold keys.
	Deletes    []Row
	Groups     []*Group
	Rejections []connectors.Rejection
}

// Row is the stored values of the write at Index, which must not be changed.
type Row struct {
	Index  int
	Values []connectors.Value
}

// Group is upserts that one statement can serve.
type Group struct {
	// Insert holds the columns of each row's values, the key's first. Update
	// holds those that change in a row that exists, and none of the key's.
	Insert, Update []int
	Rows           []Row

	names, only []string
	fields      []int // by Insert, the field that has the value, or -1
	unplaced    []int // the fields that must be null, having no column of their own
}

// Plan fits each write to the table, or rejects it.
func (l *Layout) Plan(writes []connectors.Write) Plan {
	const slabRows = 64 // how many rows share one allocation
	var slab []connectors.Value
	var plan Plan
	for i := range writes {
		write := &writes[i]
		if write.Delete {
			if !write.Stored && l.isNeverWritten(write.Key) {
				continue
			}
			if key, ok := l.StoreKey(write.Key); ok {
				plan.Deletes = append(plan.Deletes, Row{i, key})
			} else if l.StrayKey != nil {
				if key, ok := l.StrayKey(write.Key); ok {
					plan.Deletes = append(plan.Deletes, Row{i, key})
				}
			}
			continue
		}
		group := l.groupFor(&plan, write)
		width := len(group.Insert)
		if len(slab) < width {
			slab = make([]connectors.Value, width*min(slabRows, len(writes)-i))
		}
		values := slab[:width:width]
		if l.storesAsItIs(group, write) {
			values = write.Row.Values
		} else if err := l.storeRow(group, write, values); err != nil {
			plan.Rejections = append(plan.Rejections, connectors.Rejection{Index: i, Cause: err})
			continue
		} else if slices.Equal(values, write.Row.Values) {
			values = write.Row.Values
		} else {
			slab = slab[width:]
		}
		if len(plan.Groups) == 1 && group.Rows == nil {
			group.Rows = make([]Row, 0, len(writes)-i)
		}
		group.Rows = append(group.Rows, Row{i, values})
	}
	plan.Groups = slices.DeleteFunc(plan.Groups, func(g *Group) bool { return len(g.Rows) == 0 })
	return plan
}

// DeletionTime is the stored value that marks a row as deleted now.
func (l *Layout) DeletionTime() (connectors.Value, error) {
	column := &l.Columns[l.DeletedAt]
	now := connectors.Instant(time.Now().Truncate(time.Second / time.Duration(math.Pow10(min(column.Scale, 6)))))
	if column.Kind == connectors.KindDateTime {
		now = connectors.DateTime(now.Time().In(l.Zone), l.Zone) // even in an hour that the clocks repeat
	}
	stored, err := column.Store(now)
	if err != nil {
		return stored, misfit(column, now, err)
	}
	return stored, nil
}

// StoreKey gives a key's stored form, if the table can hold it.
func (l *Layout) StoreKey(key connectors.Key) ([]connectors.Value, bool) {
	if len(key) == 0 || !l.isKey(key) {
		return nil, false
	}
	stored := make([]connectors.Value, len(key))
	for i, v := range key {
		var err error
		if stored[i], err = l.storeKeyPart(i, v, true); err != nil {
			return nil, false
		}
	}
	return stored, true
}

func (l *Layout) isKey(key connectors.Key) bool {
	return len(key) == len(l.Key) && l.Spec.ForbiddenNull(l.Spec.Table.Key, key) < 0
}

// storeKeyPart is told whether the key may be one that Keys gave back, which always stands for itself.
func (l *Layout) storeKeyPart(part int, v connectors.Value, mayBeStored bool) (connectors.Value, error) {
	column := &l.Columns[l.Key[part]]
	var stored connectors.Value
	var err error
	switch {
	case v.IsNull() && !column.Nullable:
		return stored, connectors.WithRemedy(fmt.Errorf("key column %q cannot be null", column.Name),
			"let it be null, with a unique index in place of a primary key; or let clean_table() make the table again")
	case v.IsNull():
	case mayBeStored && (v.Kind() == connectors.KindText || column.Boolean && v.Kind() == connectors.KindInt):
		stored, err = column.Store(v)
	default:
		if err = l.checkKeyKind(part, v); err == nil {
			stored, err = l.store(l.Key[part], v)
		}
	}
	if err != nil {
		return stored, misfit(column, v, err)
	}
	return stored, nil
}

// isNeverWritten reports whether writing a key would have widened its column.
// Its stored form may be another key's, as a text's is an ObjectId's of that hex.
func (l *Layout) isNeverWritten(key connectors.Key) bool {
	for i, v := range key[:min(len(key), len(l.Key))] {
		if l.Spec.Table.Open && l.Columns[l.Key[i]].Origin.IsOwn() && l.checkKeyKind(i, v) != nil {
			return true
		}
	}
	return false
}

func (l *Layout) groupFor(plan *Plan, write *connectors.Write) *Group {
	for _, group := range slices.Backward(plan.Groups) {
		if slices.Equal(group.names, write.Row.Names) && slices.Equal(group.only, write.Only) && (group.only == nil) == (write.Only == nil) {
			return group
		}
	}
	group := l.newGroup(write.Row.Names, write.Only)
	plan.Groups = append(plan.Groups, group)
	return group
}

func (l *Layout) newGroup(names, only []string) *Group {
	g := &Group{names: names, only: only}
	fieldOf := map[int]int{}
	for field, name := range names {
		column := l.place(name)
		if _, taken := fieldOf[column]; taken || column < 0 {
			g.unplaced = append(g.unplaced, field)
		} else {
			fieldOf[column] = field
		}
	}
	for _, column := range l.Key {
		g.Insert, g.fields = append(g.Insert, column), append(g.fields, -1)
	}
	for i, column := range l.Columns {
		field, present := fieldOf[i]
		named := slices.ContainsFunc(only, func(name string) bool { return l.SameName(name, column.Name) })
		if column.Generated || slices.Contains(l.Key, i) || !present && !named && !slices.Contains(l.implied, i) {
			continue
		}
		if !present {
			field = -1
		}
		g.Insert, g.fields = append(g.Insert, i), append(g.fields, field)
		if only == nil || named || i == l.DeletedAt {
			g.Update = append(g.Update, i)
		}
	}
	return g
}

// storesAsItIs reports whether [Layout.storeRow] would plainly give back the row's own values, as in most copies.
func (l *Layout) storesAsItIs(g *Group, write *connectors.Write) bool {
	values := write.Row.Values
	if len(g.unplaced) > 0 || len(values) != len(g.Insert) || len(write.Key) != len(l.Key) {
		return false
	}
	for i, position := range g.Insert {
		v, column := &values[i], &l.Columns[position]
		if i < len(l.Key) {
			if v.IsNull() || *v != write.Key[i] || v.Kind() != l.keyKinds[i] {
				return false
			}
		} else if g.fields[i] != i {
			return false
		}
		if null := v.IsSQLNull(); null && !column.Nullable || !null && (column.Keeps == nil || !column.Keeps(v)) {
			return false
		}
	}
	return true
}

// storeRow fills values with one for each of g.Insert.
func (l *Layout) storeRow(g *Group, write *connectors.Write, values []connectors.Value) error {
	for _, field := range g.unplaced {
		if !write.Row.Values[field].IsNull() {
			return l.missingColumn(l.Spec, g.names[field])
		}
	}
	if len(l.Key) > 0 && !l.isKey(write.Key) {
		return errors.New("the key is null")
	}
	for i, position := range g.Insert {
		var v connectors.Value
		var err error
		if i < len(l.Key) {
			if values[i], err = l.storeKeyPart(i, write.Key[i], write.Stored); err != nil {
				return err
			}
			continue
		}
		if g.fields[i] >= 0 {
			v = write.Row.Values[g.fields[i]]
		}
		column := &l.Columns[position]
		switch null := v.IsNull() && (!column.JSON || v.IsSQLNull()); {
		case null && !column.Nullable:
			return fmt.Errorf("column %q cannot be null", column.Name)
		case !null:
			values[i], err = l.store(position, v)
		default:
			values[i] = connectors.Null()
		}
		if err != nil {
			return misfit(column, v, err)
		}
	}
	return nil
}

// checkKeyKind lets a text column take keys of one kind only, since 1 and "1"
// would become one row.
func (l *Layout) checkKeyKind(part int, v connectors.Value) error {
	want := l.keyKinds[part]
	if l.Spec.Table.Open && l.Columns[l.Key[part]].Boolean && (v.Kind() == connectors.KindBool) != (want == connectors.KindBool) {
		return errors.New("keys of several types could collide as numbers")
	}
	if v.Kind() == connectors.KindBSON && want != connectors.KindBSON && l.Columns[l.Key[part]].Kind == connectors.KindBytes {
		return errors.New("keys of several types could collide as bytes")
	}
	if l.Columns[l.Key[part]].Kind != connectors.KindText || v.Kind() == want || v.Kind().IsNumber() && want.IsNumber() {
		return nil
	}
	if want == connectors.KindAny && (v.Kind() == connectors.KindText || v.Kind() == connectors.KindObjectID) {
		return nil
	}
	return errors.New("keys of several types could collide as text")
}

func misfit(column *Column, v connectors.Value, cause error) error {
	return connectors.WithRemedy(
		fmt.Errorf("column %q is %s and cannot hold the %s %.60s: %w", column.Name, cmp.Or(column.Native, "untyped"), v.Kind(), connectors.AppendJSON(nil, v), cause),
		"change the column's type, or convert the field with type_adjust")
}
