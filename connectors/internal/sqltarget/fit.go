package sqltarget

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"tap/connectors"
)

var errKind = errors.New("the types differ")

// Fit gives v, which is not null, in the column's kind, or says why that would
// lose something. zone is the zone of the target's zoneless date-times.
func Fit(v connectors.Value, column *connectors.Column, zone *time.Location) (connectors.Value, error) {
	switch column.Kind {
	case connectors.KindBool:
		return fitBool(v)
	case connectors.KindInt:
		return fitInteger(v, column)
	case connectors.KindFloat:
		return fitFloat(v, column)
	case connectors.KindDecimal:
		return fitDecimal(v, column)
	case connectors.KindText:
		return fitText(v, column)
	case connectors.KindBytes:
		return fitBytes(v, column)
	case connectors.KindDate, connectors.KindDateTime, connectors.KindInstant:
		return fitDate(v, column, zone)
	case connectors.KindTime:
		return fitTime(v, column)
	case connectors.KindAny, v.Kind():
		return v, nil
	default:
		return v, errKind
	}
}

func fitBool(v connectors.Value) (connectors.Value, error) {
	if v.Kind() == connectors.KindBool || v.Kind() == connectors.KindInt && v.Int()>>1 == 0 {
		return connectors.Bool(v.Bool()), nil
	}
	return v, errKind
}

func fitText(v connectors.Value, column *connectors.Column) (connectors.Value, error) {
	if v.Kind() == connectors.KindBytes {
		return v, errKind
	}
	text := v.String()
	if limit := column.Length; limit > 0 && int64(len(text)) > limit && int64(utf8.RuneCountInString(text)) > limit {
		return v, fmt.Errorf("it has more than %d characters", limit)
	}
	return connectors.Text(text), nil
}

func fitBytes(v connectors.Value, column *connectors.Column) (connectors.Value, error) {
	if id, ok := v.UUID(); ok {
		v = connectors.Bytes([]byte(id))
	}
	if v.Kind() != connectors.KindBytes {
		return v, errKind
	}
	if column.Length > 0 && int64(len(v.Text())) > column.Length {
		return v, fmt.Errorf("it has more than %d bytes", column.Length)
	}
	return v, nil
}

func fitDate(v connectors.Value, column *connectors.Column, zone *time.Location) (connectors.Value, error) {
	if !v.Kind().IsDate() {
		return v, errKind
	}
	if column.Kind == v.Kind() && InCommonYears(v) && FitsScale(v, column.Scale) {
		return v, nil
	}
	t, fitted := v.Time(), v
	switch {
	case column.Kind == v.Kind():
	case column.Kind == connectors.KindDate:
		fitted = connectors.Date(t)
		if t.Format("150405.999999") != "000000" {
			return v, errors.New("it has a time of day")
		}
	case column.Kind == connectors.KindInstant:
		fitted = connectors.Instant(t)
	case v.Kind() == connectors.KindDate:
		fitted = connectors.DateTime(t, zone)
	default:
		fitted = connectors.DateTime(t.In(zone), zone)
		if fitted.UnixMicro() != v.UnixMicro() {
			return v, fmt.Errorf("the clocks of %s show that time twice", zone)
		}
	}
	if year := fitted.Time().Year(); year < 0 || year > 9999 {
		return v, errors.New("its year is not between 0 and 9999")
	}
	if !FitsScale(v, column.Scale) {
		return v, fractionError(column)
	}
	return fitted, nil
}

func fractionError(column *connectors.Column) error {
	return fmt.Errorf("its seconds have more than %d decimal places", column.Scale)
}

var timePattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^-?\d{2,3}:[0-5]\d:[0-5]\d(\.\d+)?$`) })

// fitTime takes text too, which is how a database with no such type holds a time.
func fitTime(v connectors.Value, column *connectors.Column) (connectors.Value, error) {
	if v.Kind() != connectors.KindTime && v.Kind() != connectors.KindText {
		return v, errKind
	}
	if !timePattern().MatchString(v.Text()) {
		return v, errors.New("it is not written as HH:MM:SS")
	}
	if _, fraction, _ := strings.Cut(v.Text(), "."); len(strings.TrimRight(fraction, "0")) > column.Scale {
		return v, fractionError(column)
	}
	return connectors.Time(v.Text()), nil
}
