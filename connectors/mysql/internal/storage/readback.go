package storage

import (
	"strings"

	"tap/connectors"
)

// IsJSON is [sqltarget.Column.JSON].
func (c *Codec) IsJSON() bool { return c.Kind == connectors.KindAny && !c.IsMixedKey() }

// IsMixedKey is [sqltarget.Column.MixedKey].
func (c *Codec) IsMixedKey() bool { return c.spellKey != nil }

// Hold is Store, except that for a JSON column it gives the value that the
// server ends up with, rather than the way to send it.
func (c *Codec) Hold(v connectors.Value) (connectors.Value, error) {
	stored, err := c.Store(v)
	if err != nil || !c.IsJSON() {
		return stored, err
	}
	if c.server.MariaDB {
		return c.ParseHeld(stored.Text())
	}
	if exact, ok := longDecimal(v); ok {
		return c.ParseHeld(exact.Text())
	}
	return c.ParseHeld(string(connectors.AppendJSON(nil, heldInJSON(v))))
}

// heldInJSON is the value of a [Document] once its patches are applied.
func heldInJSON(v connectors.Value) connectors.Value {
	all := func(values []connectors.Value) []connectors.Value {
		held := make([]connectors.Value, len(values))
		for i, element := range values {
			held[i] = heldInJSON(element)
		}
		return held
	}
	switch v.Kind() {
	case connectors.KindObject:
		return connectors.Object(connectors.Record{Names: v.Object().Names, Values: all(v.Object().Values)})
	case connectors.KindArray:
		return connectors.Array(all(v.Array()))
	default:
		var d document
		v = d.visit(v)
		if d.patches != nil {
			return d.patches[1]
		}
		return v
	}
}

// ParseHeld reads the text of SelectKey as Hold would give it, for any column.
func (c *Codec) ParseHeld(text string) (connectors.Value, error) {
	switch {
	case !c.IsJSON():
		return c.ParseKey(text), nil
	case text != "" && strings.Trim(text, "+-.eE0123456789") == "":
		return parseLoneNumber(text)
	case c.server.MariaDB:
		return connectors.InJSONColumn(connectors.ParseExactJSON(text))
	default:
		return connectors.InJSONColumn(connectors.ParseJSON(text))
	}
}

// parseLoneNumber goes by a number's digits, since it may have been a decimal.
func parseLoneNumber(text string) (connectors.Value, error) {
	v, err := connectors.ParseExactJSON(text)
	if err == nil && v.Kind() == connectors.KindFloat && v.IsExtreme() {
		return connectors.Decimal(text), nil
	}
	return v, err
}
