// Package source compiles a user's JavaScript into a function of record, and
// says what the code refers to.
package source

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/dop251/goja"
	"github.com/dop251/goja/ast"
	"github.com/dop251/goja/file"
	"github.com/dop251/goja/parser"
	"github.com/dop251/goja/token"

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

// Usage is what can be seen of code without running it. It ignores scopes: a
// name that is bound anywhere counts as the code's own everywhere.
type Usage struct {
	// Returns means that the code itself, not a function in it, returns a value.
	Returns bool
	// Members lists each use of a dot, and each call of a bare name.
	Members []Member
	// Binds holds the names that the code declares or assigns.
	Binds map[string]bool
	// Results maps a variable to the method whose result it is given.
	Results map[string]string
	// Writes holds the names of the fields that the code assigns in any object, or
	// computes in a literal.
	Writes map[string]bool
	// ComputesNames means that the code lists an object's fields, or reaches one
	// by a name that it works out.
	ComputesNames bool
}

// Member is a use of Owner.Name. In a call of a bare name, Name is empty.
type Member struct {
	// Owner is the variable before the dot, if it is one.
	Owner string
	// ResultOf is the method whose call stands before the dot, if one does.
	ResultOf string
	Name     string
	Line     int
	Use      Use
}

// Use says what the code does with a member.
type Use int

// The uses. Assign includes delete.
const (
	Read Use = iota
	Call
	Assign
)

type scanner struct {
	Usage
	file *file.File
	uses map[ast.Expression]Use
}

func scan(body *ast.BlockStatement, f *file.File) Usage {
	usage := Usage{Binds: map[string]bool{}, Results: map[string]string{}, Writes: map[string]bool{}}
	s := scanner{Usage: usage, file: f, uses: map[ast.Expression]Use{}}
	walk(body, func(n ast.Node) bool {
		s.noteBindings(n)
		s.noteMembers(n)
		s.noteWrites(n)
		s.ComputesNames = s.ComputesNames || computesName(n)
		return true
	})
	walk(body, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.ReturnStatement:
			s.Returns = s.Returns || n.Argument != nil
		case ast.Expression, *ast.FunctionDeclaration:
			return false
		}
		return true
	})
	return s.Usage
}

func (s *scanner) noteBindings(n ast.Node) {
	switch n := n.(type) {
	case *ast.Binding:
		s.bind(n.Target, n.Initializer)
	case *ast.AssignExpression:
		s.bind(n.Left, n.Right)
	case *ast.ParameterList:
		s.bind(n.Rest, nil)
	case *ast.ForDeclaration:
		s.bind(n.Target, nil)
	case *ast.ForIntoExpression:
		s.bind(n.Expression, nil)
	case *ast.CatchStatement:
		s.bind(n.Parameter, nil)
	case *ast.FunctionLiteral:
		s.bind(n.Name, nil)
	case *ast.ClassLiteral:
		s.bind(n.Name, nil)
	}
}

func (s *scanner) bind(target ast.Node, value ast.Expression) {
	walk(target, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.Identifier:
			s.Binds[n.Name.String()] = true
			if method := calledMethod(value); method != "" {
				s.Results[n.Name.String()] = method
			}
		case *ast.PropertyShort:
			s.Binds[n.Name.Name.String()] = true
		case *ast.DotExpression:
			s.uses[n] = Assign
			return false
		case *ast.BracketExpression:
			return false
		}
		return true
	})
}

// noteMembers relies on a node being seen before the nodes inside it.
func (s *scanner) noteMembers(n ast.Node) {
	switch n := n.(type) {
	case *ast.CallExpression:
		s.uses[n.Callee] = Call
		if name, ok := n.Callee.(*ast.Identifier); ok {
			s.Members = append(s.Members, Member{Owner: name.Name.String(), Line: s.line(name.Idx), Use: Call})
		}
	case *ast.UnaryExpression:
		if n.Operator == token.DELETE {
			s.uses[n.Operand] = Assign
		}
	case *ast.DotExpression:
		member := Member{ResultOf: calledMethod(n.Left), Name: n.Identifier.Name.String(), Line: s.line(n.Identifier.Idx), Use: s.uses[n]}
		if owner, ok := n.Left.(*ast.Identifier); ok {
			member.Owner = owner.Name.String()
		}
		s.Members = append(s.Members, member)
	}
}

func (s *scanner) noteWrites(n ast.Node) {
	switch n := n.(type) {
	case *ast.AssignExpression:
		s.Writes[fieldName(n.Left)] = true
	case *ast.PropertyShort:
		s.Writes[n.Name.Name.String()] = true
	case *ast.PropertyKeyed:
		if key, ok := n.Key.(*ast.StringLiteral); ok && key.Value.String() != fieldName(n.Value) {
			s.Writes[key.Value.String()] = true
		}
	}
}

// computesName passes over x[i], which is nearly always an array's element.
func computesName(n ast.Node) bool {
	switch n := n.(type) {
	case *ast.ForInStatement:
		return true
	case *ast.DotExpression:
		return isVariable(n.Left, "Reflect") || isVariable(n.Left, "Object") && n.Identifier.Name != "assign"
	case *ast.BracketExpression:
		return isVariable(n.Left, "record") && fieldName(n) == ""
	case *ast.UnaryExpression:
		return n.Operator == token.DELETE && fieldName(n.Operand) == ""
	}
	return false
}

func isVariable(expression ast.Expression, name string) bool {
	variable, ok := expression.(*ast.Identifier)
	return ok && variable.Name.String() == name
}

// fieldName is the name in x.name or x["name"], and otherwise empty.
func fieldName(expression ast.Expression) string {
	switch e := expression.(type) {
	case *ast.DotExpression:
		return e.Identifier.Name.String()
	case *ast.BracketExpression:
		if name, ok := e.Member.(*ast.StringLiteral); ok {
			return name.Value.String()
		}
	}
	return ""
}

func (s *scanner) line(idx file.Idx) int { return s.file.Position(int(idx) - s.file.Base()).Line }

func calledMethod(expression ast.Expression) string {
	if call, ok := expression.(*ast.CallExpression); ok {
		if dot, ok := call.Callee.(*ast.DotExpression); ok {
			return dot.Identifier.Name.String()
		}
	}
	return ""
}

// walk visits root and, while visit returns true, the nodes inside it. goja's
// syntax tree has no walker of its own.
func walk(root ast.Node, visit func(ast.Node) bool) { walkValue(reflect.ValueOf(root), visit) }

func walkValue(v reflect.Value, visit func(ast.Node) bool) {
	switch v.Kind() {
	case reflect.Interface:
		walkValue(v.Elem(), visit)
	case reflect.Pointer:
		if n, ok := v.Interface().(ast.Node); !v.IsNil() && (!ok || visit(n)) {
			walkValue(v.Elem(), visit)
		}
	case reflect.Slice:
		for i := range v.Len() {
			walkValue(v.Index(i), visit)
		}
	case reflect.Struct:
		for i := range v.NumField() {
			// DeclarationList repeats nodes that are in the body.
			if field := v.Type().Field(i); field.IsExported() && field.Name != "DeclarationList" {
				walkValue(v.Field(i), visit)
			}
		}
	default:
	}
}
