package protocol

import (
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/connectors"
)

// fromString reads a value that travels as a JSON string.
func fromString(text string, column *connectors.Column) (connectors.Value, bool) {
	switch column.Kind {
	case connectors.KindText:
		return connectors.Text(text), true
	case connectors.KindTime:
		return connectors.Time(text), true
	case connectors.KindBytes:
		data, err := base64.StdEncoding.DecodeString(text)
		return connectors.Bytes(data), err == nil
	case connectors.KindDate, connectors.KindDateTime, connectors.KindInstant:
		return parseDate(text, column.Kind)
	case connectors.KindObjectID:
		if id, err := hex.DecodeString(text); err == nil && len(id) == 12 {
			return connectors.ObjectID([12]byte(id)), true
		}
	case connectors.KindBSON:
		return parseBSON(text)
	case connectors.KindFloat:
		if slices.Contains([]string{"NaN", "+Inf", "-Inf"}, text) {
			f, err := strconv.ParseFloat(text, 64)
			return connectors.Float(f), err == nil
		}
	case connectors.KindDecimal:
		return connectors.Decimal(text), slices.Contains([]string{"NaN", "Infinity", "-Infinity"}, text)
	default:
	}
	return connectors.Null(), false
}

// parseDate reads ISO 8601, in UTC if it has no zone.
func parseDate(text string, kind connectors.Kind) (connectors.Value, bool) {
	text = strings.Replace(strings.ToUpper(text), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, time.DateOnly, "2006-01-02T15:04:05", "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07", "2006-01-02T15:04Z07:00"} {
		t, err := time.ParseInLocation(layout, text, time.UTC)
		switch {
		case err != nil:
		case kind == connectors.KindInstant:
			return connectors.Instant(t), true
		case kind == connectors.KindDateTime:
			return connectors.DateTime(t, t.Location()), true
		default:
			return connectors.Date(t), t.Format("150405.999999999") == "000000"
		}
	}
	return connectors.Null(), false
}

func isFinerThanMicroseconds(dateTime string) bool {
	_, rest, _ := strings.Cut(dateTime, ".")
	fraction := strings.TrimSuffix(rest, strings.TrimLeft(rest, "0123456789"))
	return len(strings.TrimRight(fraction, "0")) > microseconds
}

// parseBSON reads a UUID or Extended JSON.
func parseBSON(text string) (connectors.Value, bool) {
	var document bson.Raw
	if id, err := uuid.Parse(text); err == nil && len(text) == connectors.UUIDLength {
		document, _ = bson.Marshal(bson.M{"v": bson.Binary{Subtype: bson.TypeBinaryUUID, Data: id[:]}}) // a binary always marshals
	} else if !strings.HasPrefix(text, `{"$`) || bson.UnmarshalExtJSON([]byte(`{"v":`+text+`}`), false, &document) != nil {
		return connectors.Null(), false
	}
	raw := document.Lookup("v")
	v := connectors.BSON(byte(raw.Type), raw.Value)
	return v, v.String() == text
}

// toString is the string that a value travels as, unless JSON has a type for it.
func toString(v connectors.Value) (text string, ok bool) {
	switch v.Kind() {
	case connectors.KindDateTime:
		return v.Time().Format(time.RFC3339Nano), true
	case connectors.KindFloat, connectors.KindDecimal:
		text = v.String()
		return text, strings.ContainsAny(text, "NI")
	default:
		if jsonType(v.Kind()) != "string" {
			return "", false
		}
		return v.String(), true
	}
}

// withZones gives v with each date-time as RFC 3339 text, and whether it had any.
func withZones(v connectors.Value) (connectors.Value, bool) {
	var r connectors.Record
	switch v.Kind() {
	case connectors.KindDateTime:
		text, _ := toString(v)
		return connectors.Text(text), true
	case connectors.KindObject:
		r = v.Object()
	case connectors.KindArray:
		r.Values = v.Array()
	default:
		return v, false
	}
	copied := false
	for i, element := range r.Values {
		if element, changed := withZones(element); changed {
			if !copied {
				r.Values, copied = slices.Clone(r.Values), true
			}
			r.Values[i] = element
		}
	}
	if !copied {
		return v, false
	} else if v.Kind() == connectors.KindArray {
		return connectors.Array(r.Values), true
	}
	return connectors.Object(r), true
}
