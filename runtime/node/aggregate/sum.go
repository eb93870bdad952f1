package aggregate

import (
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/cockroachdb/apd/v3"

	"tap/connectors"
	"tap/runtime/node/convert"
	"tap/runtime/node/sqlexpr"
	"tap/runtime/state"
)

// sum is an exact sum or mean. It keeps a subtotal for each unit that its numbers have,
// so a scale, a float or a NaN leaves no trace once its last number has gone.
type sum struct {
	mean      bool
	subtotals []subtotal
}

// subtotal is count numbers that add up to total units.
type subtotal struct {
	unit
	count int64
	total apd.BigInt
}

// unit is a power of two for floats, and otherwise of ten. It is stored.
type unit struct {
	kind     connectors.Kind
	exponent int32
}

// The exponents that stand for numbers with no digits.
const (
	notANumber int32 = math.MaxInt32 - iota
	plusInfinity
	minusInfinity
)

// split sets units to a number's size in the unit that it gives.
func split(v connectors.Value, units *apd.BigInt) unit {
	switch v.Kind() {
	case connectors.KindUint:
		units.SetUint64(v.Uint())
	case connectors.KindFloat:
		return unit{connectors.KindFloat, splitFloat(v.Float(), units)}
	case connectors.KindDecimal:
		return unit{connectors.KindDecimal, splitDecimal(v, units)}
	default:
		units.SetInt64(v.Int())
	}
	return unit{kind: connectors.KindInt}
}

func splitFloat(f float64, units *apd.BigInt) (exponent int32) {
	const mantissaBits, step = 53, 32
	switch {
	case math.IsNaN(f):
		return notANumber
	case math.IsInf(f, 1):
		return plusInfinity
	case math.IsInf(f, -1):
		return minusInfinity
	}
	fraction, power := math.Frexp(f)
	power -= mantissaBits
	shift := power & (step - 1)
	units.SetInt64(int64(math.Ldexp(fraction, mantissaBits)))
	units.Lsh(units, uint(shift))
	return int32(power - shift)
}

func splitDecimal(v connectors.Value, units *apd.BigInt) (exponent int32) {
	whole, fraction, _ := strings.Cut(v.Text(), ".")
	if n, err := strconv.ParseInt(whole+fraction, 10, 64); err == nil {
		units.SetInt64(n)
		return int32(-len(fraction))
	}
	d, err := convert.Exact(v)
	if err != nil { // NaN or an infinity
		f, err := strconv.ParseFloat(v.Text(), 64)
		if err != nil {
			return notANumber
		}
		return splitFloat(f, units)
	}
	units.Set(&d.Coeff)
	if d.Negative {
		units.Neg(units)
	}
	return d.Exponent
}

func (s *sum) fold(_ *state.Txn, arg connectors.Value, _ []byte, sign int64) {
	var units apd.BigInt
	u := split(arg, &units)
	i := 0
	for i < len(s.subtotals) && s.subtotals[i].unit != u {
		i++
	}
	if i == len(s.subtotals) {
		s.subtotals = append(s.subtotals, subtotal{unit: u})
	}
	part := &s.subtotals[i]
	part.count += sign
	switch {
	case part.count == 0:
		s.subtotals = slices.Delete(s.subtotals, i, i+1)
	case sign > 0:
		part.total.Add(&part.total, &units)
	default:
		part.total.Sub(&part.total, &units)
	}
}

// result is a float if any number is, else a decimal if any is or an integer would overflow.
func (s *sum) result(*state.Txn) (connectors.Value, error) {
	var count int64
	var hasFloat, hasDecimal bool
	var unbounded float64
	var exact apd.Decimal
	for i := range s.subtotals {
		part := &s.subtotals[i]
		count += part.count
		hasFloat = hasFloat || part.kind == connectors.KindFloat
		hasDecimal = hasDecimal || part.kind == connectors.KindDecimal
		if part.exponent >= minusInfinity {
			unbounded += [...]float64{math.NaN(), math.Inf(1), math.Inf(-1)}[notANumber-part.exponent]
		} else if part.kind != connectors.KindFloat {
			if _, err := apd.BaseContext.Add(&exact, &exact, apd.NewWithBigInt(&part.total, part.exponent)); err != nil {
				return connectors.Null(), err
			}
		}
	}
	switch {
	case count == 0:
		return connectors.Null(), nil
	case unbounded != 0:
		return spellUnbounded(unbounded, hasFloat), nil
	case hasFloat:
		return s.rounded(&exact, count), nil
	case s.mean:
		return sqlexpr.Mean(&exact, count)
	case !hasDecimal && s.subtotals[0].total.IsInt64():
		return connectors.Int(s.subtotals[0].total.Int64()), nil
	default:
		return convert.FromExact(&exact), nil
	}
}

func spellUnbounded(f float64, asFloat bool) connectors.Value {
	switch {
	case asFloat && math.IsNaN(f):
		return connectors.Float(math.NaN()) // not f, whose bits depend on how it came about
	case asFloat:
		return connectors.Float(f)
	case math.IsNaN(f):
		return connectors.Decimal("NaN")
	case f > 0:
		return connectors.Decimal("Infinity")
	default:
		return connectors.Decimal("-Infinity")
	}
}

// rounded adds the floats to the sum of the other numbers, and gives the nearest float.
func (s *sum) rounded(others *apd.Decimal, count int64) connectors.Value {
	total := new(big.Rat)
	if !others.IsZero() {
		total.SetString(others.Text('f'))
	}
	for i := range s.subtotals {
		if part := &s.subtotals[i]; part.kind == connectors.KindFloat {
			units := new(big.Float).SetInt(part.total.MathBigInt())
			value, _ := units.SetMantExp(units, int(part.exponent)).Rat(nil)
			total.Add(total, value)
		}
	}
	if s.mean {
		total.Quo(total, big.NewRat(count, 1))
	}
	f, _ := total.Float64()
	return connectors.Float(f)
}

func (s *sum) save(_ *state.Txn, entry []connectors.Value) []connectors.Value {
	entry = append(entry, connectors.Int(int64(len(s.subtotals))))
	for i := range s.subtotals {
		part := &s.subtotals[i]
		total := connectors.Int(part.total.Int64())
		if !part.total.IsInt64() {
			total = connectors.Decimal(part.total.String())
		}
		entry = append(entry, connectors.Int(int64(part.kind)), connectors.Int(int64(part.exponent)), connectors.Int(part.count), total)
	}
	return entry
}

func (s *sum) restore(saved *reader) {
	n := saved.next().Int()
	s.subtotals = make([]subtotal, min(max(0, n), int64(len(saved.values))))
	for i := range s.subtotals {
		part := &s.subtotals[i]
		part.kind, part.exponent, part.count = connectors.Kind(saved.next().Int()), int32(saved.next().Int()), saved.next().Int()
		if total := saved.next(); total.Kind() == connectors.KindInt {
			part.total.SetInt64(total.Int())
		} else {
			part.total.SetString(total.Text(), 10)
		}
	}
}
