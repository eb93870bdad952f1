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

// ComputesNames reports whether a text may reach fields whose names are not in
// it: it lists a dict's keys, or takes a parameter's item by a name that it works out.
func ComputesNames(text string) bool {
	file, err := dialect.Parse(dialect.Source{Name: "py", Text: text})
	if err != nil {
		return true
	}
	parameters := map[string]bool{}
	declare := func(list []syntax.Expr) {
		for _, parameter := range list {
			parameters[variableName(parameter)] = variableName(parameter) != ""
		}
	}
	computes := false
	syntax.Walk(file.Syntax, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.DefStmt:
			declare(n.Params)
		case *syntax.LambdaExpr:
			declare(n.Params)
		case *syntax.ForStmt:
			computes = computes || parameters[variableName(n.X)]
		case *syntax.ForClause:
			computes = computes || parameters[variableName(n.X)]
		case *syntax.IndexExpr:
			computes = computes || parameters[variableName(n.X)] && isComputed(n.Y)
		case *syntax.CallExpr:
			computes = computes || callComputesName(n)
		}
		return true
	})
	return computes
}

func callComputesName(call *syntax.CallExpr) bool {
	method, ok := call.Fn.(*syntax.DotExpr)
	if !ok {
		return false
	}
	name := method.Name.Name
	return name == "keys" || name == "items" || name == "pop" && len(call.Args) > 0 && isComputed(call.Args[0])
}

func isComputed(x syntax.Expr) bool {
	_, literal := x.(*syntax.Literal)
	return !literal
}

func variableName(x syntax.Expr) string {
	if variable, ok := x.(*syntax.Ident); ok {
		return variable.Name
	}
	return ""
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
