package mysql

import (
	"encoding/hex"
	"math"
	"strconv"
	"strings"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

// quoteName quotes an identifier.
func quoteName(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// quoteText makes a string literal.
func quoteText(text string) string { return string(appendText(nil, text)) }

// appendText relies on [sessionSettings]: utf8mb4, with backslash escapes on.
func appendText(dst []byte, text string) []byte {
	dst = append(dst, '\'')
	for {
		i := strings.IndexAny(text, `'\`)
		if i < 0 {
			return append(append(dst, text...), '\'')
		}
		dst = append(append(dst, text[:i+1]...), text[i])
		text = text[i+1:]
	}
}

func appendHex(dst []byte, data string) []byte {
	return append(hex.AppendEncode(append(dst, "x'"...), []byte(data)), '\'')
}

// appendLiteral appends v as SQL. A date-time is its clock reading, an instant
// is in UTC like the session, and what SQL has no literal for is canonical text.
func appendLiteral(dst []byte, v connectors.Value) []byte {
	switch v.Kind() {
	case connectors.KindNull, connectors.KindBool, connectors.KindUint:
		return append(dst, v.String()...)
	case connectors.KindInt:
		return strconv.AppendInt(dst, v.Int(), 10)
	case connectors.KindFloat:
		if f := v.Float(); !math.IsNaN(f) && !math.IsInf(f, 0) {
			return strconv.AppendFloat(dst, f, 'e', -1, 64)
		}
	case connectors.KindDecimal:
		if isPlainNumber(v.Text()) {
			return append(dst, v.Text()...)
		}
	case connectors.KindBytes:
		return appendHex(dst, v.Text())
	case connectors.KindDate, connectors.KindDateTime, connectors.KindInstant:
		return append(sqltarget.AppendDate(append(dst, '\''), v), '\'')
	default:
	}
	return appendText(dst, v.String())
}

// isPlainNumber reports whether SQL reads text as an exact number. With an
// exponent it would read a double.
func isPlainNumber(text string) bool {
	digits := strings.Replace(strings.TrimPrefix(text, "-"), ".", "", 1)
	return digits != "" && strings.Trim(digits, "0123456789") == ""
}
