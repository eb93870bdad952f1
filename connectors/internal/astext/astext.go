// Package astext reads back what a target holds as text: rows as JSON, and the parts of a key in its name.
package astext

import (
	"encoding/base64"
	"encoding/hex"
	"strconv"
	"strings"
	"time"

	"tap/connectors"
)

var verbatim = connectors.JSONRules{Number: func(digits string) (connectors.Value, error) {
	if n, err := strconv.ParseInt(digits, 10, 64); err == nil {
		return connectors.Int(n), nil
	}
	return connectors.Decimal(digits), nil
}}

// ParseJSON keeps each number's digits, so that the value can be written again as it was.
func ParseJSON(text []byte) (connectors.Value, error) { return verbatim.Parse(text) }

// Row is a row as [ParseJSON] reads it back from [connectors.AppendJSON].
func Row(row connectors.Record) (connectors.Record, error) {
	v, err := ParseJSON(connectors.AppendJSON(nil, connectors.Object(row)))
	if err != nil {
		return connectors.Record{}, err
	}
	return v.Object(), nil
}

// Parse is the inverse of [connectors.Value.String] for a kind that JSON has no type for, with KindBSON
// for a UUID. For any other kind it gives the text. Text that is not of the kind gives a value that prints otherwise, or the text.
func Parse(kind connectors.Kind, text string) connectors.Value {
	switch kind {
	case connectors.KindTime:
		return connectors.Time(text)
	case connectors.KindBytes:
		raw, _ := base64.StdEncoding.DecodeString(text)
		return connectors.Bytes(raw)
	case connectors.KindObjectID:
		if raw, _ := hex.DecodeString(text); len(raw) == 12 {
			return connectors.ObjectID([12]byte(raw))
		}
	case connectors.KindBSON:
		if raw, _ := hex.DecodeString(strings.ReplaceAll(text, "-", "")); len(raw) == 16 {
			return connectors.UUID([16]byte(raw))
		}
	case connectors.KindDate:
		day, _ := time.Parse(time.DateOnly, text)
		return connectors.Date(day)
	case connectors.KindDateTime:
		wall, _ := time.Parse(time.RFC3339, text+"Z")
		return connectors.DateTime(wall, time.UTC)
	case connectors.KindInstant:
		instant, _ := time.Parse(time.RFC3339, text)
		return connectors.Instant(instant)
	default:
	}
	return connectors.Text(text)
}
