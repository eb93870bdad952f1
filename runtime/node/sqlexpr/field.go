package sqlexpr

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"

	"tap/connectors"
	"tap/runtime/node"
)

func (c *compiler) field(name *ast.ColumnName) *expr {
	// The parser splits only a path with spaces around its dots.
	path := strings.Join(slices.DeleteFunc([]string{name.Schema.O, name.Table.O, name.Name.O}, func(part string) bool { return part == "" }), ".")
	e := &expr{label: strconv.Quote(path), eval: fieldReader(path, connectors.ColumnIndex(c.layout.Columns, path))}
	var findings connectors.Findings
	column, found := c.layout.Require(path, &findings)
	for _, problem := range findings.Problems {
		c.refuse(problem)
	}
	for _, warning := range findings.Warnings {
		if !slices.Contains(c.findings.Warnings, warning) {
			c.findings.Warn("%s", warning)
		}
	}
	if column.IsPadded() {
		read := e.eval
		c.unpads, e.padded = true, true
		e.eval = func(row connectors.Record) (connectors.Value, error) {
			v, err := read(row)
			return connectors.Unpad(v), err
		}
	}
	trail, certain := c.layout.Trail(path)
	if !certain {
		return e
	}
	if found {
		e.class, trail = classOf(column.Kind), trail[:len(trail)-1]
	}
	if i := slices.IndexFunc(trail, func(c connectors.Column) bool { return c.Kind == connectors.KindArray }); i >= 0 {
		return c.refuse(errThroughArray(path, trail[i].Name))
	}
	return e
}

// fieldReader looks first at the position where the layout has the field.
func fieldReader(path string, position int) evaluator {
	return func(row connectors.Record) (connectors.Value, error) {
		if position >= 0 && position < len(row.Names) && row.Names[position] == path {
			return uuidAsText(row.Values[position]), nil
		}
		for rest := path; ; {
			var name string
			name, rest = node.Cut(row.Names, rest)
			switch v := row.Get(name); {
			case rest == "":
				return uuidAsText(v), nil
			case v.Kind() == connectors.KindObject:
				row = v.Object()
			case v.Kind() == connectors.KindArray:
				return connectors.Null(), errThroughArray(path, name)
			default:
				return connectors.Null(), nil
			}
		}
	}
}

// uuidAsText lets a condition name a UUID, for which SQL has no literal.
func uuidAsText(v connectors.Value) connectors.Value {
	if _, ok := v.UUID(); ok {
		return connectors.Text(v.String())
	}
	return v
}

func errThroughArray(path, array string) error {
	return connectors.WithRemedy(fmt.Errorf("%q has no single value, because %q is an array", path, array),
		"unwind the array first, or use rowFilter")
}
