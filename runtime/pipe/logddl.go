package pipe

import (
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/internal/singer"
	"tap/runtime/masking"
)

// checkChange refuses DDL that no Singer message can carry, or that would send
// a field which the catalog leaves out.
func (s *logStream) checkChange(change connectors.TableChange) error {
	switch {
	case change.Dropped:
		return startOver(errors.New("the table was dropped or renamed, and the rows that went with it cannot be sent as deletes"))
	case change.Truncated:
		return startOver(errors.New("the table was truncated, and the rows that it lost cannot be sent as deletes"))
	case !s.Table.KeyDeclared && !slices.Equal(change.Table.Key, s.Table.Key):
		return keyChanged(s.Table.Key, change.Table.Key)
	}
	for _, name := range s.Table.Key {
		if !change.Table.Open && connectors.ColumnIndex(change.Table.Columns, name) < 0 {
			return startOver(fmt.Errorf("the table has lost its key column %q", name))
		}
	}
	if change.Table.Open {
		return nil
	}
	for _, rename := range masking.ViewOf(s.Table).Renames(masking.ViewOf(change.Table), change.Renamed, !change.Refresh) {
		if err := s.checkRename(rename); err != nil {
			return err
		}
	}
	return nil
}

func (s *logStream) checkRename(rename masking.Rename) error {
	verb, otherwise := "was", ""
	if rename.Guessed {
		verb, otherwise = "may have been", ", or remove it from there if it was dropped"
	}
	for _, path := range s.deselected {
		if path[0] == rename.From && !hasPath(s.deselected, underName(path, rename.To)) {
			return connectors.WithRemedy(fmt.Errorf("the column %q, which the catalog leaves out, %s renamed to %q", rename.From, verb, rename.To),
				"give it its new name in the catalog%s", otherwise)
		}
	}
	return nil
}

func underName(path []string, column string) []string {
	return slices.Concat([]string{column}, path[1:])
}

// follow declares the new schema. Rows that may differ with no word in the log
// are read again.
func (s *logStream) follow(change connectors.TableChange) error {
	table := change.Table
	table.Key, table.KeyDeclared = s.Table.Key, s.Table.KeyDeclared
	for _, path := range s.Unselected {
		if renamed, ok := change.Renamed[path[0]]; ok {
			s.Unselected = append(slices.Clip(s.Unselected), underName(path, renamed))
		}
	}
	isNew := func(column connectors.Column) bool { return connectors.ColumnIndex(s.Table.Columns, column.Name) < 0 }
	if change.Refresh || slices.ContainsFunc(singer.OmitColumns(table.Columns, s.Unselected), isNew) {
		s.reload()
	}
	if change.Refresh {
		s.log.Warn(s.label() + ": rows may have changed unseen by the log, so the table is read again; any that were removed that way stay at the target")
	}
	s.Table, s.place.Schema, s.place.Unselected, s.place.Cursor = table, table, s.Unselected, nil
	return s.writeSchema(singer.DeletedAtColumn())
}
