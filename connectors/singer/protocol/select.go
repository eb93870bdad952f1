package protocol

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
	"tap/internal/spell"
)

// Selection is a stream to replicate.
type Selection struct {
	// ID is its tap_stream_id, and Stream the name for its messages.
	ID, Stream string
	// Table is the source's description, with every column. Where KeyProperties
	// is set, it is the Key, and KeyDeclared.
	Table connectors.Table
	// Method is empty where the catalog leaves it open. ReplicationKey is set
	// for Incremental, and only then.
	Method, ReplicationKey string
	// KeyProperties is nil unless the catalog gives a key other than the table's own.
	KeyProperties []string
	// Unselected has the paths of the fields to leave out. A path goes through
	// arrays as if they were their elements. None lies within another or within a key.
	Unselected [][]string
	// Unlisted has the table's columns that the catalog does not know. They are replicated.
	Unlisted []string
}

// CheckUnselected refuses a catalog that leaves out a column which is gone, while
// the table has one that it does not know, as that may be the same under a new name.
func (s Selection) CheckUnselected() error {
	for _, path := range s.Unselected {
		if len(s.Unlisted) > 0 && connectors.ColumnIndex(s.Table.Columns, path[0]) < 0 {
			cause := fmt.Errorf("the column %q, which the catalog leaves out, is gone, and may have been renamed to one of %q", path[0], s.Unlisted)
			return connectors.WithRemedy(cause, "give it its new name in the catalog, or remove it from there if it was dropped")
		}
	}
	return nil
}

// SelectAll selects every table and field, as when there is no catalog.
func SelectAll(ctx context.Context, source connectors.Conn) ([]Selection, error) {
	tables, err := source.Tables(ctx)
	if err != nil {
		return nil, err
	}
	selections := make([]Selection, len(tables))
	for i, name := range tables {
		table, err := source.Describe(ctx, name)
		if err != nil {
			return nil, err
		}
		selections[i] = Selection{ID: name, Stream: name, Table: table, ReplicationKey: table.ReplicationKey}
		if table.ReplicationKey != "" {
			selections[i].Method = Incremental
		}
	}
	return selections, nil
}

// Select gives the selected streams in the catalog's order, checked against the
// source's tables. The error has all the problems, one to a line.
func (c *Catalog) Select(ctx context.Context, source connectors.Conn) (selections []Selection, warnings []string, err error) {
	tables, err := source.Tables(ctx)
	if err != nil {
		return nil, nil, err
	}
	var all connectors.Findings
	_, choosesItself := source.(connectors.Streamer)
	for _, s := range c.streams {
		if !s.root.replicated(false) {
			continue
		}
		var findings connectors.Findings
		if name, ok := s.resolve(tables); !ok {
			findings.Refuse(fmt.Errorf("the source has no such table%s", spell.Hint(s.Name, tables)))
		} else if i := slices.IndexFunc(selections, func(other Selection) bool { return other.Table.Name == name }); i >= 0 {
			findings.Refuse(fmt.Errorf("it is the table %q, and so is the stream %q", name, selections[i].ID))
		} else if table, err := source.Describe(ctx, name); err != nil {
			return nil, nil, err
		} else {
			selections = append(selections, s.selection(table, choosesItself, &findings))
		}
		all.Add(fmt.Sprintf("%s: stream %q", c.name, s.ID), findings)
	}
	if err := all.Err(); err != nil {
		return nil, all.Warnings, err
	}
	if len(selections) == 0 {
		all.Warn(`%s selects no stream: set "selected": true in the metadata whose breadcrumb is []`, c.name)
	}
	return selections, all.Warnings, nil
}

// resolve finds the stream's table. Where the catalog names the database, only
// that is taken off the id, so that a lost table "old-orders" is not "orders".
func (s *stream) resolve(tables []string) (string, bool) {
	database := cmp.Or(s.root.Database, s.Database)
	bare := strings.TrimPrefix(strings.TrimPrefix(s.ID, database+"-"), s.root.Schema+"-")
	for _, name := range []string{s.ID, s.TableName, bare, s.Name} {
		if slices.Contains(tables, name) {
			return name, true
		}
	}
	if database+s.root.Schema != "" {
		return "", false
	}
	return ResolveStream(s.ID, tables)
}

func (s *stream) selection(table connectors.Table, choosesItself bool, findings *connectors.Findings) Selection {
	selection := Selection{ID: s.ID, Stream: s.Name, Table: table}
	isView := table.View || s.IsView || s.root.IsView
	if key := s.key(isView); key != nil && !slices.Equal(key, table.Key) {
		selection.KeyProperties, selection.Table.Key, selection.Table.KeyDeclared = key, key, true
	} else if key == nil && isView {
		findings.Refuse(connectors.WithRemedy(errors.New("it is a view, and has no key"), `list the fields that identify a row under "view-key-properties"`))
	}
	for _, name := range selection.KeyProperties {
		findings.Refuse(checkField(table, "key", name))
	}
	selection.Method, selection.ReplicationKey = s.method(table, choosesItself, findings)
	kept := slices.Clone(selection.Table.Key)
	if selection.ReplicationKey != "" {
		kept = append(kept, selection.ReplicationKey)
	}
	selection.Unselected = s.unselected(kept)
	for _, column := range table.Columns {
		if !table.Open && !s.lists(column.Name) && !slices.Contains(kept, column.Name) {
			selection.Unlisted = append(selection.Unlisted, column.Name)
		}
	}
	for _, path := range selection.Unselected {
		if err := checkField(table, "unselected field", path[0]); err != nil {
			findings.Warn("%v", err)
		}
	}
	s.checkExclusions(table, selection.Unselected, findings)
	return selection
}

func checkField(table connectors.Table, role, name string) error {
	if table.Open || connectors.ColumnIndex(table.Columns, name) >= 0 {
		return nil
	}
	return fmt.Errorf("the %s %q is not a column%s", role, name, spell.Hint(name, connectors.ColumnNames(table.Columns)))
}

// method gives the replication method and key. A source that chooses for itself
// needs no key for a method that it forces.
func (s *stream) method(table connectors.Table, choosesItself bool, findings *connectors.Findings) (method, key string) {
	given, forced := cmp.Or(s.root.Method, s.Method), strings.ToUpper(string(s.root.ForcedMethod))
	method, key = strings.ToUpper(given), cmp.Or(s.replicationKey(), table.ReplicationKey)
	if given != "" && given == key {
		findings.Warn("its replication-method is its replication key %q, which is read as %s", key, Incremental)
		method = Incremental
	}
	findings.Refuse(s.checkForcedMethod(method))
	if given == "" && forced == Incremental && key == "" && len(s.root.ValidKeys) == 1 {
		key = s.root.ValidKeys[0]
	}
	method = cmp.Or(method, forced)
	switch {
	case method == FullTable, method == LogBased:
		return method, ""
	case method != "" && method != Incremental:
		findings.Refuse(fmt.Errorf("its replication-method is %q, and must be %s, %s or %s", cmp.Or(given, forced), FullTable, Incremental, LogBased))
	case key != "":
		findings.Refuse(s.checkReplicationKey(table, key))
		return Incremental, key
	case method == Incremental && (given != "" || !choosesItself):
		findings.Refuse(connectors.WithRemedy(fmt.Errorf("it is %s, and has no replication-key", Incremental),
			`set "replication-key" to a field that grows whenever a row changes`))
	}
	return "", ""
}

func (s *stream) checkForcedMethod(method string) error {
	if forced := strings.ToUpper(string(s.root.ForcedMethod)); method != "" && forced != "" && method != forced {
		return fmt.Errorf("its replication-method %s contradicts its forced-replication-method %s", method, forced)
	}
	return nil
}

func (s *stream) checkReplicationKey(table connectors.Table, key string) error {
	if valid := s.root.ValidKeys; valid != nil && !slices.Contains(valid, key) {
		return fmt.Errorf("its replication-key %q is not among its valid-replication-keys %q", key, []string(valid))
	}
	return checkField(table, "replication-key", key)
}
