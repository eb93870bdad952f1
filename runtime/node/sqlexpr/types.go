package sqlexpr

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/cockroachdb/apd/v3"

	"tap/connectors"
	"tap/runtime/node/convert"
)

// resultType is a column that can hold every value of an expression. A computed
// integer has its most digits in Precision, so that small ones add up to an integer.
type resultType struct {
	connectors.Column
	// guessed means that it rests on a layout that is a guess.
	guessed bool
}

const (
	// integerDigits is the most digits that always fit in 64 bits.
	integerDigits = 18
	// countDigits is more than the rows that any store holds.
	countDigits = 12
	timeDigits  = 6
)

func typeOfKind(kind connectors.Kind) resultType {
	return resultType{Column: connectors.Column{Kind: kind}}
}

func exactType(whole, scale int) resultType {
	t := typeOfKind(connectors.KindDecimal)
	if scale == 0 && whole <= integerDigits {
		t.Kind = connectors.KindInt
	}
	t.Precision, t.Scale = max(1, whole+scale), scale
	return t
}

// from marks a type as one whose value is made of operands, and is null if any of them is.
func (t resultType) from(operands ...*expr) resultType {
	for _, operand := range operands {
		t.Nullable = t.Nullable || operand.typ.Nullable
		t.guessed = t.guessed || operand.typ.guessed
	}
	return t
}

// digits sizes an integer or a decimal, if its size is known.
func (t resultType) digits() (whole, scale int, known bool) {
	switch {
	case t.Kind == connectors.KindBool, t.Kind == connectors.KindNull:
		return 1, 0, true
	case t.Kind == connectors.KindInt && t.Precision == 0:
		bits := cmp.Or(t.Bits, 64)
		if !t.Unsigned {
			bits--
		}
		return int(float64(bits)*math.Log10(2)) + 1, 0, true
	default:
		return t.Precision - t.Scale, t.Scale, t.Precision > 0 && t.Kind != connectors.KindFloat
	}
}

func (t resultType) column(name string) connectors.Column {
	t.Name = name
	switch t.Kind {
	case connectors.KindInt:
		t.Precision = 0
	case connectors.KindNull:
		t.Kind = connectors.KindAny
	default:
	}
	return t.Column
}

func (e *expr) mayBeNaN() bool {
	_, _, sized := e.typ.digits()
	return !e.constant && (e.typ.Driver == "postgres" && e.typ.Kind == connectors.KindDecimal || !sized && classOf(e.typ.Kind) <= classNumber)
}

func typeOfValue(v connectors.Value) resultType {
	t := typeOfKind(v.Kind())
	switch v.Kind() {
	case connectors.KindNull:
		t.Nullable = true
	case connectors.KindInt, connectors.KindUint, connectors.KindDecimal:
		if d, err := convert.Exact(v); err == nil {
			t = exactType(max(0, int(d.NumDigits())+int(d.Exponent)), max(0, -int(d.Exponent)))
		}
	case connectors.KindText:
		t.Length = int64(max(1, utf8.RuneCountInString(v.Text())))
	case connectors.KindDateTime, connectors.KindInstant, connectors.KindTime:
		t.Scale = timeDigits
	default:
	}
	return t
}

// typeOfField drops the native type of text, which may pad it, or make two texts one key.
func typeOfField(column connectors.Column, trail []connectors.Column, certain bool) resultType {
	column.Nullable = column.Nullable || !certain || slices.ContainsFunc(trail, func(c connectors.Column) bool { return c.Nullable })
	if column.Kind == connectors.KindText && column.Native != "uuid" {
		column.Native, column.Driver, column.Charset = "", "", ""
	}
	return resultType{Column: column, guessed: !certain}
}

// typeOfCall is the type of a function or an arithmetic operator.
func typeOfCall(name string, result class, operands []*expr) resultType {
	t := typeOfKind(connectors.KindText)
	switch {
	case result == classText:
		t.Length = textLength(name, operands)
		t.Nullable = name == "DATE_FORMAT" && operands[1].value.Text() == ""
	case name == "DATE":
		t.Kind = connectors.KindDate
	case result == classDate:
		t = commonType(classDate, operands[:1])
		t.Nullable = true // past the year 9999
	case name == "LIKE":
		t.Kind = connectors.KindBool
	default:
		t = numberType(name, operands)
	}
	return t.from(operands...)
}

// textLength is zero if no bound is known.
func textLength(name string, operands []*expr) int64 {
	length, last := operands[0].typ.Length, operands[len(operands)-1]
	switch {
	case name == "DATE_FORMAT":
		return formattedLength(last.value.Text())
	case name == "REPLACE" && length < maxTextBytes:
		return length * last.typ.Length
	case name == "REPLACE":
		return 0
	case name == "CONCAT":
		for _, part := range operands[1:] {
			if length == 0 || part.typ.Length == 0 {
				return 0
			}
			length += part.typ.Length
		}
	case (name == "LEFT" || name == "RIGHT" || len(operands) == 3) && last.value.Kind() == connectors.KindInt:
		count := max(1, last.value.Int())
		return min(cmp.Or(length, count), count)
	}
	return length
}

func numberType(name string, operands []*expr) resultType {
	a, b := operands[0], operands[len(operands)-1]
	aWhole, aScale, aKnown := a.typ.digits()
	bWhole, bScale, bKnown := b.typ.digits()
	var t resultType
	switch name {
	case "+", "-":
		t = exactType(max(aWhole, bWhole)+1, max(aScale, bScale))
	case "*":
		t = exactType(aWhole+bWhole, aScale+bScale)
	case "/":
		t = exactType(aWhole+bScale, int(quotientScale(int32(aScale), int32(bScale))))
	case "DIV":
		t = exactType(aWhole+bScale, 0)
	case "%", "MOD":
		t = exactType(min(aWhole, bWhole), max(aScale, bScale))
	case "ABS":
		t = exactType(aWhole, aScale)
	case "CEIL", "CEILING", "FLOOR", "ROUND":
		t = exactType(aWhole+1, 0)
		if len(operands) == 2 && a.typ.Kind != connectors.KindInt {
			t = exactType(aWhole+1, int(min(max(0, b.value.Int()), maxDigits)))
			bKnown = b.value.Kind() == connectors.KindInt
		}
	default: // a length, or a part of a date
		return exactType(10, 0)
	}
	if !aKnown || !bKnown {
		t = unsizedNumber(operands)
	}
	if name == "/" || name == "DIV" || name == "%" || name == "MOD" {
		order, _ := compareNumbers(b.value, connectors.Int(0))
		t.Nullable = !b.constant || order == 0
	}
	return t
}

// unsizedNumber is the type of a number made from operands of which not all have known digits.
func unsizedNumber(operands []*expr) resultType {
	switch {
	case slices.ContainsFunc(operands, func(e *expr) bool { return e.typ.Kind == connectors.KindFloat }):
		return typeOfKind(connectors.KindFloat)
	case slices.ContainsFunc(operands, func(e *expr) bool { return e.typ.guessed && classOf(e.typ.Kind) != classNumber }):
		return typeOfKind(connectors.KindAny)
	default:
		return typeOfKind(connectors.KindDecimal)
	}
}

// commonType is the type of an expression that gives one of several results.
func commonType(common class, results []*expr) resultType {
	t := typeOfKind(connectors.KindNull)
	for _, result := range results {
		next := result.typ
		switch {
		case next.Kind == connectors.KindNull:
			continue
		case common == classDate && !result.date.IsNull():
			next = typeOfValue(result.date)
		case common == classDate && !next.Kind.IsDate():
			next = typeOfValue(connectors.DateTime(time.Time{}, time.UTC))
		case common == classTime && next.Kind == connectors.KindText:
			next = typeOfValue(connectors.Time(""))
		case readsFromText(common) && next.Kind == connectors.KindText:
			next = typeOfKind(map[class]connectors.Kind{classBytes: connectors.KindBytes, classObjectID: connectors.KindObjectID}[common])
		case next.Kind == connectors.KindBSON && next.Length == connectors.UUIDLength:
			next.Kind = connectors.KindText
		}
		if t.Kind == connectors.KindNull {
			t = next
		}
		t = widerType(t, next)
	}
	return t.from(results...)
}

func widerType(a, b resultType) resultType {
	aWhole, aScale, aKnown := a.digits()
	bWhole, bScale, bKnown := b.digits()
	t := typeOfKind(max(a.Kind, b.Kind))
	switch class := classOf(a.Kind); {
	case class != classOf(b.Kind), class == classNested && a.Kind != b.Kind:
		t.Kind = connectors.KindAny
	case class != classNumber, t.Kind == connectors.KindBool:
		t.Scale = max(a.Scale, b.Scale)
		if a.Length > 0 && b.Length > 0 {
			t.Length = max(a.Length, b.Length)
		}
	case a.Kind == connectors.KindFloat, b.Kind == connectors.KindFloat:
		t.Kind = connectors.KindFloat
	case t.Kind == connectors.KindInt && max(aWhole, bWhole) <= integerDigits+1:
		t.Precision = max(aWhole, bWhole)
	case aKnown && bKnown:
		t = exactType(max(aWhole, bWhole), max(aScale, bScale))
	}
	return t
}

// conform gives a value the kind and the scale of a type that is certain.
func (t *resultType) conform(v connectors.Value) connectors.Value {
	if t.guessed {
		return v
	}
	return t.fit(v)
}

// fit leaves a value as it is if the type cannot hold it.
func (t *resultType) fit(v connectors.Value) connectors.Value {
	switch kind := v.Kind(); {
	case kind == t.Kind && (kind != connectors.KindDecimal || t.Precision == 0 || hasScale(v.Text(), t.Scale)):
		return v
	case classOf(kind) != classOf(t.Kind):
		return v
	case t.Kind == connectors.KindFloat:
		return connectors.Float(toFloat(v))
	case t.Kind == connectors.KindInt && kind != connectors.KindUint:
		if n, err := wholeArgument(v); err == nil {
			return connectors.Int(n)
		}
	case t.Kind == connectors.KindDecimal:
		return t.fitDecimal(v)
	case t.Kind == connectors.KindDateTime:
		return connectors.DateTime(clock(v), time.UTC)
	case t.Kind == connectors.KindInstant:
		return connectors.Instant(v.Time())
	}
	return v
}

func hasScale(digits string, scale int) bool {
	_, fraction, _ := strings.Cut(digits, ".")
	return len(fraction) == scale && !strings.ContainsAny(digits, "Ee")
}

func (t *resultType) fitDecimal(v connectors.Value) connectors.Value {
	d, err := convert.Exact(v)
	if err != nil {
		if v.Kind() == connectors.KindFloat { // NaN or an infinity
			return connectors.Decimal(strings.NewReplacer("+", "", "Inf", "Infinity").Replace(v.String()))
		}
		return v
	}
	if t.Precision > 0 {
		var scaled apd.Decimal
		condition, err := apd.BaseContext.WithPrecision(maxResultDigits).Quantize(&scaled, d, int32(-t.Scale))
		if err == nil && !condition.Inexact() {
			d = &scaled
		}
	}
	return convert.FromExact(d)
}

// canonical gives equal values one spelling, which is the type's if that can hold them.
func (t *resultType) canonical(v connectors.Value) connectors.Value {
	switch kind := v.Kind(); {
	case kind == connectors.KindNull:
		return connectors.Null()
	case kind == connectors.KindTime && t.Native == "" && strings.Contains(v.Text(), "."):
		if _, err := parseTime(v.Text()); err == nil {
			return connectors.Time(strings.TrimSuffix(strings.TrimRight(v.Text(), "0"), "."))
		}
	case kind == connectors.KindUint && t.Kind == connectors.KindInt && !t.guessed:
	case kind.IsNumber():
		v = shortest(v)
	}
	if fitted := t.fit(v); !t.guessed || fitted.Equal(v) || (connectors.Key{fitted}).ID() == (connectors.Key{v}).ID() {
		v = fitted
	}
	if n := v.Int(); v.Kind() == connectors.KindInt && t.Bits > 0 && t.Bits <= 32 && n == int64(int32(n)) {
		return connectors.Int32(int32(n))
	}
	return v
}

// shortest spells a number as an integer, or else as a decimal with no trailing zeros, or else as a float.
func shortest(v connectors.Value) connectors.Value {
	if v.Kind() == connectors.KindInt {
		return connectors.Int(v.Int())
	}
	d, err := convert.Exact(v)
	switch {
	case err != nil && !isInexact(v):
		return v
	case err != nil && math.IsNaN(toFloat(v)):
		return connectors.Float(math.NaN())
	case err != nil:
		return connectors.Float(toFloat(v))
	}
	d.Reduce(d)
	if n, err := d.Int64(); err == nil {
		return connectors.Int(n)
	}
	return convert.FromExact(d)
}
