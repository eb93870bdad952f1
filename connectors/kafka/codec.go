package kafka

import (
	"bytes"
	"slices"
	"time"

	"tap/connectors"
)

// codec turns writes into keys and values, and back.
type codec struct {
	table    connectors.Table
	debezium bool
	journal  bool
	prefix   string
	// parts has the key's fields in order of name.
	parts []keyPart
}

type keyPart struct {
	// index is its place in the table's key, and label what comes before its value.
	index int
	label []byte
	// column is of KindAny unless a schema says what the part is.
	column connectors.Column
}

func newCodec(spec connectors.TargetSpec, debezium bool, prefix string) codec {
	c := codec{table: spec.Table, debezium: debezium, journal: spec.Journal, prefix: prefix}
	for _, name := range slices.Sorted(slices.Values(spec.Table.Key)) {
		part := keyPart{index: slices.Index(spec.Table.Key, name), column: columnOf(spec.Table.Columns, name)}
		if spec.Table.Open && !spec.Typed && name != connectors.ValidFromField {
			part.column = connectors.Column{Name: name, Kind: connectors.KindAny}
		}
		part.label = append(connectors.AppendJSON(nil, connectors.Text(name)), ':')
		c.parts = append(c.parts, part)
	}
	return c
}

func columnOf(columns []connectors.Column, name string) connectors.Column {
	if i := connectors.ColumnIndex(columns, name); i >= 0 {
		return columns[i]
	}
	return connectors.Column{Name: name, Kind: connectors.KindAny}
}

// key gives equal keys the same bytes, and different ones different bytes.
func (c codec) key(key connectors.Key, stored bool) []byte {
	text := append(make([]byte, 0, 32), '{')
	for i, part := range c.parts {
		if i > 0 {
			text = append(text, ',')
		}
		if stored && key[part.index].Kind().IsNumber() {
			part.column.Kind = connectors.KindAny // it has been converted, perhaps for a column of another type
		}
		text = connectors.AppendJSON(append(text, part.label...), c.keyValue(key[part.index], part.column))
	}
	return append(text, '}')
}

// keyValue spells a number in one way. What JSON would take for text or null
// is marked with its kind, as in {"$objectid":"…"}, unless that is its column's.
func (c codec) keyValue(v connectors.Value, column connectors.Column) connectors.Value {
	kind := v.Kind()
	quotesNumbers := c.debezium && column.Kind == connectors.KindDecimal
	if kind == connectors.KindInt && !quotesNumbers {
		return v
	}
	if number, finite := connectors.PlainNumber(v); finite {
		if quotesNumbers {
			return connectors.Text(number)
		}
		return connectors.Decimal(number)
	}
	switch {
	case kind == connectors.KindText, kind == connectors.KindBool, v.IsSQLNull():
		return v
	case kind == connectors.KindObject || kind == connectors.KindArray:
		return mapNested(v, func(_ string, inner connectors.Value) connectors.Value {
			return c.keyValue(inner, connectors.Column{Kind: connectors.KindAny})
		})
	case kind != column.Kind && (!kind.IsDate() || !column.Kind.IsDate()):
		return connectors.Object(connectors.Record{Names: []string{"$" + kind.String()}, Values: []connectors.Value{v}})
	case c.debezium:
		return debeziumValue(v, column)
	default:
		return v
	}
}

// mapNested converts each field of an object, or each element of an array, whose name is empty.
func mapNested(v connectors.Value, convert func(name string, inner connectors.Value) connectors.Value) connectors.Value {
	values := make([]connectors.Value, len(v.Array()))
	if v.Kind() == connectors.KindArray {
		for i, element := range v.Array() {
			values[i] = convert("", element)
		}
		return connectors.Array(values)
	}
	object := v.Object()
	for i, name := range object.Names {
		values[i] = convert(name, object.Values[i])
	}
	return connectors.Object(connectors.Record{Names: object.Names, Values: values})
}

// converts reports whether a part of a key may read back as another value.
func (c codec) converts(v connectors.Value) bool {
	return v.Kind() != connectors.KindText && (v.Kind() != connectors.KindInt || c.debezium)
}

// parseKey is nil for text that is not just as the table writes a key.
func (c codec) parseKey(text []byte) connectors.Key {
	v, err := connectors.ParseExactJSON(string(text))
	if err != nil || v.Kind() != connectors.KindObject {
		return nil
	}
	key := v.Object().Key(c.table.Key)
	if len(key) == 0 || !bytes.Equal(c.key(key, true), text) {
		return nil
	}
	return key
}

func (c codec) appendRow(dst []byte, row connectors.Record) []byte {
	if c.debezium {
		return connectors.AppendJSON(dst, debeziumValue(connectors.Object(row), connectors.Column{Fields: c.table.Columns}))
	}
	if c.journal { // whose keys are read back from its rows
		for _, part := range c.parts {
			if marked := c.keyValue(row.Get(part.column.Name), part.column); marked.Kind() == connectors.KindObject {
				row = row.With(part.column.Name, marked)
			}
		}
	}
	return connectors.AppendJSON(dst, connectors.Object(row))
}

// appendValue appends nothing for a delete that is only a tombstone.
func (c codec) appendValue(dst, key []byte, write connectors.Write, now time.Time) []byte {
	switch {
	case c.debezium:
		return c.appendEnvelope(dst, key, write, now)
	case write.Delete:
		return dst
	default:
		return c.appendRow(dst, write.Row)
	}
}

// parseRow gives no fields for a message that holds no row.
func (c codec) parseRow(value []byte) connectors.Record {
	v, err := connectors.ParseExactJSON(string(value))
	if err == nil && c.debezium && v.Kind() == connectors.KindObject {
		v = v.Object().Get("after")
	}
	if err != nil || v.Kind() != connectors.KindObject {
		return connectors.Record{}
	}
	return v.Object()
}
