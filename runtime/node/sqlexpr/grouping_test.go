package sqlexpr

import (
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"tap/connectors"
	"tap/internal/expect"
	"tap/internal/testserver"
	"tap/runtime/graph"
	"tap/runtime/node"
)

func compileKey(t *testing.T, text string, in node.Layout) Field {
	t.Helper()
	g, findings, _ := Group(&graph.Expressions{Fields: []graph.Expression{{Name: "x", SQL: text}}}, nil, in)
	if err := findings.Err(); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return g.Keys[0]
}

func TestDatesAreFormattedAndNumberedAsInMySQL(t *testing.T) {
	const format = "%a %b %c %D %d %e %f %H %h %I %i %j %k %l %M %m %p %r %S %s %T %U %u %V %v %W %w %X %x %Y %y %% %é%"
	expressions := []string{"date_format(d, '" + format + "')", "quarter(d)", "week(d)"}
	for mode := range 8 {
		expressions = append(expressions, fmt.Sprintf("week(d, %d)", mode))
	}
	var fields []Field
	for _, text := range expressions {
		fields = append(fields, compileKey(t, text, node.Layout{Columns: []connectors.Column{{Name: "d", Kind: connectors.KindDateTime}}}))
	}
	query := "SELECT CONCAT_WS('|', " + strings.Join(expressions, ", ") + ") FROM (SELECT CAST(? AS DATETIME(6)) AS d) AS one"
	database := testserver.MySQL(t)
	for year := 2000; year < 2028; year++ {
		for _, day := range []int{-5, -3, -2, -1, 0, 1, 2, 3, 4, 5, 7, 13 * (year - 1999)} {
			moment := time.Date(year, time.January, day, year%24, 5, 9, 1000*year, time.UTC)
			var want string
			expect.NoError(t, database.DB.QueryRow(query, moment.Format("2006-01-02 15:04:05.000000")).Scan(&want))
			var got []string
			for _, field := range fields {
				v, err := field.Eval(connectors.Record{}.With("d", connectors.DateTime(moment, time.UTC)))
				expect.NoError(t, err)
				expect.Equal(t, holds(field.Column, v), true)
				got = append(got, v.String())
			}
			expect.Equal(t, strings.Join(got, "|"), want)
		}
	}
}

func holds(column connectors.Column, v connectors.Value) bool {
	switch v.Kind() {
	case connectors.KindNull:
		return column.Nullable
	case connectors.KindText:
		return column.Kind == v.Kind() && (column.Length == 0 || int64(utf8.RuneCountInString(v.Text())) <= column.Length)
	case connectors.KindDecimal:
		whole, fraction, _ := strings.Cut(strings.TrimLeft(v.Text(), "-0"), ".")
		return column.Kind == v.Kind() && (column.Precision == 0 || len(whole) <= column.Precision-column.Scale && len(fraction) == column.Scale)
	default:
		return column.Kind == v.Kind() || column.Kind == connectors.KindAny
	}
}

func TestAnExpressionsColumnHoldsItsValues(t *testing.T) {
	type column = connectors.Column
	number, moment := connectors.Decimal, time.Date(2024, time.January, 31, 12, 0, 0, 0, time.UTC)
	columns := []struct {
		column
		values []connectors.Value
	}{
		{column{Name: "a", Kind: connectors.KindInt, Bits: 32}, []connectors.Value{connectors.Int32(0), connectors.Int32(3), connectors.Int32(-1 << 31)}},
		{column{Name: "b", Kind: connectors.KindInt}, []connectors.Value{connectors.Int(-1), connectors.Int(-1 << 63), connectors.Int(1<<63 - 1)}},
		{column{Name: "flag", Kind: connectors.KindBool}, []connectors.Value{connectors.Bool(true), connectors.Bool(false)}},
		{column{Name: "huge", Kind: connectors.KindInt, Unsigned: true}, []connectors.Value{connectors.Uint(1<<64 - 1)}},
		{column{Name: "price", Kind: connectors.KindDecimal, Precision: 4, Scale: 2}, []connectors.Value{number("99.99"), number("-0.01"), number("0.00")}},
		{column{Name: "wide", Kind: connectors.KindDecimal}, []connectors.Value{number("0.333333333333333"), number("10")}},
		{column{Name: "ratio", Kind: connectors.KindFloat}, []connectors.Value{connectors.Float(0.1), connectors.Float(0)}},
		{column{Name: "s", Kind: connectors.KindText, Length: 3}, []connectors.Value{connectors.Text("aéa"), connectors.Text("")}},
		{column{Name: "u", Kind: connectors.KindText, Nullable: true}, []connectors.Value{connectors.Text("a long one"), connectors.Null()}},
		{column{Name: "born", Kind: connectors.KindDate}, []connectors.Value{connectors.Date(moment)}},
		{column{Name: "at", Kind: connectors.KindDateTime}, []connectors.Value{connectors.DateTime(moment, time.UTC)}},
		{column{Name: "stamp", Kind: connectors.KindInstant}, []connectors.Value{connectors.Instant(moment)}},
		{column{Name: "clock", Kind: connectors.KindTime}, []connectors.Value{connectors.Time("08:30:00")}},
	}
	g, rows := newGenerator(3), make([]connectors.Record, 20)
	var layout node.Layout
	for _, c := range columns {
		layout.Columns = append(layout.Columns, c.column)
		for i := range rows {
			rows[i] = rows[i].With(c.Name, c.values[g.random.IntN(len(c.values))])
		}
	}
	for i := range 3000 {
		text := g.expand(g.pick("int", "exact", "float", "text", "date", "cond"), 1+i%3)
		field := compileKey(t, text, layout)
		for _, row := range rows {
			if v, err := field.Eval(row); err == nil && !holds(field.Column, v) {
				t.Fatalf("%s gives the %s %s, and its column is %+v", text, v.Kind(), v, field.Column)
			}
		}
	}
}
