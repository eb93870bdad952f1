package protocol

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
)

// Tables describes a tap's own catalog. A table has its stream's name, or its
// id where two streams have one name.
func (c *Catalog) Tables() []connectors.Table {
	tables := make([]connectors.Table, len(c.streams))
	for i, s := range c.streams {
		tables[i] = s.shape.table(c.tableName(s), s.key(s.IsView || s.root.IsView))
		_, tables[i].ReplicationKey = s.ownMethod()
	}
	return tables
}

func (c *Catalog) tableName(s *stream) string {
	if slices.ContainsFunc(c.streams, func(other *stream) bool { return other != s && other.Name == s.Name }) {
		return s.ID
	}
	return s.Name
}

func (c *Catalog) find(table string) *stream {
	for _, s := range c.streams {
		if c.tableName(s) == table {
			return s
		}
	}
	return nil
}

// Lists reports whether a stream has this name or id.
func (c *Catalog) Lists(name string) bool {
	return slices.ContainsFunc(c.streams, func(s *stream) bool { return s.Name == name || s.ID == name })
}

// AsksForFullTable reports whether [Catalog.Request] asks for FULL_TABLE, and if
// so whether the tap or the request states that method, or it is only the default.
func (c *Catalog) AsksForFullTable(request connectors.StreamRequest) (asks, stated bool) {
	s := c.find(request.Table.Name)
	if s == nil {
		return false, false
	}
	method, _ := s.requestedMethod(request, new(connectors.Findings))
	asks = method == FullTable
	return asks, asks && cmp.Or(request.Method, string(s.root.ForcedMethod), s.root.Method, s.Method) != ""
}

// ownMethod is how the tap would replicate the stream. Some taps need a method stated.
func (s *stream) ownMethod() (method, key string) {
	method, key = strings.ToUpper(cmp.Or(string(s.root.ForcedMethod), s.root.Method, s.Method)), s.replicationKey()
	switch {
	case method == Incremental && key == "" && len(s.root.ValidKeys) == 1:
		return method, s.root.ValidKeys[0]
	case method == Incremental, method == "" && key != "":
		return Incremental, key
	default:
		return cmp.Or(method, FullTable), ""
	}
}

// Request turns a tap's own catalog into one that asks it for one of [Catalog.Tables]
// alone. It also gives the names that the stream's messages may have.
func (c *Catalog) Request(request connectors.StreamRequest) (catalog []byte, streamNames []string, err error) {
	entries := make([]connectors.Value, len(c.streams))
	for i, s := range c.streams {
		// The others stay listed, since a tap may read a stream that is not.
		if c.tableName(s) != request.Table.Name {
			entries[i] = s.withMetadata(new(object).add("selected", connectors.Bool(false)), nil, func([]string) bool { return false })
		} else if entries[i], err = s.request(request); err != nil {
			return nil, nil, err
		} else {
			streamNames = []string{s.Name, s.ID}
		}
	}
	if streamNames == nil {
		return nil, nil, fmt.Errorf("stream %q: %w", request.Table.Name, connectors.ErrNoTable)
	}
	return connectors.AppendJSON(nil, new(object).add("streams", connectors.Array(entries)).value()), streamNames, nil
}

func (s *stream) request(request connectors.StreamRequest) (connectors.Value, error) {
	var findings, named connectors.Findings
	method, key := s.requestedMethod(request, &findings)
	unselected := slices.DeleteFunc(slices.Clone(request.Unselected), func(path []string) bool {
		return len(path) == 0 || path[0] == key || slices.Contains(request.Table.Key, path[0])
	})
	var breadcrumbs [][]string
	for _, path := range unselected {
		breadcrumbs = append(breadcrumbs, s.shape.breadcrumb(path))
	}
	for _, f := range s.fields {
		if f.Inclusion == unsupported {
			unselected = append(unselected, f.path)
		}
	}
	s.checkExclusions(request.Table, unselected, &findings)
	named.Add(fmt.Sprintf("stream %q", s.ID), findings)

	root, keyValue := new(object).add("selected", connectors.Bool(true)).text("replication-method", method), connectors.Null()
	if key != "" {
		keyValue = connectors.Text(key)
	}
	root.add("replication-key", keyValue)
	if request.Table.KeyDeclared {
		root.add("view-key-properties", textArray(request.Table.Key))
	}
	entry := s.withMetadata(root, breadcrumbs, func(path []string) bool { return !isWithin(path, unselected) }).Object()
	return connectors.Object(entry.With("replication_method", connectors.Text(method)).With("replication_key", keyValue)), named.Err()
}

func (s *stream) requestedMethod(request connectors.StreamRequest, findings *connectors.Findings) (method, key string) {
	method, key = s.ownMethod()
	if request.ReplicationKey != "" && request.ReplicationKey != key {
		findings.Refuse(s.checkReplicationKey(request.Table, request.ReplicationKey))
		method, key = Incremental, request.ReplicationKey
	}
	method = cmp.Or(request.Method, method)
	if method != Incremental {
		key = ""
	}
	findings.Refuse(s.checkForcedMethod(method))
	return method, key
}

// breadcrumb spells a path, with "items" where the schema has an array.
func (s *shape) breadcrumb(path []string) (breadcrumb []string) {
	for _, name := range path {
		for ; s != nil && s.fields[name] == nil && s.items != nil; s = s.items {
			breadcrumb = append(breadcrumb, "items")
		}
		breadcrumb = append(breadcrumb, "properties", name)
		if s != nil {
			s = s.fields[name]
		}
	}
	return breadcrumb
}

// withMetadata gives the stream's entry with root's fields among its own
// metadata, and "selected" on every field, also those at the breadcrumbs.
func (s *stream) withMetadata(root *object, breadcrumbs [][]string, selected func(path []string) bool) connectors.Value {
	breadcrumbs = append([][]string{nil}, breadcrumbs...)
	for _, name := range s.shape.names {
		breadcrumbs = append(breadcrumbs, []string{"properties", name})
	}
	given := map[string]connectors.Record{}
	for _, entry := range elements(member(s.entry, "metadata")) {
		var breadcrumb []string
		for _, part := range elements(member(entry, "breadcrumb")) {
			breadcrumb = append(breadcrumb, part.Text())
		}
		if metadata := member(entry, "metadata"); metadata.Kind() == connectors.KindObject {
			breadcrumbs, given[textArray(breadcrumb).String()] = append(breadcrumbs, breadcrumb), metadata.Object()
		}
	}
	var entries []connectors.Value
	written := map[string]bool{}
	for _, breadcrumb := range breadcrumbs {
		id := textArray(breadcrumb).String()
		if written[id] {
			continue
		}
		written[id] = true
		changes, metadata := root, given[id]
		if path, _ := pathOf(breadcrumb); path != nil {
			changes = new(object).add("selected", connectors.Bool(selected(path)))
		}
		for i, name := range changes.Names {
			metadata = metadata.With(name, changes.Values[i])
		}
		entries = append(entries, metadataEntry(breadcrumb, connectors.Object(metadata)))
	}
	entry := s.entry.Object().With("metadata", connectors.Array(entries))
	if schema := entry.Get("schema"); schema.Kind() == connectors.KindObject {
		entry = entry.With("schema", withOldSelection(schema.Object(), connectors.Record(*root).Get("selected"), selected))
	}
	return connectors.Object(entry)
}

// withOldSelection marks the schema too, where the taps from before metadata look.
// Those give each field an "inclusion" there.
func withOldSelection(schema connectors.Record, stream connectors.Value, selected func(path []string) bool) connectors.Value {
	if properties := schema.Get("properties"); properties.Kind() == connectors.KindObject {
		var marked object
		for i, name := range properties.Object().Names {
			field := properties.Object().Values[i]
			if !member(field, "inclusion").IsNull() {
				field = connectors.Object(field.Object().With("selected", connectors.Bool(selected([]string{name}))))
			}
			marked.add(name, field)
		}
		schema = schema.With("properties", marked.value())
	}
	return connectors.Object(schema.With("selected", stream))
}
