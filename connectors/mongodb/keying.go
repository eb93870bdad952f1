package mongodb

import (
	"slices"
	"strings"
	"time"

	"tap/connectors"
)

// sourceIDField takes a row's _id where that is not the whole key.
const sourceIDField = "_source_id"

// keying is how a row's key finds its document.
type keying struct {
	// fields are the key's fields as the document has them. There are none in a
	// table that is only appended to.
	fields []string
	// idParts name the parts of a composite _id.
	idParts []string
	// byFields means that documents keep ids of their own, and are matched on fields.
	byFields bool
}

var idOnly = []string{idField}

func newKeying(key []string) keying {
	if slices.Equal(key, idOnly) {
		return keying{fields: idOnly}
	}
	var k keying
	for _, name := range key {
		k.fields = append(k.fields, k.storedName(name))
		if strings.HasPrefix(name, "$") {
			name = "_" + name // an _id may not hold such a name
		}
		k.idParts = append(k.idParts, name)
	}
	return k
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
	key = storedKey(key)
	if k.byFields || len(key) == 1 {
		return key
	}
	return connectors.Key{connectors.Object(connectors.Record{Names: k.idParts, Values: key})}
}

// keyOfID undoes locate. An _id of another shape, left by an earlier key, gives
// a key of one part, which locate turns back into that _id.
func (k keying) keyOfID(id connectors.Value) connectors.Key {
	if len(k.idParts) > 1 && id.Kind() == connectors.KindObject && slices.Equal(id.Object().Names, k.idParts) {
		return id.Object().Values
	}
	return connectors.Key{id}
}

// isOwnID reports whether a document with these key fields has the _id that a write would give it.
func (k keying) isOwnID(id connectors.Value, fields connectors.Key) bool {
	return slices.EqualFunc(k.keyOfID(id), fields, func(part, field connectors.Value) bool {
		if part.Kind() == connectors.KindText && field.Kind().IsDate() {
			exact, err := time.Parse(time.RFC3339, part.Text())
			return err == nil && exact.UnixMilli() == field.Time().UnixMilli()
		}
		return connectors.Key{part}.ID() == storedKey(connectors.Key{field}).ID()
	})
}

// storedKey replaces each part that BSON would truncate with canonical text.
// Its result is its own stored form.
func storedKey(key connectors.Key) connectors.Key {
	stored, copied := key, false
	for i, part := range key {
		if v, changed := storedPart(part); changed {
			if !copied {
				stored, copied = slices.Clone(key), true
			}
			stored[i] = v
		}
	}
	return stored
}

func storedPart(v connectors.Value) (stored connectors.Value, changed bool) {
	switch v.Kind() {
	case connectors.KindDateTime, connectors.KindInstant:
		return storedDate(v)
	case connectors.KindDecimal:
		digits := v.Text()
		if _, fits := toDecimal128(digits); fits {
			return v, false
		}
		if strings.Contains(digits, ".") && !strings.ContainsAny(digits, "eE") {
			digits = strings.TrimSuffix(strings.TrimRight(digits, "0"), ".")
		}
		return connectors.Text(digits), true
	case connectors.KindObject:
		return connectors.Object(connectors.Record{Names: v.Object().Names, Values: storedKey(v.Object().Values)}), true
	case connectors.KindArray:
		return connectors.Array(storedKey(v.Array())), true
	default:
		return v, false
	}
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
