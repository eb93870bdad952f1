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
