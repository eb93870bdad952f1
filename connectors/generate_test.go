package connectors

import (
	"fmt"
	"math"
	"time"

	"pgregory.net/rapid"
)

// examples draws the same values on every run.
func examples(generator *rapid.Generator[Value], count int) []Value {
	values := make([]Value, count)
	for seed := range values {
		values[seed] = generator.Example(seed)
	}
	return values
}

func finiteNumbers() *rapid.Generator[Value] {
	return rapid.OneOf(
		rapid.Map(rapid.Int64(), Int),
		rapid.Map(rapid.Int32(), Int32),
		rapid.Map(rapid.Uint64(), Uint),
		rapid.Map(rapid.Float64Range(-math.MaxFloat64, math.MaxFloat64), Float),
		rapid.Map(rapid.IntRange(-40, 40), func(n int) Value { return Float(float64(n) / 10) }),
		rapid.Map(rapid.IntRange(-40, 40), func(n int) Value { return Decimal(fmt.Sprintf("%dE-2", n*10)) }),
		rapid.Map(rapid.StringMatching(`-?(0|[1-9][0-9]{0,40})(\.[0-9]{1,30})?(E[-+][0-9]{1,3})?`), Decimal),
	)
}

func anyValues(depth int) *rapid.Generator[Value] {
	zone := time.FixedZone("", -5*3600)
	moments := rapid.Map(rapid.Int64Range(-6e16, 2e17), func(n int64) time.Time { return time.UnixMicro(n).UTC() })
	choices := []*rapid.Generator[Value]{
		rapid.SampledFrom([]Value{Null(), Bool(true), Bool(false), Float(math.NaN()), Time("-00:00:00.25"), ObjectID([12]byte{0, 1})}),
		finiteNumbers(),
		rapid.Map(rapid.String(), Text),
		rapid.Map(rapid.SliceOf(rapid.SampledFrom([]byte{0, 1, 0xFF})), Bytes),
		rapid.Map(rapid.SliceOf(rapid.Byte()), func(data []byte) Value { return BSON(0xFF, data) }),
		rapid.Map(moments, Date),
		rapid.Map(moments, Instant),
		rapid.Map(moments, func(t time.Time) Value { return DateTime(t, zone) }),
	}
	if depth > 0 {
		lists := rapid.SliceOfN(anyValues(depth-1), 0, 4)
		choices = append(choices, rapid.Map(lists, Array), rapid.Map(lists, func(values []Value) Value {
			return Object(Record{[]string{"a", "", "b\x00", "größe"}[:len(values)], values})
		}))
	}
	return rapid.OneOf(choices...)
}
