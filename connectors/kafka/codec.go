package kafka

import (
	"bytes"
	"math"
	"math/big"
	"slices"
	"strconv"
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
	if len(key) > len(c.parts) {
		return []byte(key[len(key)-1].Text()) // see parseKey
	}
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
	if number, finite := plainNumber(v); finite {
		if c.debezium && column.Kind == connectors.KindDecimal {
			return connectors.Text(number.String())
		}
		return number
	}
	switch {
	case kind == connectors.KindText, kind == connectors.KindBool, v.IsSQLNull():
		return v
	case kind == connectors.KindObject || kind == connectors.KindArray:
		return mapNested(v, func(_ string, inner connectors.Value) connectors.Value {
			return c.keyValue(inner, connectors.Column{Kind: connectors.KindAny})
		})
	case kind != column.Kind && !(kind.IsDate() && column.Kind.IsDate()):
		return connectors.Object(connectors.Record{Names: []string{"$" + kind.String()}, Values: []connectors.Value{v}})
	case c.debezium:
		return debeziumValue(v, column)
	default:
		return v
	}
}

// plainNumber has no exponent and no trailing zeros.
func plainNumber(v connectors.Value) (number connectors.Value, finite bool) {
	text := v.Text()
	switch v.Kind() {
	case connectors.KindInt, connectors.KindUint:
		return v, true
	case connectors.KindFloat:
		digits := -1
		if v.Float() == math.Trunc(v.Float()) {
			digits = 0 // the shortest form would round a large integer
		}
		text = strconv.FormatFloat(v.Float(), 'f', digits, 64)
	case connectors.KindDecimal:
	default:
		return v, false
	}
	exact, finite := new(big.Rat).SetString(text)
	if !finite {
		return v, false
	}
	digits, _ := exact.FloatPrec()
	return connectors.Decimal(exact.FloatString(digits)), true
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

func (c codec) storedKey(key connectors.Key) connectors.Key {
	changes := func(v connectors.Value) bool {
		return v.Kind() != connectors.KindText && (v.Kind() != connectors.KindInt || c.debezium)
	}
	if !slices.ContainsFunc(key, changes) {
		return key
	}
	return c.parseKey(c.key(key, false))
}

// parseKey gives a key's stored form. For one that this table would not write, such as one
// of its former key, that is a null for each field and then its bytes, so that it can still be deleted.
func (c codec) parseKey(text []byte) connectors.Key {
	if v, err := connectors.ParseExactJSON(string(text)); err == nil && v.Kind() == connectors.KindObject {
		if key := v.Object().Key(c.table.Key); len(key) > 0 && bytes.Equal(c.key(key, true), text) {
			return key
		}
	}
	return append(make(connectors.Key, len(c.table.Key)), connectors.Bytes(text))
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
