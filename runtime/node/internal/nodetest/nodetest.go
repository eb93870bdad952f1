// Package nodetest runs planned operators in tests, and holds them to the
// contract of package node.
package nodetest

import (
	"log/slog"
	"slices"
	"strings"
	"testing"

	"tap/connectors"
	"tap/runtime/node"
)

// Row reads a record from JSON.
func Row(t testing.TB, text string) connectors.Record {
	t.Helper()
	v, err := connectors.ParseJSON(text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return v.Object()
}

// Planned is what a planner returned.
type Planned struct {
	node.Op
	connectors.Findings
}

// Plan takes the results of a planner.
func Plan(op node.Op, findings connectors.Findings) Planned { return Planned{op, findings} }

// Run passes rows through one function of the operator. It fails the test if the
// plan has a problem, a row is changed, or a result does not fit a certain layout.
func (p Planned) Run(t testing.TB, event *node.Event, rows ...connectors.Record) ([]connectors.Record, error) {
	t.Helper()
	if err := p.Err(); err != nil {
		t.Fatalf("plan: %v", err)
	}
	f, err := p.NewFunc(node.Env{Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	var out []connectors.Record
	for _, row := range rows {
		before := row.String()
		if out, err = f(t.Context(), event, row, out); err != nil {
			return out, err
		}
		if row.String() != before {
			t.Errorf("the row %s was changed to %v", before, row)
		}
	}
	for _, row := range out {
		if !p.Out.Open && !fits(row, p.Out.Columns) {
			t.Errorf("%v does not fit the layout %s", row, Spell(p.Out.Columns))
		}
	}
	return out, nil
}

// Expect runs rows, and compares the results as JSON, with a space between them.
func (p Planned) Expect(t testing.TB, want string, rows ...connectors.Record) {
	t.Helper()
	out, err := p.Run(t, new(node.Event), rows...)
	got := make([]string, len(out))
	for i, row := range out {
		got[i] = row.String()
	}
	if err != nil || strings.Join(got, " ") != want {
		t.Errorf("got  %s, %v\nwant %s", strings.Join(got, " "), err, want)
	}
}

// ExpectRejection runs a row that must fail, and give no result.
func (p Planned) ExpectRejection(t testing.TB, want string, row connectors.Record) {
	t.Helper()
	if out, err := p.Run(t, new(node.Event), row); err == nil || len(out) > 0 || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, %v; want an error with %q", out, err, want)
	}
}

// ExpectProblem checks that planning failed with a message.
func (p Planned) ExpectProblem(t testing.TB, want string) {
	t.Helper()
	if err := p.Err(); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v; want a problem with %q", err, want)
	}
}

// ExpectWarning checks that planning succeeded with a warning.
func (p Planned) ExpectWarning(t testing.TB, want string) {
	t.Helper()
	if err := p.Err(); err != nil || !strings.Contains(strings.Join(p.Warnings, "\n"), want) {
		t.Errorf("got %v, %q; want only a warning with %q", err, p.Warnings, want)
	}
}

// ExpectColumns compares the results' columns as [Spell] writes them.
func (p Planned) ExpectColumns(t testing.TB, want string) {
	t.Helper()
	if got := Spell(p.Out.Columns); got != want {
		t.Errorf("got the columns %s\nwant            %s", got, want)
	}
}

// Spell writes columns as in "id:int tags:array?{name:text}", where ? means nullable.
func Spell(columns []connectors.Column) string {
	parts := make([]string, len(columns))
	for i, column := range columns {
		parts[i] = column.Name + ":" + column.Kind.String()
		if column.Nullable {
			parts[i] += "?"
		}
		if column.Fields != nil {
			parts[i] += "{" + Spell(column.Fields) + "}"
		}
	}
	return strings.Join(parts, " ")
}

// fits lets a row lack a nullable field, since that reads as null.
func fits(row connectors.Record, columns []connectors.Column) bool {
	var present []string
	for _, column := range columns {
		if row.Index(column.Name) >= 0 {
			present = append(present, column.Name)
		}
		if !fitsColumn(row.Get(column.Name), column) {
			return false
		}
	}
	return slices.Equal(present, row.Names)
}

func fitsColumn(v connectors.Value, column connectors.Column) bool {
	if v.IsNull() {
		return column.Nullable
	}
	ok := v.Kind() == column.Kind || column.Kind == connectors.KindAny
	if column.Fields != nil && !column.Open {
		_, _ = node.MapObjects(v, func(inner connectors.Record) (connectors.Record, error) {
			ok = ok && fits(inner, column.Fields)
			return inner, nil
		})
	}
	return ok
}

// Orders is the layout of a table with a looked-up object, a looked-up array
// and a JSON column.
func Orders() node.Layout {
	type columns = []connectors.Column
	return node.Layout{Source: "Shop.orders", Key: []string{"id"}, Columns: columns{
		{Name: "id", Kind: connectors.KindInt, Bits: 32},
		{Name: "status", Kind: connectors.KindText, Length: 20},
		{Name: "buyer", Kind: connectors.KindObject, Nullable: true, Fields: columns{
			{Name: "name", Kind: connectors.KindText}, {Name: "age", Kind: connectors.KindInt, Bits: 32},
		}},
		{Name: "items", Kind: connectors.KindArray, Fields: columns{
			{Name: "sku", Kind: connectors.KindText}, {Name: "qty", Kind: connectors.KindInt, Bits: 32},
		}},
		{Name: "extra", Kind: connectors.KindAny, Nullable: true},
	}}
}

// Order is a row of [Orders] with every field set.
func Order(t testing.TB) connectors.Record {
	return Row(t, `{"id":1,"status":"paid","buyer":{"name":"n","age":30},"items":[{"sku":"a","qty":2},{"sku":"b","qty":5}],"extra":{"tags":["x","y"],"n":1}}`)
}

// BareOrder is a row of [Orders] with nothing nested.
func BareOrder(t testing.TB) connectors.Record {
	return Row(t, `{"id":2,"status":"new","buyer":null,"items":[],"extra":null}`)
}

// Unknown is the layout of rows about which nothing is known.
func Unknown() node.Layout { return node.Layout{Source: "Docs.things", Open: true} }
