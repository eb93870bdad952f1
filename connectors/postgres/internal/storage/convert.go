package storage

import (
	"fmt"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

// Converts reports whether [Convert] can keep the column's values as they were written.
func (c *Codec) Converts() bool {
	return c.element == nil && c.text != formPadded && c.text != formParsed
}

// Convert is SQL that gives the values of a quoted column, which were written as
// the given kind, as a wider column would have stored them.
func Convert(column string, from connectors.Kind, to Declaration) string {
	switch {
	case to.MixedKey:
		return asMixedKey(column, from)
	case to.Native == "jsonb":
		return asJSON(column, from)
	default: // a direct cast would round a float to 15 digits
		return column + "::text::" + to.Native
	}
}

// asJSON follows [connectors.AppendJSON].
func asJSON(column string, from connectors.Kind) string {
	switch {
	case from == connectors.KindFloat:
		return fmt.Sprintf(`CASE %s WHEN 'Infinity' THEN '"+Inf"' WHEN '-Infinity' THEN '"-Inf"' ELSE to_jsonb(%[1]s) END`, column)
	case from == connectors.KindBytes:
		return fmt.Sprintf("to_jsonb(replace(encode(%s, 'base64'), chr(10), ''))", column)
	case from.IsDate():
		// ISO 8601 counts 1 BC as the year 0. The session is in UTC.
		text := fmt.Sprintf("replace(to_jsonb(%s) #>> '{}', '+00:00', 'Z')", column)
		early := fmt.Sprintf("to_char(extract(year FROM %s) + 1, 'FM0000') || substring(%s FROM '(-.*) BC')", column, text)
		return fmt.Sprintf("to_jsonb(CASE WHEN isfinite(%s) AND %[1]s < '0001-01-01' THEN %s ELSE %s END)", column, early, text)
	default:
		return "to_jsonb(" + column + ")"
	}
}

// asMixedKey follows [sqltarget.MixedKeyText], for text that does not start as a JSON string, array or object.
func asMixedKey(column string, from connectors.Kind) string {
	text := column + "::text"
	tagged := fmt.Sprintf(`'{"$%s":' || (%s)::text || '}'`, from, asJSON(column, from))
	switch {
	case from == connectors.KindBool:
		return text
	case from.IsNumber():
		return fmt.Sprintf("CASE WHEN %s ~ '[0-9]$' THEN trim_scale(%[1]s::numeric)::text ELSE %s END", text, tagged)
	case from == connectors.KindText:
		return fmt.Sprintf(`CASE WHEN %s ~ '^(%s)$' THEN '"' || %[1]s || '"' ELSE %[1]s END`, text, sqltarget.ScalarKeyPattern)
	default:
		return tagged
	}
}
