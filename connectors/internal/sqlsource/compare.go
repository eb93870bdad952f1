package sqlsource

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"tap/connectors"
)

// CompareByType is how MySQL and PostgreSQL compare numbers, dates and times of
// different types. Dates are in zone.
func CompareByType(left, right connectors.Column, zone *time.Location) connectors.Comparison {
	either := func(kind connectors.Kind) bool { return left.Kind == kind || right.Kind == kind }
	switch alike := left.Kind == right.Kind; {
	case either(connectors.KindFloat) && left.Kind.IsNumber() && right.Kind.IsNumber() && (!alike || left.Bits != right.Bits):
		return connectors.Comparison{Name: fmt.Sprintf("doubles %t %t", isSingle(left), isSingle(right)), Left: AsDouble(left), Right: AsDouble(right)}
	case either(connectors.KindDate) && left.Kind.IsDate() && right.Kind.IsDate() && !alike && zone != time.UTC:
		return connectors.FoldingBoth("midnight in "+zone.String(), func(v connectors.Value) connectors.Value {
			if v.Kind() == connectors.KindDate {
				return connectors.DateTime(v.Time(), zone)
			}
			return v
		})
	case alike && left.Kind == connectors.KindTime && left.Scale != right.Scale:
		return connectors.FoldingBoth("times", func(v connectors.Value) connectors.Value {
			if strings.Contains(v.Text(), ".") {
				return connectors.Time(strings.TrimSuffix(strings.TrimRight(v.Text(), "0"), "."))
			}
			return v
		})
	default:
		return connectors.Comparison{}
	}
}

func isSingle(c connectors.Column) bool { return c.Kind == connectors.KindFloat && c.Bits == 32 }

// AsDouble folds a column's numbers into the doubles that the server makes of
// them. A 32-bit 1.1 is read as 1.1, but is compared as 1.100000023841858.
func AsDouble(of connectors.Column) connectors.Folder {
	bits := 64
	if isSingle(of) {
		bits = 32
	}
	return connectors.Folder{Local: func(v connectors.Value) (connectors.Value, bool) {
		if !v.Kind().IsNumber() {
			return v, true
		}
		f, err := strconv.ParseFloat(v.String(), bits)
		if err != nil && math.IsInf(f, 0) {
			return connectors.Null(), true
		}
		return connectors.Float(f), true
	}}
}

// Incomparable is the error for two columns that [connectors.Collator] cannot compare.
func Incomparable(left, right connectors.Operand, reason string) error {
	return fmt.Errorf("%q and %q %w: %s", left.Name, right.Name, connectors.ErrIncomparable, reason)
}
