package sqlexpr

import (
	"bytes"
	"math"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
	"tap/runtime/node/internal/nodetest"
)

func expectAscending(t *testing.T, text string, rows ...connectors.Record) {
	t.Helper()
	order, findings := OrderBy(text, nodetest.Unknown())
	expect.NoError(t, findings.Err())
	var last []byte
	for i, row := range rows {
		key, err := order.AppendKey(nil, row)
		expect.NoError(t, err)
		if i > 0 && (bytes.Compare(last, key) >= 0 || bytes.HasPrefix(key, last)) {
			t.Errorf("%s: %s does not follow %s", text, row, rows[i-1])
		}
		last = key
	}
}

func TestKeysSortAsTheOrderSays(t *testing.T) {
	for text, sorted := range map[string][]string{
		"a":                           {`{}`, `{"a":-2}`, `{"a":false}`, `{"a":0.5}`, `{"a":true}`, `{"a":10}`},
		"a DESC":                      {`{"a":"b"}`, `{"a":"ab"}`, `{"a":"a"}`, `{"a":""}`, `{}`},
		"a asc nulls last":            {`{"a":1}`, `{"a":2}`, `{}`},
		"a desc NULLS FIRST":          {`{}`, `{"a":2}`, `{"a":1}`},
		"mod(a, 2) desc, lower(b.c) ": {`{"a":3,"b":{"c":"x"}}`, `{"a":1,"b":{"c":"Y"}}`, `{"a":4}`},
	} {
		var rows []connectors.Record
		for _, row := range sorted {
			rows = append(rows, nodetest.Row(t, row))
		}
		expectAscending(t, text, rows...)
	}
	row := func(v connectors.Value) connectors.Record { return connectors.Record{}.With("a", v) }
	expectAscending(t, "a", row(connectors.Time("-01:00:00")), row(connectors.Time("23:00:00")), row(connectors.Time("100:00:00")))
	expectAscending(t, "a", row(connectors.JSONNull()), row(connectors.Float(math.Inf(1))), row(connectors.Decimal("NaN")))
}

func TestBadOrdersAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"":             "the order lacks a field",
		"a,":           "the order lacks a field",
		"1 desc":       "the same for every row",
		"order by a":   "leave out the words ORDER BY",
		"a descending": `syntax error at "descending"`,
	} {
		_, findings := OrderBy(text, nodetest.Unknown())
		expect.Error(t, findings.Err(), want)
	}
}
