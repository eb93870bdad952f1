package storage

import (
	"encoding/hex"
	"slices"
	"strconv"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
	"tap/connectors/postgres/internal/column"
)

// escapes gives, for each byte that needs it, the byte that stands for it behind a backslash.
type escapes [256]byte

var (
	copyEscapes    = escapes{'\\': '\\', '\t': 't', '\n': 'n', '\r': 'r'}
	elementEscapes = escapes{'\\': '\\', '"': '"'}
)

// appendText spells a stored value that is not SQL's null as the column's input.
func (c *Codec) appendText(dst []byte, v connectors.Value) []byte {
	if c.IsJSON() {
		return connectors.AppendJSON(dst, v)
	}
	switch v.Kind() {
	case connectors.KindInt:
		return strconv.AppendInt(dst, v.Int(), 10)
	case connectors.KindBool:
		return append(dst, "ft"[v.Int()])
	case connectors.KindFloat:
		return strconv.AppendFloat(dst, v.Float(), 'g', -1, c.Bits)
	case connectors.KindBytes:
		return hex.AppendEncode(append(dst, `\x`...), []byte(v.Text()))
	case connectors.KindDate, connectors.KindDateTime, connectors.KindInstant:
		return c.appendMoment(dst, v)
	case connectors.KindArray:
		return c.appendArray(dst, v)
	default:
		return append(dst, v.Text()...)
	}
}

// IsJSON is [sqltarget.Column.JSON].
func (c *Codec) IsJSON() bool { return c.Kind == connectors.KindAny && c.text != formMixedKey }

// IsMixedKey is [sqltarget.Column.MixedKey].
func (c *Codec) IsMixedKey() bool { return c.text == formMixedKey }

// ElementKind is [sqltarget.Column.Element].
func (c *Codec) ElementKind() connectors.Kind {
	if c.element == nil {
		return connectors.KindNull
	}
	return c.element.Kind
}

// appendMoment gives an instant no offset, since the session is in UTC.
func (c *Codec) appendMoment(dst []byte, v connectors.Value) []byte {
	if !sqltarget.InCommonYears(v) {
		return append(dst, column.Format(c.Column, v)...)
	}
	return sqltarget.AppendDate(dst, v)
}

// escape rewrites text[start:] in place, from its end.
func escape(text []byte, start int, table *escapes) []byte {
	extra := 0
	for _, b := range text[start:] {
		if table[b] != 0 {
			extra++
		}
	}
	if extra == 0 {
		return text
	}
	from := len(text) - 1
	text = slices.Grow(text, extra)[:len(text)+extra]
	for ; extra > 0; from-- {
		b := text[from]
		text[from+extra] = b
		if table[b] != 0 {
			text[from+extra], text[from+extra-1] = table[b], '\\'
			extra--
		}
	}
	return text
}
