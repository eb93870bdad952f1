package connectortest

import (
	"encoding/base64"
	"slices"
	"testing"
	"time"

	"tap/connectors"
	"tap/internal/expect"
)

const sqlDateTime = "2006-01-02 15:04:05.999999"

// Row makes a record from names that alternate with values. A value is a
// [connectors.Value], nil, a bool, an int, a float64, a string, bytes or a time.
func Row(pairs ...any) connectors.Record {
	var row connectors.Record
	for pair := range slices.Chunk(pairs, 2) {
		row.Names = append(row.Names, pair[0].(string))
		row.Values = append(row.Values, valueOf(pair[1]))
	}
	return row
}

// JSONRow reads a row that a database holds as JSON, for [Database.Rows]. The suite's column of bytes is base64 there.
func JSONRow(t testing.TB, text string) connectors.Record {
	t.Helper()
	v, err := connectors.ParseExactJSON(text)
	expect.NoError(t, err)
	row := v.Object()
	if raw := row.Get("raw"); !raw.IsNull() {
		decoded, err := base64.StdEncoding.DecodeString(raw.Text())
		expect.NoError(t, err)
		row = row.With("raw", connectors.Bytes(decoded))
	}
	return row
}

func keyOf(parts ...any) connectors.Key {
	key := make(connectors.Key, len(parts))
	for i, part := range parts {
		key[i] = valueOf(part)
	}
	return key
}

func intColumn(name string) connectors.Column {
	return connectors.Column{Name: name, Kind: connectors.KindInt, Bits: 64}
}

func textColumn(name string) connectors.Column {
	return connectors.Column{Name: name, Kind: connectors.KindText, Length: 100}
}

func dateTimeColumn(name string) connectors.Column {
	return connectors.Column{Name: name, Kind: connectors.KindDateTime, Scale: 6}
}

// tableOf keys a table on its first keyColumns columns. The others are nullable.
func tableOf(name string, keyColumns int, columns ...connectors.Column) connectors.Table {
	for i := keyColumns; i < len(columns); i++ {
		columns[i].Nullable = true
	}
	return connectors.Table{Name: name, Columns: columns, Key: connectors.ColumnNames(columns[:keyColumns])}
}

// noonAnd is a date-time shortly after a fixed noon.
func noonAnd(later time.Duration) connectors.Value {
	return connectors.DateTime(time.Date(2024, 2, 29, 12, 0, 0, 0, time.UTC).Add(later), time.UTC)
}

// typedTable has a column of each common kind, after a key of the given name.
func typedTable(key string) connectors.Table {
	return tableOf("typed", 1, intColumn(key), intColumn("whole"), textColumn("words"), dateTimeColumn("moment"),
		connectors.Column{Name: "fraction", Kind: connectors.KindFloat, Bits: 64},
		connectors.Column{Name: "amount", Kind: connectors.KindDecimal, Precision: 12, Scale: 2},
		connectors.Column{Name: "flag", Kind: connectors.KindBool},
		connectors.Column{Name: "raw", Kind: connectors.KindBytes, Length: 100},
		connectors.Column{Name: "day", Kind: connectors.KindDate},
		connectors.Column{Name: "nested", Kind: connectors.KindObject},
	)
}

// typedRows fill a [typedTable], with ids from firstID up.
func typedRows(key string, firstID int) []connectors.Record {
	list := connectors.Array([]connectors.Value{connectors.Int(1<<53 + 1), connectors.Text("two")})
	return []connectors.Record{
		Row(key, firstID, "whole", 1<<63-1, "words", "größe 订单 🙂 'a' \"b\" \\ \n", "moment", noonAnd(123*time.Millisecond),
			"fraction", 0.30000000000000004, "amount", connectors.Decimal("-1234567890.25"), "flag", true,
			"raw", []byte{0, 0xff, '\'', 0}, "day", connectors.Date(noonAnd(0).Time()),
			"nested", connectors.Object(Row("list", list))),
		Row(key, firstID+1, "whole", -1<<63, "words", "", "moment", noonAnd(-70*365*24*time.Hour),
			"fraction", -2.5e-300, "amount", connectors.Decimal("0.05"), "flag", false,
			"raw", []byte{0}, "day", connectors.Date(time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC)),
			"nested", connectors.Object(Row())),
		Row(key, firstID+2, "whole", nil, "words", nil, "moment", nil, "fraction", nil, "amount", nil, "flag", nil,
			"raw", nil, "day", nil, "nested", nil),
	}
}

// expectRows compares rows in any order.
func (f *fixture) expectRows(what string, got, want []connectors.Record) {
	f.Helper()
	extra := slices.Clone(got)
	for _, row := range want {
		i := slices.IndexFunc(extra, func(candidate connectors.Record) bool { return sameRow(candidate, row) })
		if i < 0 {
			f.Fatalf("%s: lacks %v\n got: %.300v\nwant: %.300v", what, row, got, want)
		}
		extra = slices.Delete(extra, i, i+1)
	}
	if len(extra) > 0 {
		f.Fatalf("%s: also has %.300v", what, extra)
	}
}

// sameRow compares content, and takes a missing field for null.
func sameRow(got, want connectors.Record) bool {
	return !slices.ContainsFunc(slices.Concat(got.Names, want.Names), func(name string) bool {
		return !sameContent(got.Get(name), want.Get(name))
	})
}

// sameContent allows for the kinds that a database lacks.
func sameContent(got, want connectors.Value) bool {
	if got.Kind() == connectors.KindText || got.Kind() == connectors.KindBytes {
		got = parseLike(want.Kind(), got.Text())
	}
	if want.Kind() == connectors.KindBool && got.Kind() == connectors.KindInt {
		got = connectors.Bool(got.Int() != 0)
	}
	return connectors.Key{got}.ID() == connectors.Key{want}.ID()
}

// parseLike reads text as a value of the given kind, where it can.
func parseLike(kind connectors.Kind, text string) connectors.Value {
	switch {
	case kind == connectors.KindBytes:
		return connectors.Bytes([]byte(text))
	case kind.IsDate():
		for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", sqlDateTime, sqlDateTime + "Z07:00", time.DateOnly} {
			if t, err := time.Parse(layout, text); err == nil {
				return connectors.Instant(t)
			}
		}
	case kind != connectors.KindText && kind != connectors.KindNull:
		if v, err := connectors.ParseJSON(text); err == nil {
			return v
		}
	}
	return connectors.Text(text)
}
