package node

import (
	"maps"
	"slices"

	"tap/connectors"
)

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
