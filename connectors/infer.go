package connectors

import (
	"math"
	"math/bits"
)

// Within these sizes a number means the same as an integer, a float and a decimal:
// a float is exact for every such integer, and DECIMAL(65,30) has every such float's digits.
const (
	MaxPlainNumber = 1 << 53
	MinPlainNumber = 1e-13
)

// IsExtreme reports whether v is an integer or a float that is not zero, and not
// between [MinPlainNumber] and [MaxPlainNumber] in size.
func (v Value) IsExtreme() bool {
	switch v.kind {
	case KindInt:
		return v.number > MaxPlainNumber || v.number < -MaxPlainNumber
	case KindFloat:
		size := math.Abs(v.Float())
		return size != 0 && !(size >= MinPlainNumber && size <= MaxPlainNumber)
	default:
		return v.kind == KindUint
	}
}

// Inference finds the column for a field with no declared type. That holds each
// value exactly, and does not depend on the order in which they are added.
type Inference struct {
	kinds kindSet
	// extremes has the kinds of which some value [Value.IsExtreme].
	extremes kindSet
	// otherBSON means that some KindBSON is not a UUID.
	otherBSON bool
}

type kindSet uint32

func (s kindSet) has(kind Kind) bool { return s&(1<<kind) != 0 }

// Add takes one of the field's values.
func (i *Inference) Add(v Value) {
	column := Column{Kind: v.kind}
	if _, isUUID := v.UUID(); isUUID {
		column.Length = UUIDLength
	}
	i.AddColumn(&column, v.IsExtreme())
}

// AddColumn takes the values that a column holds, of which some may be extreme.
func (i *Inference) AddColumn(column *Column, extreme bool) {
	if column.Kind == KindNull {
		return
	}
	i.kinds |= 1 << column.Kind
	if extreme {
		i.extremes |= 1 << column.Kind
	}
	i.otherBSON = i.otherBSON || column.Kind == KindBSON && column.Length != UUIDLength
}

// Column is of KindNull if every value has been null.
func (i *Inference) Column(name string) Column {
	const numbers = 1<<KindInt | 1<<KindUint | 1<<KindFloat | 1<<KindDecimal
	switch {
	case i.kinds == 0:
		return Widest(name, KindNull)
	case i.kinds&^numbers == 0:
		return Widest(name, i.numberKind())
	case i.kinds == 1<<KindBSON && !i.otherBSON:
		return Column{Name: name, Kind: KindBSON, Nullable: true, Length: UUIDLength}
	case bits.OnesCount32(uint32(i.kinds)) == 1:
		return Widest(name, Kind(bits.TrailingZeros32(uint32(i.kinds))))
	default:
		return Widest(name, KindAny)
	}
}

func (i *Inference) numberKind() Kind {
	needsDigits := i.kinds.has(KindDecimal) || i.kinds.has(KindUint) || i.extremes.has(KindInt)
	switch {
	case i.kinds.has(KindFloat) && !needsDigits:
		return KindFloat
	case i.extremes.has(KindFloat):
		return KindAny
	case i.kinds.has(KindFloat) || i.kinds.has(KindDecimal):
		return KindDecimal
	case i.kinds.has(KindUint):
		return KindUint
	default:
		return KindInt
	}
}

// Widest is the nullable column that holds the most values of a kind.
func Widest(name string, kind Kind) Column {
	column := Column{Name: name, Kind: kind, Nullable: true}
	switch kind {
	case KindUint:
		column.Kind, column.Precision = KindDecimal, 20
	case KindTime, KindDateTime, KindInstant:
		column.Scale = 6
	default:
	}
	return column
}

// Suits reports whether a value that is not null leaves a column of this kind as it is, sizes aside.
func (c *Column) Suits(v Value) bool {
	switch {
	case c.Kind == KindBSON && c.Length == UUIDLength:
		_, isUUID := v.UUID()
		return isUUID
	case c.Kind == v.kind || c.Kind == KindAny:
		return true
	case c.Kind == KindInt:
		return v.kind == KindUint && c.Unsigned
	case c.Kind == KindFloat:
		return v.kind == KindInt && !v.IsExtreme()
	default:
		return c.Kind == KindDecimal && v.kind.IsNumber() && (v.kind != KindFloat || !v.IsExtreme())
	}
}
