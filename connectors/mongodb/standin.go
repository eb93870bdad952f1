package mongodb

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"tap/connectors"
)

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
				stored, copied = slices.Clone(key), true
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
