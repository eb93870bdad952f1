package sqltarget

import (
	"slices"
	"time"

	"tap/connectors"
)

// ReadAs lists what a strictly typed column may store that a join would take for
// v. zone is that of zoneless date-times. A date comes as its clock reading in
// UTC, and only from the years 0 to 9999.
func ReadAs(of connectors.Column, v connectors.Value, zone *time.Location) []connectors.Value {
	isText := func(kind connectors.Kind) bool { return kind == connectors.KindText || kind == connectors.KindTime }
	switch kind := v.Kind(); {
	case of.Kind.IsNumber() && kind.IsNumber():
		if number, err := Fit(v, &of, nil); err == nil {
			return []connectors.Value{number}
		} else if text := Shortest(v); of.Kind != connectors.KindInt && text == "NaN" { // which a column of any size may hold
			return []connectors.Value{connectors.Decimal(text)}
		}
	case of.Kind == connectors.KindDateTime && kind.IsDate():
		return clockReadings(v, zone)
	case of.Kind.IsDate() && kind.IsDate():
		return clockReadings(v, time.UTC)
	case isText(of.Kind) && isText(kind):
		return []connectors.Value{connectors.Text(v.Text())}
	case of.Kind == kind:
		return []connectors.Value{v}
	}
	return nil
}

// clockReadings tries the zone's offsets on both sides of an instant, since a
// reading that the zone skips is taken by either.
func clockReadings(v connectors.Value, zone *time.Location) (readings []connectors.Value) {
	instant := time.UnixMicro(v.UnixMicro()).UTC()
	for days := -1; days <= 1; days++ {
		_, offset := instant.AddDate(0, 0, days).In(zone).Zone()
		wall := instant.Add(time.Duration(offset) * time.Second)
		if reading := connectors.Instant(wall); wall.Year() >= 0 && wall.Year() <= 9999 && !slices.Contains(readings, reading) {
			readings = append(readings, reading)
		}
	}
	return readings
}
