package connectors

import "slices"

// Omits reports whether a read leaves a column out. It never leaves out the key.
func (t Table) Omits(column string) bool {
	return slices.Contains(t.Omit, column) && !slices.Contains(t.Key, column)
}

// Keeping returns the table with a column taken out of Omit.
func (t Table) Keeping(column string) Table {
	t.Omit = slices.DeleteFunc(slices.Clone(t.Omit), func(name string) bool { return name == column })
	return t
}
