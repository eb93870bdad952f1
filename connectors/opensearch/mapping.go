package opensearch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
)

const (
	defaultFieldLimit = 1000
	// disabled stands for the type of a field that is stored and not indexed.
	disabled = "disabled"
)

// mapping has those parts of an index's that the flow goes by.
type mapping struct {
	Meta struct {
		Stamp stamp `json:"tap"`
	} `json:"_meta"`
	Source struct {
		Enabled            *bool
		Includes, Excludes []string
	} `json:"_source"`
	Routing struct{ Required bool } `json:"_routing"`
	property
}

type properties map[string]*property

// property is the mapping of one field. An object has no Type.
type property struct {
	Type            string     `json:"type,omitempty"`
	Enabled         *bool      `json:"enabled,omitempty"`
	Dynamic         string     `json:"dynamic,omitempty"`
	Coerce          *bool      `json:"coerce,omitempty"`
	IgnoreMalformed bool       `json:"ignore_malformed,omitempty"`
	Fields          object     `json:"fields,omitempty"`
	Properties      properties `json:"properties,omitempty"`
}

// newMapping says what becomes of fields that the flow's schema lacks.
func newMapping() object {
	return object{"date_detection": false, "dynamic_templates": []object{
		{"tap_fractions": object{"match_mapping_type": "double", "mapping": property{Type: "double"}}},
		{"tap_integers": object{"match_mapping_type": "long", "mapping": property{Type: "long", Coerce: new(bool)}}},
	}}
}

// reserved has the names that the server keeps for itself at the top of a document.
var reserved = []string{
	"_id", "_index", "_source", "_routing", "_version", "_seq_no", "_primary_term",
	"_ignored", "_field_names", "_nested_path", "_doc_count", "_data_stream_timestamp",
}

// storedName is that of a top-level field in a document, or empty for a key that is the document's own _id.
func storedName(name string, key []string) string {
	switch {
	case !strings.HasPrefix(name, "_") || !slices.Contains(reserved, name):
		return name
	case name == connectors.IDField && len(key) == 1 && key[0] == name:
		return ""
	}
	return "_source" + name
}

func propertiesOf(spec connectors.TargetSpec) properties {
	all, _ := mapTable(spec)
	return all
}

// mapTable leaves out, and lists, the fields whose names cannot be mapped.
func mapTable(spec connectors.TargetSpec) (properties, []string) {
	var m mapper
	var columns []connectors.Column
	for _, column := range spec.Table.Columns {
		if name := storedName(column.Name, spec.Table.Key); name != "" || column.Name == "" {
			column.Name = name
			columns = append(columns, column)
		}
	}
	all := m.mapColumns(columns, spec.Table.Open && !spec.Typed)
	return all, m.unmapped
}

type mapper struct{ unmapped []string }

func (m *mapper) mapColumns(columns []connectors.Column, sampled bool) properties {
	all := properties{}
	for _, column := range columns {
		m.add(all, column.Name, m.mapColumn(column, sampled))
	}
	return all
}

// add leaves out a nil property.
func (m *mapper) add(all properties, name string, p *property) {
	path := strings.Split(name, ".")
	isBlank := slices.ContainsFunc(path, func(part string) bool { return strings.TrimSpace(part) == "" })
	if isBlank || p != nil && !all.add(path, p) {
		m.unmapped = append(m.unmapped, name)
	}
}

// isUntyped is true of a field that no schema or sample has given a type.
func isUntyped(column connectors.Column, sampled bool) bool {
	return column.Kind == connectors.KindNull || column.Kind == connectors.KindAny && (column.Native == "null" || sampled && column.Native == "")
}

// mapColumn is nil for a field that is left to its first value. A value that its declared
// type allows and the server's does not, such as NaN, stays in the source and is not indexed.
func (m *mapper) mapColumn(column connectors.Column, sampled bool) *property {
	switch kind := column.Kind; {
	case isUntyped(column, sampled), kind == connectors.KindArray && len(column.Fields) == 0:
		return nil
	case kind == connectors.KindAny, kind == connectors.KindObject && column.Fields == nil && !sampled && !column.Open:
		return &property{Type: "object", Enabled: new(bool)}
	case kind == connectors.KindArray:
		return &property{Type: "nested", Properties: m.mapColumns(column.Fields, sampled || column.Open)}
	case kind == connectors.KindObject:
		return &property{Type: "object", Properties: m.mapColumns(column.Fields, sampled || column.Open)}
	case kind == connectors.KindBool:
		return &property{Type: "boolean"}
	case kind == connectors.KindUint, kind == connectors.KindInt && column.Unsigned && cmp.Or(column.Bits, 64) == 64:
		return &property{Type: "unsigned_long"}
	case kind == connectors.KindInt:
		return &property{Type: "long", Coerce: new(bool)}
	case kind.IsNumber():
		return &property{Type: "double", IgnoreMalformed: !sampled}
	case kind.IsDate():
		return &property{Type: "date", IgnoreMalformed: !sampled}
	case kind == connectors.KindBytes:
		return &property{Type: "binary"}
	case kind == connectors.KindText:
		return &property{Type: "text", Fields: object{"keyword": object{"type": "keyword", "ignore_above": 256}}}
	}
	return &property{Type: "keyword"}
}

// add takes a dotted name for a path, as the server does. It reports false if another field is in the way.
func (all properties) add(path []string, p *property) bool {
	there := all[path[0]]
	if len(path) == 1 {
		all[path[0]] = cmp.Or(there, p)
		return there == nil
	}
	if there == nil {
		there = &property{Type: "object", Properties: properties{}}
		all[path[0]] = there
	}
	return there.Properties != nil && there.Properties.add(path[1:], p)
}

func (p *property) kind() string {
	if p.Enabled != nil && !*p.Enabled {
		return disabled
	}
	return cmp.Or(p.Type, "object")
}

func (all properties) count() (fields int) {
	for _, p := range all {
		fields += 1 + len(p.Fields) + p.Properties.count()
	}
	return fields
}

// holdsFields reports whether an object may be given more fields.
func (p *property) holdsFields() bool {
	return (p.kind() == "object" || p.kind() == "nested") && (p.Dynamic == "" || p.Dynamic == "true")
}

// lacking gives those of the wanted fields that p does not have, and so never changes one that it has.
func (p *property) lacking(wanted properties) properties {
	lacks := properties{}
	if !p.holdsFields() {
		return lacks
	}
	for name, field := range wanted {
		there := p.Properties[name]
		if there == nil {
			lacks[name] = field
		} else if inner := there.lacking(field.Properties); len(inner) > 0 {
			lacks[name] = &property{Type: there.kind(), Properties: inner}
		}
	}
	return lacks
}

// types gives that of each field by its dotted path.
func (all properties) types() map[string]string {
	types := map[string]string{}
	for name, p := range all {
		types[name] = p.kind()
		for path, kind := range p.Properties.types() {
			types[name+"."+path] = kind
		}
	}
	return types
}

// check refuses an index in which rows would be lost, or could not be found again.
func (ix *index) check() error {
	source := ix.mapping.Source
	switch {
	case source.Enabled != nil && !*source.Enabled, len(source.Includes)+len(source.Excludes) > 0, ix.Settings["index.derived_source.enabled"] == "true":
		return connectors.WithRemedy(fmt.Errorf("%s does not keep the whole _source, so its documents cannot be read back", ix.name), "write to an index that does")
	case ix.Settings["index.verified_before_close"] == "true":
		return connectors.WithRemedy(fmt.Errorf("%s is closed", ix.name), openRemedy)
	case ix.mapping.Routing.Required:
		return connectors.WithRemedy(fmt.Errorf("%s requires routing, which a flow does not give", ix.name), "write to an index that does not")
	case strings.EqualFold(fmt.Sprint(ix.Settings["index.translog.durability"]), "async"):
		return connectors.WithRemedy(fmt.Errorf("%s may lose acknowledged writes in a crash", ix.name), `set its index.translog.durability to "request"`)
	}
	return nil
}
