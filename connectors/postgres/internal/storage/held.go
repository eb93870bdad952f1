package storage

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

// Held gives one form to a stored value and to what a [column.Decoder] reads
// back of it, so that their [connectors.AppendKey] forms are equal.
func (c *Codec) Held(v connectors.Value) connectors.Value {
	switch kind := v.Kind(); {
	case kind == connectors.KindNull:
		return v
	case c.text == formMixedKey:
		return sqltarget.MixedKey(v.Text())
	case c.text == formPadded:
		return connectors.Text(strings.TrimRight(v.Text(), " "))
	case c.IsJSON():
		return heldInJSON(v)
	case kind == connectors.KindFloat && c.Bits == 32:
		shortest, _ := strconv.ParseFloat(strconv.FormatFloat(v.Float(), 'g', -1, 32), 64) // it was just printed
		return connectors.Float(shortest)
	case kind == connectors.KindDateTime:
		return connectors.DateTime(v.Time(), c.use.Zone)
	case kind == connectors.KindArray:
		return connectors.Array(mapValues(v.Array(), func(element connectors.Value) connectors.Value {
			if c.isDimension(element) {
				return c.Held(element)
			}
			return c.element.Held(element)
		}))
	default:
		return v
	}
}

// heldInJSON follows jsonb, which keeps no order of fields, and has a float as
// the decimal of its shortest spelling.
func heldInJSON(v connectors.Value) connectors.Value {
	switch v.Kind() {
	case connectors.KindObject:
		object := v.Object()
		names := slices.Sorted(slices.Values(object.Names))
		return connectors.Object(connectors.Record{Names: names, Values: mapValues(object.Key(names), heldInJSON)})
	case connectors.KindArray:
		return connectors.Array(mapValues(v.Array(), heldInJSON))
	case connectors.KindNull:
		return connectors.Null()
	case connectors.KindBool, connectors.KindInt, connectors.KindUint:
		return v
	case connectors.KindFloat:
		if !math.IsNaN(v.Float()) && !math.IsInf(v.Float(), 0) {
			return connectors.Decimal(v.String())
		}
	case connectors.KindDecimal:
		if !strings.ContainsAny(v.Text(), "NI") {
			return v
		}
	default:
	}
	return connectors.Text(v.String())
}

func mapValues(values []connectors.Value, change func(connectors.Value) connectors.Value) []connectors.Value {
	changed := make([]connectors.Value, len(values))
	for i, v := range values {
		changed[i] = change(v)
	}
	return changed
}
