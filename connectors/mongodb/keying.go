package mongodb

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"tap/connectors"
)

// sourceIDField takes a row's _id where that is not the whole key.
const sourceIDField = "_source_id"

// arrayWrapper is the one field of an _id that stands for an array, which no _id may be.
const arrayWrapper = "_array"

// keying is how a row's key finds its document.
type keying struct {
	// fields are the key's fields as the document has them. There are none in a
	// table that is only appended to.
	fields []string
	// idParts name the parts of a composite _id.
	idParts []string
	// byFields means that documents keep ids of their own, and are matched on fields.
	byFields bool
	// nullKeys is [connectors.TargetSpec.NullKeys].
	nullKeys bool
	// wrapped says which of the fields wrap a stand-in; see storedKey.
	wrapped []bool
	// parallelArrays means that several of the fields may be arrays, which no index can hold.
	parallelArrays bool
}

var idOnly = []string{idField}

func newKeying(table connectors.Table) keying {
	k := keying{wrapped: wrappedParts(table), parallelArrays: countArrayParts(table) > 1}
	if slices.Equal(table.Key, idOnly) {
		k.fields = idOnly
		return k
	}
	for _, name := range table.Key {
		k.fields = append(k.fields, k.storedName(name))
		if strings.HasPrefix(name, "$") {
			name = "_" + name // an _id may not hold such a name
		}
		k.idParts = append(k.idParts, name)
	}
	return k
}

// countArrayParts counts the key's columns that are arrays or JSON.
func countArrayParts(table connectors.Table) (count int) {
	for _, column := range table.Columns {
		isJSON := column.Kind == connectors.KindAny && strings.HasPrefix(column.Native, "json")
		if (column.Kind == connectors.KindArray || isJSON) && slices.Contains(table.Key, column.Name) {
			count++
		}
	}
	return count
}

// keyIsID reports whether rows bring their own _id as the key.
func (k keying) keyIsID() bool { return slices.Equal(k.fields, idOnly) }

func (k keying) storedName(name string) string {
	if name == idField && !k.keyIsID() {
		return sourceIDField
	}
	return name
}

// filterFields are the fields that a filter compares with the result of locate.
func (k keying) filterFields() []string {
	if k.byFields {
		return k.fields
	}
	return idOnly
}

func (k keying) locate(key connectors.Key) connectors.Key {
	key = k.storedKey(key)
	switch {
	case k.byFields && k.nullKeys && key.HasNull():
		return withExplicitNulls(key)
	case k.byFields:
		return key
	case len(key) != 1:
		return connectors.Key{connectors.Object(connectors.Record{Names: k.idParts, Values: key})}
	case isArrayOrWrapsOne(key[0]) && !k.keyIsID():
		return connectors.Key{operator(arrayWrapper, key[0])}
	default:
		return key
	}
}

// withExplicitNulls keeps a filter from taking a document that lacks a field for that of a null key.
func withExplicitNulls(key connectors.Key) connectors.Key {
	key = slices.Clone(key)
	for i, part := range key {
		if part.IsNull() {
			key[i] = connectors.JSONNull()
		}
	}
	return key
}

// lacksKey reports whether a document is somebody else's, though its key reads as one with a null.
func (k keying) lacksKey(document connectors.Record) bool {
	return k.byFields && k.nullKeys && slices.ContainsFunc(k.fields, func(name string) bool { return document.Index(name) < 0 })
}

// isArrayOrWrapsOne picks the keys to wrap. One that looks wrapped already is among them, so that no two get one _id.
func isArrayOrWrapsOne(v connectors.Value) bool {
	for v.Kind() == connectors.KindObject && len(v.Object().Names) == 1 && v.Object().Names[0] == arrayWrapper {
		v = v.Object().Values[0]
	}
	return v.Kind() == connectors.KindArray
}

// keyOfID undoes locate. An _id of another shape, left by an earlier key, gives
// a key of one part, which locate turns back into that _id.
func (k keying) keyOfID(id connectors.Value) connectors.Key {
	if id.Kind() == connectors.KindObject && (len(k.idParts) > 1 && slices.Equal(id.Object().Names, k.idParts) || isArrayOrWrapsOne(id) && !k.keyIsID()) {
		return id.Object().Values
	}
	return connectors.Key{id}
}

// isOwnID reports whether a document with these key fields has the _id that a write would give it.
func (k keying) isOwnID(id connectors.Value, fields connectors.Key) bool {
	return slices.EqualFunc(k.keyOfID(id), fields, func(part, field connectors.Value) bool {
		if part.Kind() == connectors.KindObject && field.Kind() != connectors.KindObject && len(part.Object().Values) == 1 {
			part = part.Object().Values[0] // a wrapped stand-in
		}
		if part.Kind() == connectors.KindText && field.Kind().IsDate() {
			exact, err := time.Parse(time.RFC3339, part.Text())
			return err == nil && exact.UnixMilli() == field.Time().UnixMilli()
		}
		stored, _ := storedPart(field, false)
		return connectors.Key{part}.ID() == connectors.Key{stored}.ID()
	})
}

// A date or a decimal that BSON would truncate has a stand-in in a key: its
// canonical text. In a field that is meant for such values the text is bare. In
// any other, real text could equal it, so it is wrapped in a document of one of
// these fields.
const (
	dateWrapper    = "_date"
	decimalWrapper = "_decimal"
)

// wrappedParts says which of a key's parts wrap their stand-ins. A column read
// from MongoDB needs none of its own, and may turn out to hold text.
func wrappedParts(table connectors.Table) []bool {
	wrapped := make([]bool, len(table.Key))
	for part, name := range table.Key {
		if i := connectors.ColumnIndex(table.Columns, name); i >= 0 {
			column := table.Columns[i]
			wrapped[part] = column.Driver == driverName || !column.Kind.IsDate() && column.Kind != connectors.KindDecimal
		}
	}
	return wrapped
}

// storedKey puts stand-ins in a key. Its result is its own stored form.
func (k keying) storedKey(key connectors.Key) connectors.Key {
	stored, copied := key, false
	for i, part := range key {
		if v, changed := storedPart(part, i < len(k.wrapped) && k.wrapped[i]); changed {
			if !copied {
				stored = slices.Clone(key)
				copied = true
			}
			stored[i] = v
		}
	}
	return stored
}

func storedPart(v connectors.Value, wrap bool) (stored connectors.Value, changed bool) {
	wrapper := dateWrapper
	switch v.Kind() {
	case connectors.KindDateTime, connectors.KindInstant:
		stored, changed = storedDate(v)
	case connectors.KindDecimal:
		wrapper = decimalWrapper
		stored, changed = storedDecimal(v)
	case connectors.KindNull:
		return connectors.Null(), v.IsJSONNull()
	case connectors.KindObject:
		return connectors.Object(connectors.Record{Names: v.Object().Names, Values: storedElements(v.Object().Values)}), true
	case connectors.KindArray:
		return connectors.Array(storedElements(v.Array())), true
	default:
		return v, false
	}
	if changed && wrap {
		stored = operator(wrapper, stored)
	}
	return stored, changed
}

// storedElements always wraps, since nothing declares the types inside a value.
func storedElements(values []connectors.Value) []connectors.Value {
	stored := make([]connectors.Value, len(values))
	for i, v := range values {
		stored[i], _ = storedPart(v, true)
	}
	return stored
}

func storedDecimal(v connectors.Value) (stored connectors.Value, changed bool) {
	digits := v.Text()
	if _, fits := toDecimal128(digits); fits {
		return v, false
	}
	if strings.Contains(digits, ".") && !strings.ContainsAny(digits, "eE") {
		digits = strings.TrimSuffix(strings.TrimRight(digits, "0"), ".")
	}
	return connectors.Text(digits), true
}

// storedDate spells an instant in UTC, so that sources in different zones
// agree. A clock reading that its zone skips shares its instant with a real
// one, and is told apart by ending in +00:00 instead of Z.
func storedDate(v connectors.Value) (stored connectors.Value, changed bool) {
	switch {
	case connectors.Key{v}.ID() != connectors.Key{connectors.Instant(v.Time())}.ID():
		return connectors.Text(v.Time().UTC().Format("2006-01-02T15:04:05.999999+00:00")), true
	case v.UnixMicro()%1000 != 0:
		return connectors.Text(v.Time().UTC().Format(time.RFC3339Nano)), true
	default:
		return v, false
	}
}

// checkKey refuses real text that could equal a bare stand-in, and an array as a row's own _id.
func (k keying) checkKey(key connectors.Key) error {
	for i, part := range key {
		if part.Kind() == connectors.KindArray && k.keyIsID() {
			return errArrayID()
		}
		if part.Kind() == connectors.KindText && i < len(k.wrapped) && !k.wrapped[i] && isStandIn(part.Text()) {
			return connectors.WithRemedy(
				fmt.Errorf("the key field %q is for dates or decimals, and the text %q would get the same _id as the value that it spells", k.fields[i], part.Text()),
				"give the field one type with type_adjust, and reset the flow")
		}
	}
	return nil
}

func isStandIn(text string) bool {
	if moment, err := time.Parse(time.RFC3339, text); err == nil {
		return moment.Nanosecond()%int(time.Millisecond) != 0 || strings.HasSuffix(text, "+00:00")
	}
	_, fits := toDecimal128(text)
	return !fits && len(text) > maxDecimalDigits && strings.Trim(text, "-.0123456789") == ""
}
