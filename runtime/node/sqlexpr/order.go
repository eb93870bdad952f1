package sqlexpr

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"tap/connectors"
	"tap/runtime/node/convert"
)

// compareNumbers is exact unless one side is a float, and then compares as
// floats do. NaN has no order.
func compareNumbers(a, b connectors.Value) (order int, ordered bool) {
	switch {
	case isSmallInteger(a) && isSmallInteger(b):
		return cmp.Compare(a.Int(), b.Int()), true
	case isInexact(a) || isInexact(b):
		x, y := toFloat(a), toFloat(b)
		return cmp.Compare(x, y), !math.IsNaN(x) && !math.IsNaN(y)
	}
	var left, right [48]byte
	return bytes.Compare(connectors.AppendKey(left[:0], asNumber(a)), connectors.AppendKey(right[:0], asNumber(b))), true
}

func isSmallInteger(v connectors.Value) bool {
	return v.Kind() == connectors.KindInt || v.Kind() == connectors.KindBool
}

// isInexact is true of floats, and of the decimals NaN and Infinity.
func isInexact(v connectors.Value) bool {
	return v.Kind() == connectors.KindFloat || v.Kind() == connectors.KindDecimal && strings.ContainsAny(v.Text(), "NI")
}

func asNumber(v connectors.Value) connectors.Value {
	if v.Kind() == connectors.KindBool {
		return connectors.Int(v.Int())
	}
	return v
}

func toFloat(v connectors.Value) float64 {
	switch v.Kind() {
	case connectors.KindFloat:
		return v.Float()
	case connectors.KindUint:
		return float64(v.Uint())
	case connectors.KindDecimal:
		f, _ := strconv.ParseFloat(v.Text(), 64) // out of range, it gives an infinity
		return f
	default:
		return float64(v.Int())
	}
}

// compareDates goes by the clock, unless one side is an instant.
func compareDates(a, b connectors.Value) int {
	if a.Kind() == connectors.KindInstant || b.Kind() == connectors.KindInstant {
		return cmp.Compare(a.UnixMicro(), b.UnixMicro())
	}
	return cmp.Compare(a.ClockMicro(), b.ClockMicro())
}

func compareTimes(a, b connectors.Value) (int, error) {
	x, errX := parseTime(a.Text())
	y, errY := parseTime(b.Text())
	return cmp.Compare(x, y), cmp.Or(errX, errY)
}

// parseTime reads [-]H:MM[:SS[.fraction]], with any number of hours.
func parseTime(text string) (time.Duration, error) {
	hours, rest, _ := strings.Cut(text, ":")
	minutes, seconds, _ := strings.Cut(rest, ":")
	d, err := time.ParseDuration(hours + "h" + minutes + "m" + cmp.Or(seconds, "0") + "s")
	if err != nil || strings.Trim(text, "-0123456789:.") != "" {
		return 0, errors.New("want a time such as 08:30:00")
	}
	return d, nil
}

// readsFromText reports whether text can stand for a value of a class.
func readsFromText(c class) bool {
	return c == classDate || c == classTime || c == classBytes || c == classObjectID
}

// fromText reads text as a value of a class for which readsFromText is true.
func fromText(text string, c class) (connectors.Value, error) {
	switch c {
	case classDate:
		return convert.ParseDate(text)
	case classTime:
		_, err := parseTime(text)
		return connectors.Time(text), err
	case classObjectID:
		id, err := hex.DecodeString(text)
		if err != nil || len(id) != 12 {
			return connectors.Null(), errors.New("want 24 hexadecimal digits")
		}
		return connectors.ObjectID([12]byte(id)), nil
	default:
		return connectors.Bytes([]byte(text)), nil
	}
}
