// Package source compiles a user's JavaScript into a function of record, and
// says what the code refers to.
package source

import (
	"errors"
	"fmt"
	"strings"

	"github.com/dop251/goja"
	"github.com/dop251/goja/ast"
	"github.com/dop251/goja/parser"

	"tap/connectors"
)

const (
	// Name is the file name of the user's code in a stack trace.
	Name = "script"
	// MaxBytes bounds the size of code.
	MaxBytes = 256 << 10
)

var errUnbalanced = errors.New("SyntaxError: a closing bracket has no opening one")

// Code is compiled code. Runtimes can share it.
type Code struct {
	// Program evaluates to the function. Its lines are those of the user's text.
	Program *goja.Program
	Usage
}

// Body compiles a function body.
func Body(text string) (*Code, error) {
	code, err := compile("(function (record) {", text, "\n})")
	if err == nil && !code.Returns {
		return nil, connectors.WithRemedy(errors.New("the code returns nothing, so it would drop every row"),
			`write the body of a function, and end it with "return record"`)
	}
	return code, err
}

// Expression compiles one expression, which may end with a semicolon.
func Expression(text string) (*Code, error) {
	text = strings.TrimRight(text, "; \t\r\n")
	if strings.TrimSpace(text) == "" {
		return nil, errors.New("the expression is empty")
	}
	code, err := compile("(function (record) { return (", text, "\n) })")
	if err != nil {
		return nil, connectors.WithRemedy(err, "write one expression, such as record.price > 100, without return")
	}
	// Text that closes the parenthesis around it cannot also close a square bracket.
	if _, err := goja.Parse(Name, "["+text+"\n]", parser.WithDisableSourceMaps); err != nil {
		return nil, errUnbalanced
	}
	return code, nil
}

func compile(prefix, text, suffix string) (*Code, error) {
	if len(text) > MaxBytes {
		return nil, fmt.Errorf("the code has %d bytes, and the limit is %d", len(text), MaxBytes)
	}
	// A source map comment would make the parser read a file.
	tree, err := goja.Parse(Name, prefix+text+suffix, parser.WithDisableSourceMaps)
	if err != nil {
		return nil, syntaxError(err, len(prefix)+len(text))
	}
	function := onlyFunction(tree)
	if function == nil {
		return nil, errUnbalanced
	}
	usage := scan(function.Body, tree.File)
	markLoops(function.Body)
	program, err := goja.CompileAST(tree, false)
	if err != nil {
		return nil, syntaxError(err, len(prefix)+len(text))
	}
	return &Code{Program: program, Usage: usage}, nil
}

// onlyFunction is nil if the text closed the function that was put around it.
func onlyFunction(tree *ast.Program) *ast.FunctionLiteral {
	statement, ok := tree.Body[0].(*ast.ExpressionStatement)
	if !ok || len(tree.Body) > 1 {
		return nil
	}
	function, _ := statement.Expression.(*ast.FunctionLiteral)
	return function
}

// syntaxError gives the line in the user's text, which stops at the offset end.
func syntaxError(err error, end int) error {
	var syntax *goja.CompilerSyntaxError
	if !errors.As(err, &syntax) || syntax.File == nil {
		return err
	}
	if syntax.Offset > end {
		return fmt.Errorf("line %d: SyntaxError: the code ends too early; is a bracket or an operand missing?", syntax.File.Position(end).Line)
	}
	return fmt.Errorf("line %d: SyntaxError: %s", syntax.File.Position(syntax.Offset).Line, syntax.Message)
}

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
