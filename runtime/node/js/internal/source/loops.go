package source

import "github.com/dop251/goja/ast"

// markLoops makes a loop such as while (true) {} known by its own line when it
// is interrupted. goja records lines only for the expressions that it
// evaluates, so a loop with a constant condition is given one that does nothing.
func markLoops(root ast.Node) {
	walk(root, func(n ast.Node) bool {
		switch loop := n.(type) {
		case *ast.WhileStatement:
			markLoop(loop, loop.Test, &loop.Body)
		case *ast.DoWhileStatement:
			markLoop(loop, loop.Test, &loop.Body)
		case *ast.ForStatement:
			markLoop(loop, loop.Test, &loop.Body)
		}
		return true
	})
}

func markLoop(loop ast.Node, condition ast.Expression, body *ast.Statement) {
	if hasVariable(condition) {
		return
	}
	at := loop.Idx0()
	mark := &ast.ExpressionStatement{Expression: &ast.ArrayLiteral{LeftBracket: at, RightBracket: at}}
	*body = &ast.BlockStatement{LeftBrace: at, List: []ast.Statement{mark, *body}, RightBrace: at}
}

func hasVariable(expression ast.Expression) (found bool) {
	walk(expression, func(n ast.Node) bool {
		_, isVariable := n.(*ast.Identifier)
		found = found || isVariable
		return !found
	})
	return found
}
