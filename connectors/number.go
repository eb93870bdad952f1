package connectors

import (
	"math"
	"math/big"
	"strconv"
)

// PlainNumber gives equal numbers of any kind one text, with no exponent and no trailing
// zeros, for a target that holds keys as text. It reports false unless v is a finite number.
func PlainNumber(v Value) (text string, finite bool) {
	switch v.Kind() {
	case KindInt, KindUint:
		return v.String(), true
	case KindFloat:
		digits := -1
		if v.Float() == math.Trunc(v.Float()) {
			digits = 0 // the shortest form would round a large integer
		}
		text = strconv.FormatFloat(v.Float(), 'f', digits, 64)
	case KindDecimal:
		text = v.Text()
	default:
		return "", false
	}
	exact, finite := new(big.Rat).SetString(text)
	if !finite {
		return "", false
	}
	digits, _ := exact.FloatPrec()
	return exact.FloatString(digits), true
}
