package sqltarget

import (
	"cmp"
	"math"
	"strings"

	"tap/connectors"
)

// holds reports whether a column is not known to be too narrow for a field.
// Where the field has no stated size, each value is judged as it is written.
func holds(column, field *connectors.Column) bool {
	if sameType(column, field) || field.Kind == connectors.KindAny || field.Kind == connectors.KindNull {
		return true
	}
	switch column.Kind {
	case connectors.KindAny:
		return true
	case connectors.KindBool, connectors.KindInt, connectors.KindFloat, connectors.KindDecimal:
		return holdsNumber(column, field)
	case connectors.KindText, connectors.KindBytes:
		if column.Kind == connectors.KindBytes && field.Kind == connectors.KindBSON {
			return field.Length == connectors.UUIDLength && (column.Length == 0 || column.Length >= 16)
		}
		return (column.Kind == connectors.KindBytes) == (field.Kind == connectors.KindBytes) && (column.Length == 0 || column.Length >= field.Length)
	case connectors.KindDateTime, connectors.KindInstant:
		return field.Kind.IsDate() && holdsFraction(column, field)
	case connectors.KindTime:
		return field.Kind == connectors.KindTime && holdsFraction(column, field)
	default:
		return column.Kind == field.Kind
	}
}

// holdsFraction lets pass a field whose type puts no number on its digits.
func holdsFraction(column, field *connectors.Column) bool {
	return column.Scale >= field.Scale || field.Native != "" && !strings.Contains(field.Native, "(")
}

func holdsNumber(column, field *connectors.Column) bool {
	switch field.Kind {
	case connectors.KindBool:
		return column.Kind == connectors.KindBool || column.Kind == connectors.KindInt
	case connectors.KindInt, connectors.KindUint:
		return holdsInteger(column, field)
	case connectors.KindFloat:
		if column.Kind == connectors.KindDecimal {
			return field.Bits == 0 || column.Precision == 0
		}
		return column.Kind == connectors.KindFloat && cmp.Or(column.Bits, 64) >= cmp.Or(field.Bits, 64)
	case connectors.KindDecimal:
		if column.Kind == connectors.KindDecimal {
			return column.Precision == 0 || column.Scale >= field.Scale && column.Precision-column.Scale >= field.Precision-field.Scale
		}
		return field.Precision <= wholeDigits(column) && (column.Kind == connectors.KindFloat || field.Scale == 0 && column.Kind == connectors.KindInt)
	default:
		return false
	}
}

func holdsInteger(column, field *connectors.Column) bool {
	switch {
	case column.Kind == connectors.KindBool:
		return field.Bits <= 8
	case field.Bits == 0 && !field.Unsigned:
		return true
	case column.Kind == connectors.KindInt:
		return magnitudeBits(column) >= magnitudeBits(field) && (field.Unsigned || !column.Unsigned)
	default:
		return wholeDigits(column) > wholeDigits(field)
	}
}

// wholeDigits is how many digits a whole number may have and always fit.
func wholeDigits(column *connectors.Column) int {
	switch {
	case column.Kind == connectors.KindInt:
		return int(float64(magnitudeBits(column)) * math.Log10(2))
	case column.Kind == connectors.KindFloat && column.Bits == 32:
		return 6
	case column.Kind == connectors.KindFloat:
		return 15
	case column.Precision == 0:
		return math.MaxInt
	default:
		return column.Precision - column.Scale
	}
}
