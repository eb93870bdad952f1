package kafka

import (
	"cmp"
	"math/big"
	"strconv"
	"strings"
	"time"

	"tap/connectors"
)

var sourceFields = []string{"connector", "name", "ts_ms", "snapshot", "db", "table"}

// appendEnvelope writes a change as Debezium's JSON converter does with schemas.enable=false.
func (c codec) appendEnvelope(dst, key []byte, write connectors.Write, now time.Time) []byte {
	event := cmp.Or(write.Event, &connectors.Event{})
	op := "rcud"[write.Op]
	dst = append(dst, `{"before":`...)
	switch {
	case event.Before.Names != nil:
		dst = c.appendRow(dst, event.Before)
	case write.Delete && isObject(key):
		dst = append(dst, key...)
	default:
		dst = append(dst, "null"...)
	}
	dst = append(dst, `,"after":`...)
	if write.Delete {
		dst, op = append(dst, "null"...), 'd'
	} else {
		dst = c.appendRow(dst, write.Row)
	}
	source := []connectors.Value{
		connectors.Text("tap"), connectors.Text(strings.TrimRight(c.prefix, "._-")), connectors.Int(cmp.Or(event.Committed, now).UnixMilli()),
		connectors.Text(strconv.FormatBool(op == 'r')), textOrNull(event.DataSource), textOrNull(event.Table),
	}
	dst = connectors.AppendJSON(append(dst, `,"source":`...), connectors.Object(connectors.Record{Names: sourceFields, Values: source}))
	dst = append(append(dst, `,"op":"`...), op)
	dst = strconv.AppendInt(append(dst, `","ts_ms":`...), now.UnixMilli(), 10)
	return append(dst, `,"transaction":null}`...)
}

func isObject(text []byte) bool {
	v, err := connectors.ParseJSON(string(text))
	return err == nil && v.Kind() == connectors.KindObject
}

func textOrNull(text string) connectors.Value {
	if text == "" {
		return connectors.Null()
	}
	return connectors.Text(text)
}

func withoutBefore(write connectors.Write) connectors.Write {
	if write.Event != nil {
		event := *write.Event
		event.Before, write.Event = connectors.Record{}, &event
	}
	return write
}

// debeziumValue converts as decimal.handling.mode=string and time.precision.mode=adaptive_time_microseconds do.
func debeziumValue(v connectors.Value, column connectors.Column) connectors.Value {
	const microsPerDay = 24 * 60 * 60 * 1e6
	if isJSON(column) && !v.IsSQLNull() {
		return connectors.Text(string(connectors.AppendJSON(nil, v)))
	}
	switch v.Kind() {
	case connectors.KindDecimal:
		return connectors.Text(v.Text())
	case connectors.KindDate:
		return connectors.Int(v.ClockMicro() / microsPerDay)
	case connectors.KindDateTime:
		if column.Kind == connectors.KindDateTime && column.Scale <= 3 {
			return millis(v.ClockMicro())
		}
		return connectors.Int(v.ClockMicro())
	case connectors.KindTime:
		return clockMicros(v)
	case connectors.KindObject, connectors.KindArray:
		return mapNested(v, func(name string, inner connectors.Value) connectors.Value {
			if v.Kind() == connectors.KindArray {
				return debeziumValue(inner, column)
			}
			return debeziumValue(inner, columnOf(column.Fields, name))
		})
	default:
		return v
	}
}

// isJSON is true of a SQL database's column, and not of a document's field.
func isJSON(column connectors.Column) bool {
	return column.Driver != "" && (strings.EqualFold(column.Native, "json") || strings.EqualFold(column.Native, "jsonb"))
}

// millis keeps as a fraction any digits that a script has put beyond those of the column.
func millis(micros int64) connectors.Value {
	if micros%1000 == 0 {
		return connectors.Int(micros / 1000)
	}
	return connectors.Decimal(big.NewRat(micros, 1000).FloatString(3))
}

// clockMicros leaves as text a time that has a zone.
func clockMicros(v connectors.Value) connectors.Value {
	text := strings.Replace(strings.Replace(v.Text(), ":", "h", 1), ":", "m", 1) + "s"
	if span, err := time.ParseDuration(text); err == nil && strings.Count(v.Text(), ":") == 2 {
		return connectors.Int(span.Microseconds())
	}
	return v
}
