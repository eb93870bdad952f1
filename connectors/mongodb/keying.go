package mongodb

import (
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
	// wrapped says which of the fields wrap a stand-in; see standin.go.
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
