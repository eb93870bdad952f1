// Package script runs the language of flow scripts, both at the prompt and for
// the py node.
//
// Starlark gives each text its own globals and freezes them. A [Scope] instead
// shares one set among every text that it runs, and looks each name up when it
// is used, as Python does. [Capture] turns a function back into a text that
// needs nothing else, so that another process can run it.
package script

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.starlark.net/resolve"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"tap/internal/spell"
	"tap/runtime/script/dialect"
	"tap/runtime/script/stdlib"
)

// Scope is a set of global variables.
type Scope struct {
	Globals starlark.StringDict
	// Host, if set, supplies the names that are neither global nor built in.
	Host Host
}

// Host is a source of names beyond the language's own.
type Host interface {
	// Lookup gives nil for a name that it does not know.
	Lookup(name string) (starlark.Value, error)
	Names() []string
}

// NewScope makes an empty scope, in which __name__ is name. host may be nil.
func NewScope(name string, host Host) *Scope {
	return &Scope{Globals: starlark.StringDict{"__name__": starlark.String(name)}, Host: host}
}

// Lookup finds a global, else a built-in, else a name of the host.
func (s *Scope) Lookup(name string) (starlark.Value, error) {
	if v, ok := s.Globals[name]; ok {
		return v, nil
	}
	if v, ok := stdlib.Builtins()[name]; ok {
		return v, nil
	}
	names := s.Globals.Keys()
	if s.Host != nil {
		if v, err := s.Host.Lookup(name); v != nil || err != nil {
			return v, err
		}
		names = append(names, s.Host.Names()...)
	}
	if name == "null" || name == "nil" || name == "undefined" {
		return nil, fmt.Errorf("undefined: %s; did you mean %q?", name, "None")
	}
	names = slices.DeleteFunc(append(names, stdlib.Builtins().Keys()...), func(name string) bool { return strings.HasPrefix(name, "__") })
	return nil, fmt.Errorf("undefined: %s%s", name, spell.Hint(name, names))
}

// Result is the value of a top-level expression or assignment.
type Result struct {
	Value starlark.Value
	// Assigned is true for an assignment, and Called where the expression is a call.
	Assigned, Called bool
}

// Exec runs a source on a thread from [stdlib.NewThread], and tells observe, if
// it is set, of each result. Its error is an [*Error].
func (s *Scope) Exec(thread *starlark.Thread, source dialect.Source, observe func(Result)) error {
	file, err := dialect.Parse(source)
	if err != nil {
		return locate(thread, err)
	}
	program, err := compile(file.Syntax)
	if err == nil {
		_, err = program.Init(thread, predeclared(&unit{s, file}, observe))
	}
	return locate(thread, err)
}

// Call calls a function on a thread from [stdlib.NewThread]. Its error is an [*Error].
func Call(thread *starlark.Thread, fn starlark.Value, args ...starlark.Value) (starlark.Value, error) {
	result, err := starlark.Call(thread, fn, args, nil)
	return result, locate(thread, err)
}

// Error is a failure at a place in a script.
type Error struct {
	// Pos is not valid if no line of a script was running.
	Pos syntax.Position
	Err error
}

func (e *Error) Unwrap() error { return e.Err }

func (e *Error) Error() string {
	if !e.Pos.IsValid() {
		return e.Err.Error()
	}
	return e.Pos.String() + ": " + e.Err.Error()
}

// locate gives an error the position of the innermost line of a script.
func locate(thread *starlark.Thread, err error) error {
	if err == nil {
		return nil
	}
	if failure, ok := errors.AsType[*starlark.EvalError](err); ok {
		located := &Error{Err: failure.Unwrap()}
		if ctx := stdlib.Context(thread); ctx.Err() != nil && strings.HasSuffix(failure.Msg, ctx.Err().Error()) {
			located.Err = context.Cause(ctx)
		}
		for _, frame := range failure.CallStack {
			if frame.Pos.Line > 0 {
				located.Pos = frame.Pos
			}
		}
		return located
	}
	if failures, ok := errors.AsType[resolve.ErrorList](err); ok {
		err = syntax.Error{Pos: failures[0].Pos, Msg: failures[0].Msg + "\n  " + dialect.Advice(failures[0].Msg)}
	}
	if failure, ok := errors.AsType[syntax.Error](err); ok {
		return &Error{failure.Pos, errors.New(failure.Msg)}
	}
	return &Error{Err: err}
}

// The names that compiled code uses. No script can spell them.
const (
	globalsName = "$globals"
	compareName = "$compare"
	observeName = "$observe"
	percentName = "$percent"
	methodsName = "$methods"
)

// unit is one text in its scope. To compiled code it is the object whose fields are the globals.
type unit struct {
	scope *Scope
	file  *dialect.File
}

func (u *unit) String() string                           { return u.Type() }
func (u *unit) Type() string                             { return "globals" }
func (u *unit) Freeze()                                  {}
func (u *unit) Truth() starlark.Bool                     { return true }
func (u *unit) Hash() (uint32, error)                    { return 0, errors.New("unhashable") }
func (u *unit) AttrNames() []string                      { return u.scope.Globals.Keys() }
func (u *unit) Attr(name string) (starlark.Value, error) { return u.scope.Lookup(name) }

func (u *unit) SetField(name string, v starlark.Value) error {
	u.scope.Globals[name] = v
	return nil
}

func predeclared(u *unit, observe func(Result)) starlark.StringDict {
	builtin := func(name string, run func(starlark.Tuple) (starlark.Value, error)) starlark.Value {
		return starlark.NewBuiltin(name, func(_ *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, _ []starlark.Tuple) (starlark.Value, error) {
			return run(args)
		})
	}
	return starlark.StringDict{
		globalsName: u,
		compareName: builtin("comparison", func(args starlark.Tuple) (starlark.Value, error) {
			op, _ := args[2].(starlark.Int).Int64()
			return stdlib.Compare(syntax.Token(op), args[0], args[1])
		}),
		percentName: builtin("%", func(args starlark.Tuple) (starlark.Value, error) { return stdlib.Percent(args[0], args[1]) }),
		methodsName: builtin("methods", func(args starlark.Tuple) (starlark.Value, error) { return stdlib.WithTextMethods(args[0]), nil }),
		observeName: builtin("result", func(args starlark.Tuple) (starlark.Value, error) {
			if observe != nil {
				observe(Result{Value: args[0], Assigned: bool(args[1].Truth()), Called: bool(args[2].Truth())})
			}
			return args[0], nil
		}),
	}
}

// compile makes a program in which each global is a field of the [unit].
func compile(file *syntax.File) (*starlark.Program, error) {
	isPredeclared := func(string) bool { return true }
	if err := resolve.File(file, isPredeclared, starlark.Universe.Has); err != nil {
		return nil, err
	}
	for _, statement := range file.Stmts {
		observeResult(statement)
	}
	rewrite(reflect.ValueOf(file))
	return starlark.FileProgram(file, isPredeclared)
}

func observeResult(statement syntax.Stmt) {
	wrap := func(x syntax.Expr, assigned bool) syntax.Expr {
		_, called := x.(*syntax.CallExpr)
		return callAt(syntax.Start(x), observeName, x, flag(x, assigned), flag(x, called))
	}
	switch statement := statement.(type) {
	case *syntax.ExprStmt:
		statement.X = wrap(statement.X, false)
	case *syntax.AssignStmt:
		if statement.Op == syntax.EQ {
			statement.RHS = wrap(statement.RHS, true)
		}
	}
}

// rewrite replaces the expressions and statements under v, from the leaves up.
func rewrite(v reflect.Value) {
	switch v.Kind() {
	case reflect.Interface:
		rewrite(v.Elem())
		if v.Type() == reflect.TypeFor[syntax.Expr]() && !v.IsNil() {
			v.Set(reflect.ValueOf(rewriteExpr(v.Interface().(syntax.Expr))))
		}
	case reflect.Slice:
		for _, element := range v.Seq2() {
			rewrite(element)
		}
		if statements, ok := reflect.TypeAssert[[]syntax.Stmt](v); ok {
			v.Set(reflect.ValueOf(publish(statements)))
		}
	case reflect.Pointer:
		if !v.IsNil() && v.Type().Implements(reflect.TypeFor[syntax.Node]()) {
			for i := range v.Elem().NumField() {
				rewrite(v.Elem().Field(i))
			}
		}
	default:
	}
}

func rewriteExpr(x syntax.Expr) syntax.Expr {
	switch x := x.(type) {
	case *syntax.Ident:
		if isGlobal(x) {
			return globalField(x)
		}
	case *syntax.CallExpr:
		// A call is reported at its name, which in a chain says more than its bracket.
		if method, ok := x.Fn.(*syntax.DotExpr); ok {
			x.Lparen = method.Name.NamePos
			if stdlib.IsTextMethod(method.Name.Name) {
				method.X = callAt(syntax.Start(method.X), methodsName, method.X)
			}
		}
	case *syntax.BinaryExpr:
		switch x.Op {
		case syntax.EQL, syntax.NEQ, syntax.LT, syntax.LE, syntax.GT, syntax.GE, syntax.IN, syntax.NOT_IN:
			return callAt(x.OpPos, compareName, x.X, x.Y, integer(x.OpPos, int64(x.Op)))
		case syntax.PERCENT:
			return callAt(x.OpPos, percentName, x.X, x.Y)
		default:
		}
	}
	return x
}

// publish follows each def and load with assignments that put its names in the scope.
func publish(statements []syntax.Stmt) []syntax.Stmt {
	var out []syntax.Stmt
	for _, statement := range statements {
		out = append(out, statement)
		var names []*syntax.Ident
		switch statement := statement.(type) {
		case *syntax.DefStmt:
			names = []*syntax.Ident{statement.Name}
		case *syntax.LoadStmt:
			names = statement.To
		}
		for _, name := range names {
			if isGlobal(name) {
				out = append(out, &syntax.AssignStmt{OpPos: name.NamePos, Op: syntax.EQ, LHS: globalField(name), RHS: identifier(name.NamePos, name.Name)})
			}
		}
	}
	return out
}

func isGlobal(name *syntax.Ident) bool {
	binding, ok := name.Binding.(*resolve.Binding)
	return ok && (binding.Scope == resolve.Global || binding.Scope == resolve.Predeclared)
}

func globalField(name *syntax.Ident) syntax.Expr {
	pos := name.NamePos
	return &syntax.DotExpr{X: identifier(pos, globalsName), Dot: pos, NamePos: pos, Name: identifier(pos, name.Name)}
}

func identifier(pos syntax.Position, name string) *syntax.Ident {
	return &syntax.Ident{NamePos: pos, Name: name}
}

func callAt(pos syntax.Position, name string, args ...syntax.Expr) syntax.Expr {
	return &syntax.CallExpr{Fn: identifier(pos, name), Lparen: pos, Args: args, Rparen: pos}
}

func integer(pos syntax.Position, n int64) syntax.Expr {
	return &syntax.Literal{Token: syntax.INT, TokenPos: pos, Value: n}
}

func flag(near syntax.Expr, set bool) syntax.Expr {
	if set {
		return integer(syntax.Start(near), 1)
	}
	return integer(syntax.Start(near), 0)
}
