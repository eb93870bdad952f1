package node

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"tap/connectors"
	"tap/internal/spell"
)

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
