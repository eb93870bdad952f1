package py

import (
	"go.starlark.net/syntax"

	"tap/runtime/script/dialect"
)

// dateDigits is how many fractional digits a datetime has.
const dateDigits = 6

// writtenFields names the fields that a text assigns in any dict, or computes in a literal.
func writtenFields(text string) map[string]bool {
	file, err := dialect.Parse(dialect.Source{Name: "py", Text: text})
	if err != nil {
		return nil // load reports it
	}
	written := map[string]bool{}
	syntax.Walk(file.Syntax, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.AssignStmt:
			written[itemName(n.LHS)] = true
		case *syntax.BinaryExpr:
			if keyword, ok := n.X.(*syntax.Ident); ok && n.Op == syntax.EQ && keyword.Name != itemName(n.Y) { // as in dict(record, total=0)
				written[keyword.Name] = true
			}
		case *syntax.DictEntry:
			if name := literalText(n.Key); name != itemName(n.Value) {
				written[name] = true
			}
		}
		return true
	})
	return written
}

// itemName is the name in x["name"], and otherwise empty.
func itemName(x syntax.Expr) string {
	if item, ok := x.(*syntax.IndexExpr); ok {
		return literalText(item.Y)
	}
	return ""
}

func literalText(x syntax.Expr) (text string) {
	if literal, ok := x.(*syntax.Literal); ok {
		text, _ = literal.Value.(string)
	}
	return text
}
