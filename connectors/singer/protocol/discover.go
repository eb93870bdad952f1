package protocol

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
)

// Discover gives a source's catalog as indented JSON that ends with a newline.
// Every field is selected by default, and no stream is.
func Discover(ctx context.Context, source connectors.Source) ([]byte, error) {
	identity, err := source.Identity(ctx)
	if err != nil {
		return nil, err
	}
	selections, err := SelectAll(ctx, source)
	if err != nil {
		return nil, err
	}
	database, schema := identity.Database, identity.Database
	if in, named := source.(connectors.InSchema); named {
		database, schema = strings.TrimSuffix(database, "."+in.Schema()), in.Schema()
	}
	entries := make([]connectors.Value, len(selections))
	for i, selection := range selections {
		table := selection.Table
		root := streamMetadata(table, database, schema)
		// A view, an API or a tap would have to be read to its end.
		if !table.View && !table.Sequential {
			rows, err := source.Count(ctx, table.Name, false)
			if err != nil {
				return nil, fmt.Errorf("count %s: %w", table.Name, err)
			}
			root.add("row-count", connectors.Int(rows))
		}
		entries[i] = catalogEntry(table, root)
	}
	var out bytes.Buffer
	err = json.Indent(&out, connectors.AppendJSON(nil, new(object).add("streams", connectors.Array(entries)).value()), "", "  ")
	return append(out.Bytes(), '\n'), err
}

func streamMetadata(table connectors.Table, database, schema string) *object {
	root := new(object).text("inclusion", available).add("selected-by-default", connectors.Bool(false)).
		text("database-name", database).text("schema-name", schema).add("is-view", connectors.Bool(table.View)).
		add("table-key-properties", textArray(table.Key)).add("valid-replication-keys", textArray(replicationKeys(table)))
	if table.ReplicationKey != "" {
		root.text("replication-key", table.ReplicationKey)
	}
	return root
}

// replicationKeys includes text of no stated length, which is how a source with few types keeps a date.
func replicationKeys(table connectors.Table) (keys []string) {
	for _, c := range table.Columns {
		if c.Kind.IsNumber() || c.Kind.IsDate() || c.Kind == connectors.KindObjectID || c.Kind == connectors.KindText && c.Length == 0 {
			keys = append(keys, c.Name)
		}
	}
	if table.ReplicationKey != "" && !slices.Contains(keys, table.ReplicationKey) {
		keys = append(keys, table.ReplicationKey)
	}
	return keys
}

func catalogEntry(table connectors.Table, root *object) connectors.Value {
	entries := []connectors.Value{metadataEntry(nil, root.value())}
	for _, column := range table.Columns {
		inclusion := available
		if slices.Contains(table.Key, column.Name) || column.Name == table.ReplicationKey {
			inclusion = automatic
		}
		described := new(object).text("inclusion", inclusion).add("selected-by-default", connectors.Bool(true)).
			text("sql-datatype", cmp.Or(column.Native, column.Kind.String()))
		entries = append(entries, metadataEntry([]string{"properties", column.Name}, described.value()))
	}
	return new(object).text("tap_stream_id", table.Name).text("stream", table.Name).text("table_name", table.Name).
		add("key_properties", textArray(table.Key)).add("schema", shapeOfTable(table).tableSchema()).
		add("metadata", connectors.Array(entries)).value()
}

func metadataEntry(breadcrumb []string, metadata connectors.Value) connectors.Value {
	return new(object).add("breadcrumb", textArray(breadcrumb)).add("metadata", metadata).value()
}
