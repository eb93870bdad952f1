// Package node is the contract for row-wise operators, each a function from a
// row to zero or more rows. The engine turns their results into upserts and
// deletes, so an operator never sees a delete and keeps no state.
//
// An operator's package plans it from its step and the [Layout] of its input,
// and returns an [Op] with all that is wrong in one [connectors.Findings].
package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"tap/connectors"
	"tap/internal/spell"
)

// ErrTimeout is wrapped by the error of a script that ran too long on a row.
var ErrTimeout = errors.New("the script ran too long")

// Op is a planned operator.
type Op struct {
	// Out is the layout of the results. It is set even when planning found problems.
	Out Layout
	// NewFunc makes the function for one goroutine.
	NewFunc func(env Env) (Func, error)
	// Costly asks for rows to be spread over several goroutines.
	Costly bool
	// Drops means that a row may give no result.
	Drops bool
	// Unpads means that it reads a padded column without its padding.
	Unpads bool
	// Multiplies means that a row is expected to give several results.
	Multiplies bool
	// ChangedFields maps the top-level fields that an update changed to those
	// that change in the result. It is nil if the operator needs whole rows.
	ChangedFields func(changed []string) []string
}

// Func appends the results for row to out, and leaves row unchanged. An error
// rejects the row, unless it is transient or ctx has ended.
type Func func(ctx context.Context, event *Event, row connectors.Record, out []connectors.Record) ([]connectors.Record, error)

// Event is what is known about a row besides its fields.
type Event struct {
	Op    connectors.Op
	Table string
	// Before is the source row before an update, where the flow asked for it.
	Before connectors.Record
	// Placeholder is set by a Func whose result stands in for an empty array.
	// Such a row is dropped, not rejected, if it lacks its key at the target.
	Placeholder bool
}

// Env is what the running flow lends to its operators.
type Env struct {
	Log *slog.Logger
	// Connect gives the flow's connection to a data source. The flow closes it.
	Connect func(ctx context.Context, dataSource string) (connectors.Conn, error)
}

// Stateless is the NewFunc of a function that goroutines can share.
func Stateless(f Func) func(Env) (Func, error) {
	return func(Env) (Func, error) { return f, nil }
}

// Row is a record on its way through a flow.
type Row struct {
	Record connectors.Record
	// Placeholder is [Event.Placeholder], handed down to every row made from this one.
	Placeholder bool
}

// Cut splits a dotted path after its first field. A name may itself hold dots,
// so the longest of names that starts the path wins.
func Cut(names []string, path string) (name, rest string) {
	for name = path; ; {
		dot := strings.LastIndexByte(name, '.')
		if dot < 0 || slices.Contains(names, name) {
			return name, path[min(len(name)+1, len(path)):]
		}
		name = name[:dot]
	}
}

// Get reads the value at a dotted path through objects. A missing one is null.
func Get(record connectors.Record, path string) connectors.Value {
	v, _ := GetSingle(record, path)
	return v
}

// GetSingle is [Get], and also returns false for a path through an array.
func GetSingle(record connectors.Record, path string) (connectors.Value, bool) {
	name, rest := Cut(record.Names, path)
	switch v := record.Get(name); {
	case rest == "":
		return v, true
	case v.Kind() == connectors.KindObject:
		return GetSingle(v.Object(), rest)
	default:
		return connectors.Null(), v.Kind() != connectors.KindArray
	}
}

// MapValues gives the result of change for each value, and stops at the first error.
func MapValues(values []connectors.Value, change func(connectors.Value) (connectors.Value, error)) ([]connectors.Value, error) {
	changed := make([]connectors.Value, len(values))
	for i, v := range values {
		var err error
		if changed[i], err = change(v); err != nil {
			return nil, err
		}
	}
	return changed, nil
}

// MapObjects applies change to v if it is an object, or to each object in it if
// it is an array, at any depth of arrays. Other values stay as they are.
func MapObjects(v connectors.Value, change func(connectors.Record) (connectors.Record, error)) (connectors.Value, error) {
	switch v.Kind() {
	case connectors.KindObject:
		changed, err := change(v.Object())
		return connectors.Object(changed), err
	case connectors.KindArray:
		elements, err := MapValues(v.Array(), func(element connectors.Value) (connectors.Value, error) { return MapObjects(element, change) })
		return connectors.Array(elements), err
	default:
		return v, nil
	}
}

// maxShapes bounds the search of a ShapeCache when documents vary in shape.
const maxShapes = 16

// ShapeCache keeps what an operator worked out for each list of field names, so
// that rows of one shape share that work and their result's names. The zero
// ShapeCache is ready for use by one goroutine.
type ShapeCache[T any] struct {
	names  [][]string
	values []T
}

// Get calls build only for names that it has not seen lately. Both may keep the
// list that build is given, which is a copy.
func (c *ShapeCache[T]) Get(names []string, build func(names []string) T) T {
	for i, known := range c.names {
		if slices.Equal(known, names) {
			return c.values[i]
		}
	}
	if len(c.names) == maxShapes {
		c.names, c.values = nil, nil
	}
	names = slices.Clip(slices.Clone(names))
	value := build(names)
	c.names, c.values = append(c.names, names), append(c.values, value)
	return value
}

// Layout is what is known about the rows at one point in a flow. It is
// immutable, like a record.
type Layout struct {
	// Source names where the rows came from, as in "Shop.orders", for messages.
	Source  string
	Columns []connectors.Column
	// Key names the top-level fields that will be the target's key. It is empty
	// when the flow has pk= or its table has no key.
	Key []string
	// Open means that Columns is only a guess: after a script, or from a source
	// with no schema.
	Open bool
	// Scripted has the names of fields that a script is seen to set. They are not
	// among Columns, since only the rows tell their types and their depth.
	Scripted map[string]bool
	// Gone says what a step has done with a field that the rows had, by its dotted path, for messages.
	Gone map[string]string
}

// Require finds the column at a dotted path, through objects and arrays. An
// unknown field is a problem, or a warning where the layout is a guess, or
// neither inside a value whose fields are unknown. The result is then a
// nullable KindAny column, and false.
func (l Layout) Require(path string, findings *connectors.Findings) (connectors.Column, bool) {
	columns, open, owner := l.Columns, l.Open, l.Source
	for rest := path; ; {
		var name string
		name, rest = Cut(connectors.ColumnNames(columns), rest)
		i := connectors.ColumnIndex(columns, name)
		if i < 0 {
			missing := fmt.Errorf("%s has no column %q%s", owner, name, spell.Hint(name, connectors.ColumnNames(columns)))
			if sought := strings.TrimSuffix(path, "."+rest); l.Gone[sought] != "" {
				missing = connectors.WithRemedy(fmt.Errorf("the rows have no column %q here, since %s", sought, l.Gone[sought]),
					"%s", listFields(connectors.ColumnNames(columns)))
			}
			if !open || !l.Scripted[name] {
				findings.RefuseIfCertain(!open, missing)
			}
			break
		}
		column := columns[i]
		if rest == "" {
			return column, true
		}
		nests := column.Kind == connectors.KindObject || column.Kind == connectors.KindArray || column.Kind == connectors.KindAny
		if column.Fields == nil && (nests || open) {
			break
		}
		columns, open, owner = column.Fields, open || column.Open, fmt.Sprintf("%q", strings.TrimSuffix(path, "."+rest))
	}
	return connectors.Column{Name: path, Kind: connectors.KindAny, Nullable: true}, false
}

func listFields(names []string) string {
	const most = 12
	if len(names) == 0 {
		return "use it before that step"
	} else if len(names) > most {
		names = append(names[:most], fmt.Sprintf("and %d more", len(names)-most))
	}
	return "use it before that step, or one of those that are left: " + strings.Join(names, ", ")
}

// Losing adds to [Layout.Gone] each field of before that l lacks.
func (l Layout) Losing(before Layout, fate func(path string) string) Layout {
	gone := map[string]string{}
	maps.Copy(gone, l.Gone)
	var compare func(prefix string, was, now []connectors.Column)
	compare = func(prefix string, was, now []connectors.Column) {
		for _, column := range was {
			if i := connectors.ColumnIndex(now, column.Name); i < 0 {
				gone[prefix+column.Name] = fate(prefix + column.Name)
			} else {
				compare(prefix+column.Name+".", column.Fields, now[i].Fields)
			}
		}
	}
	compare("", before.Columns, l.Columns)
	l.Gone = gone
	return l
}

// Trail lists the columns along a dotted path, outermost first, as far as they
// are known. It is certain if none of them comes from a guess or a sample.
func (l Layout) Trail(path string) (trail []connectors.Column, certain bool) {
	columns, open := l.Columns, l.Open
	for {
		name, rest := Cut(connectors.ColumnNames(columns), path)
		i := connectors.ColumnIndex(columns, name)
		if i < 0 {
			return trail, !open
		}
		trail = append(trail, columns[i])
		if rest == "" || columns[i].Fields == nil {
			return trail, !open
		}
		columns, open, path = columns[i].Fields, open || columns[i].Open, rest
	}
}

// Widen lifts the sizes and labels from the columns that a script writes, since
// a sample of its output says nothing of later rows. The script's times have
// timeDigits fractional digits.
func (l Layout) Widen(written map[string]bool, timeDigits int) Layout {
	l = l.WithScripted(slices.Collect(maps.Keys(written))...)
	l.Columns = slices.Clone(l.Columns)
	for i, old := range l.Columns {
		if !written[old.Name] {
			continue
		}
		wide := connectors.Column{Name: old.Name, Kind: old.Kind, Nullable: true}
		switch old.Kind {
		case connectors.KindInt:
			wide.Unsigned = old.Unsigned && old.Bits%64 == 0
		case connectors.KindDateTime, connectors.KindInstant:
			wide.Scale = max(old.Scale, timeDigits)
		case connectors.KindText, connectors.KindBytes, connectors.KindFloat, connectors.KindDecimal:
		default:
			continue
		}
		l.Columns[i] = wide
	}
	return l
}

// WithScripted adds to [Layout.Scripted].
func (l Layout) WithScripted(names ...string) Layout {
	all := map[string]bool{}
	maps.Copy(all, l.Scripted)
	for _, name := range names {
		all[name] = true
	}
	l.Scripted = all
	return l
}
