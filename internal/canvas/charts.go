package canvas

import (
	"math"
	"slices"
	"strings"
)

// Bar is width columns, filled to a fraction. It is full only at 1.
func Bar(fraction float64, width int) string {
	width = max(width, 0)
	filled := int(min(max(fraction, 0), 1) * float64(width))
	return strings.Repeat("█", filled) + strings.Repeat("░", width-filled)
}

// Sparkline is width columns that end with the latest values, scaled to the
// highest of them. The lowest mark means zero, and nothing else does.
func Sparkline(values []float64, width int) string {
	marks := []rune("▁▂▃▄▅▆▇█")
	width = max(width, 0)
	values = Latest(values, width)
	line, peak := []rune(strings.Repeat(" ", width-len(values))), Peak(values)
	for _, value := range values {
		level := 0
		if value > 0 {
			level = int(math.Ceil(value / peak * float64(len(marks)-1)))
		}
		line = append(line, marks[level])
	}
	return string(line)
}

// Latest is the last n of values, or all of them.
func Latest(values []float64, n int) []float64 { return values[max(0, len(values)-n):] }

// Peak is the highest of values, or zero.
func Peak(values []float64) float64 {
	if len(values) == 0 {
		return 0
	}
	return slices.Max(values)
}
