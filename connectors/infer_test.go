package connectors_test

import (
	"math"
	"slices"
	"testing"
	"time"

	c "tap/connectors"
)

func TestAFieldsColumnHoldsItsValuesInAnyOrder(t *testing.T) {
	long := c.Int(1<<53 + 1)
	for _, test := range []struct {
		values []c.Value
		want   c.Kind
	}{
		{[]c.Value{c.Null()}, c.KindNull},
		{[]c.Value{c.Null(), c.Date(time.Time{})}, c.KindDate},
		{[]c.Value{c.Int(3), long}, c.KindInt},
		{[]c.Value{c.Int(1 << 53), c.Float(3.5), c.Float(1e300)}, c.KindFloat},
		{[]c.Value{long, c.Float(3.5)}, c.KindDecimal},
		{[]c.Value{c.Int(-1), c.Uint(math.MaxUint64)}, c.KindDecimal},
		{[]c.Value{long, c.Float(1e300)}, c.KindAny},
		{[]c.Value{c.Decimal("1.5"), c.Float(1e-300)}, c.KindAny},
		{[]c.Value{c.Int(3), c.Bool(true)}, c.KindAny},
		{[]c.Value{c.Text("x"), c.Int(7)}, c.KindAny},
		{[]c.Value{c.Date(time.Time{}), c.Instant(time.Time{})}, c.KindAny},
	} {
		for range 2 {
			var inference c.Inference
			for _, v := range test.values {
				inference.Add(v)
			}
			if got := inference.Column("v").Kind; got != test.want {
				t.Errorf("%v get a column of %s, want %s", test.values, got, test.want)
			}
			slices.Reverse(test.values)
		}
	}
}
