package storage

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

// safeLength is that of the longest number that the server's JSON parser reads exactly: 15 digits and a point.
const safeLength = 16

// Document gives v for a JSON column: its text, or an array of the arguments of
// JSON_REPLACE. The server's JSON parser misreads the last digit of a long
// float, so each of those is set again by its path. A long decimal that is the whole
// value is set as a DECIMAL. Any other that no double equals becomes a string, which keeps its digits.
func Document(v connectors.Value) connectors.Value {
	if exact, ok := longDecimal(v); ok {
		return connectors.Array([]connectors.Value{connectors.Text("0"), connectors.Text("$"), exact})
	}
	var d document
	text := connectors.Text(string(connectors.AppendJSON(nil, d.visit(v))))
	if d.patches == nil {
		return text
	}
	return connectors.Array(append([]connectors.Value{text}, d.patches...))
}

// longDecimal spells a decimal that the JSON parser may round, if a DECIMAL holds it.
func longDecimal(v connectors.Value) (connectors.Value, bool) {
	if v.Kind() != connectors.KindDecimal || parsesExactly(v.Text()) {
		return v, false
	}
	text := sqltarget.Shortest(v)
	whole, fraction, _ := strings.Cut(strings.TrimPrefix(text, "-"), ".")
	return connectors.Decimal(text), !strings.ContainsAny(text, "NI") && len(fraction) <= maxScale && len(whole)+len(fraction) <= maxPrecision
}

// checkLoneNumber refuses a number that would be a JSON column's whole value, and a string.
func checkLoneNumber(v connectors.Value) error {
	if v.Kind() != connectors.KindDecimal || strings.ContainsAny(v.Text(), "NI") {
		return nil
	}
	if _, ok := longDecimal(v); ok || new(document).visit(v).Kind() != connectors.KindText {
		return nil
	}
	return errors.New("neither a DOUBLE nor a DECIMAL has its digits")
}

func parsesExactly(number string) bool {
	_, err := strconv.ParseInt(number, 10, 64)
	return err == nil || len(number) <= safeLength && !strings.ContainsAny(number, "eE")
}

type document struct {
	// path holds the names and positions that lead to the value being visited.
	path    []connectors.Value
	patches []connectors.Value
}

func (d *document) visit(v connectors.Value) connectors.Value {
	switch v.Kind() {
	case connectors.KindObject:
		object := v.Object()
		object.Values = d.visitAll(object.Values, func(i int) connectors.Value { return connectors.Text(object.Names[i]) })
		return connectors.Object(object)
	case connectors.KindArray:
		return connectors.Array(d.visitAll(v.Array(), func(i int) connectors.Value { return connectors.Int(int64(i)) }))
	case connectors.KindFloat, connectors.KindDecimal:
		return d.visitNumber(v)
	default:
		return v
	}
}

func (d *document) visitAll(values []connectors.Value, step func(int) connectors.Value) []connectors.Value {
	visited := make([]connectors.Value, len(values))
	for i, v := range values {
		d.path = append(d.path, step(i))
		visited[i] = d.visit(v)
		d.path = d.path[:len(d.path)-1]
	}
	return visited
}

func (d *document) visitNumber(v connectors.Value) connectors.Value {
	text := v.String()
	if parsesExactly(text) {
		return v
	}
	float, err := sqltarget.Fit(v, &connectors.Column{Kind: connectors.KindFloat}, nil)
	if err != nil || math.IsInf(float.Float(), 0) || math.IsNaN(float.Float()) {
		return connectors.Text(text)
	}
	path := sqltarget.List(d.path, "", func(step connectors.Value) string {
		if step.Kind() == connectors.KindInt {
			return "[" + step.String() + "]"
		}
		return "." + string(connectors.AppendJSON(nil, step))
	})
	d.patches = append(d.patches, connectors.Text("$"+path), float)
	return connectors.Int(0)
}
