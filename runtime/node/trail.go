package node

import "tap/connectors"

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
