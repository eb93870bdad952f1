// Package sqlsource is what the sources that read a SQL server share. It runs no SQL.
package sqlsource

import (
	"fmt"

	"tap/connectors"
)

// KeyIndexes finds the key's columns.
func KeyIndexes(table connectors.Table) ([]int, error) {
	indexes := make([]int, len(table.Key))
	for i, name := range table.Key {
		indexes[i] = connectors.ColumnIndex(table.Columns, name)
		if indexes[i] < 0 {
			return nil, connectors.WithRemedy(fmt.Errorf("%s has no column %q, which is part of its key", table.Name, name), "name other columns with pk=")
		}
	}
	if len(indexes) == 0 {
		return nil, connectors.WithRemedy(fmt.Errorf("%s has no primary key, nor a unique index of NOT NULL columns", table.Name),
			"add one, name the key with pk=, or use full_sync()")
	}
	return indexes, nil
}

// WithKeyOf gives a described table the key that the user declared for known, if any.
func WithKeyOf(known, described connectors.Table) connectors.Table {
	if known.KeyDeclared {
		described.Key, described.KeyDeclared = known.Key, true
	}
	return described
}
