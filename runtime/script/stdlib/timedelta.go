package stdlib

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"
)

const (
	microsPerDay = 86400_000_000
	// maxDeltaDays spans the whole calendar, and keeps sums far from overflow.
	maxDeltaDays = 4_000_000
)

// timeDelta is Python's timedelta, in microseconds.
type timeDelta int64

func newTimeDelta(c call) (starlark.Value, error) {
	var days, seconds, micros, millis, minutes, hours, weeks number
	err := c.unpack("days?", &days, "seconds?", &seconds, "microseconds?", &micros, "milliseconds?", &millis,
		"minutes?", &minutes, "hours?", &hours, "weeks?", &weeks)
	if err != nil {
		return nil, err
	}
	return deltaOf(float64((((weeks*7+days)*24+hours)*60+minutes)*60e6 + seconds*1e6 + millis*1e3 + micros))
}

func deltaOf(micros float64) (starlark.Value, error) {
	if !(math.Abs(micros) <= maxDeltaDays*microsPerDay) {
		return nil, fmt.Errorf("a timedelta holds at most %d days", maxDeltaDays)
	}
	return timeDelta(math.RoundToEven(micros)), nil
}

// Seconds is the length of v, if it is a timedelta.
func Seconds(v starlark.Value) (seconds float64, isDelta bool) {
	d, isDelta := v.(timeDelta)
	return float64(d) / 1e6, isDelta
}

func (d timeDelta) Type() string          { return "timedelta" }
func (d timeDelta) Freeze()               {}
func (d timeDelta) Truth() starlark.Bool  { return d != 0 }
func (d timeDelta) Hash() (uint32, error) { return uint32(d), nil }
func (d timeDelta) AttrNames() []string {
	return []string{"days", "microseconds", "seconds", "total_seconds"}
}

// rest is the microseconds after the whole days, which is never negative.
func (d timeDelta) rest() int64 { return (int64(d)%microsPerDay + microsPerDay) % microsPerDay }
func (d timeDelta) days() int64 { return (int64(d) - d.rest()) / microsPerDay }

func (d timeDelta) String() string {
	seconds := d.rest() / 1e6
	text := fmt.Sprintf("%d:%02d:%02d", seconds/3600, seconds/60%60, seconds%60)
	if micros := d.rest() % 1e6; micros != 0 {
		text += fmt.Sprintf(".%06d", micros)
	}
	switch d.days() {
	case 0:
		return text
	case 1, -1:
		return fmt.Sprintf("%d day, %s", d.days(), text)
	default:
		return fmt.Sprintf("%d days, %s", d.days(), text)
	}
}

func (d timeDelta) Attr(name string) (starlark.Value, error) {
	switch name {
	case "days":
		return starlark.MakeInt64(d.days()), nil
	case "seconds":
		return starlark.MakeInt64(d.rest() / 1e6), nil
	case "microseconds":
		return starlark.MakeInt64(d.rest() % 1e6), nil
	case "total_seconds":
		return getter(name, func() starlark.Value { return starlark.Float(d) / 1e6 }), nil
	default:
		return nil, NoAttr(d.Type(), name, d.AttrNames())
	}
}

func (d timeDelta) Cmp(other starlark.Value, _ int) (int, error) {
	return cmp.Compare(d, other.(timeDelta)), nil
}

func (d timeDelta) Unary(op syntax.Token) (starlark.Value, error) {
	if op == syntax.MINUS {
		return -d, nil
	}
	return nil, nil
}

func (d timeDelta) Binary(op syntax.Token, operand starlark.Value, side starlark.Side) (starlark.Value, error) {
	other, isDelta := operand.(timeDelta)
	factor, isNumber := starlark.AsFloat(operand)
	switch {
	case isDelta && op == syntax.PLUS:
		return deltaOf(float64(d + other))
	case isDelta && op == syntax.MINUS:
		return deltaOf(float64(d - other))
	case isNumber && op == syntax.STAR:
		return deltaOf(float64(d) * factor)
	case op != syntax.SLASH || side == starlark.Right || !isDelta && !isNumber:
		return nil, nil
	case !bool(operand.Truth()):
		return nil, errors.New("division by zero")
	case isDelta:
		return starlark.Float(d) / starlark.Float(other), nil
	default:
		return deltaOf(float64(d) / factor)
	}
}
