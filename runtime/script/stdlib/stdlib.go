// Package stdlib is what scripts can use besides Starlark's own built-ins: a few
// of Python's functions and modules, exact decimals and dates, and the bridge
// between Starlark values and the values of a row.
package stdlib

import (
	"context"
	"fmt"
	"io"
	"maps"
	"sync"

	"go.starlark.net/starlark"

	"tap/internal/spell"
	"tap/runtime/script/dialect"
)

const (
	hostKey = "host"
	// stepsBetweenChecks is how long a busy script runs before it looks at its context.
	stepsBetweenChecks = 200
)

type host struct {
	ctx context.Context
	out io.Writer
}

// NewThread makes a thread that prints to out, and stops when ctx ends.
func NewThread(ctx context.Context, out io.Writer) *starlark.Thread {
	thread := &starlark.Thread{OnMaxSteps: checkContext}
	thread.SetLocal(hostKey, host{ctx, out})
	thread.SetMaxExecutionSteps(1)
	return thread
}

func checkContext(thread *starlark.Thread) {
	if err := Context(thread).Err(); err != nil {
		thread.Cancel(err.Error())
	}
	thread.SetMaxExecutionSteps(thread.Steps + stepsBetweenChecks)
}

// Context is the context of a thread from [NewThread].
func Context(thread *starlark.Thread) context.Context { return thread.Local(hostKey).(host).ctx }

// Builtins is every name that a script has without defining or importing it.
// The caller must not change the result.
func Builtins() starlark.StringDict { return builtins() }

var builtins = sync.OnceValue(func() starlark.StringDict {
	all := maps.Clone(starlark.Universe)
	maps.Copy(all, pythonFunctions())
	for _, module := range modules() {
		all[module.name] = module
	}
	for _, name := range []string{"date", "timedelta", "timezone"} {
		all[name] = all["datetime"].(*Module).Members[name]
	}
	all["Decimal"] = all["decimal"].(*Module).Members["Decimal"]
	all[dialect.FormatFunc] = builtin("f-string", formatField)
	all[dialect.DeleteFunc] = builtin("del", deleteItem)
	all[dialect.ImportFunc] = builtin("import", func(c call) (starlark.Value, error) {
		var name string
		if err := c.unpack("name", &name); err != nil {
			return nil, err
		}
		if module, ok := all[name].(*Module); ok {
			return module, nil
		}
		return nil, fmt.Errorf("there is no module %q", name)
	})
	return all
})

// Path is the expression that gives a built-in function or module, as in "math.floor".
func Path(v starlark.Value) (path string, ok bool) { return pathIn(Builtins(), v) }

func pathIn(names starlark.StringDict, v starlark.Value) (string, bool) {
	switch v.(type) {
	case *starlark.Builtin, *Module:
	default:
		return "", false
	}
	sorted := names.Keys()
	for _, name := range sorted {
		if names[name] == v {
			return name, true
		}
	}
	for _, name := range sorted {
		if module, ok := names[name].(*Module); ok {
			if path, ok := pathIn(module.Members, v); ok {
				return name + "." + path, true
			}
		}
	}
	return "", false
}

// call is the arguments of a built-in function.
type call struct {
	thread *starlark.Thread
	name   string
	args   starlark.Tuple
	kwargs []starlark.Tuple
}

func (c call) unpack(pairs ...any) error {
	return starlark.UnpackArgs(c.name, c.args, c.kwargs, pairs...)
}

// passTo hands the call to another function.
func (c call) passTo(fn starlark.Value) (starlark.Value, error) {
	return fn.(starlark.Callable).CallInternal(c.thread, c.args, c.kwargs)
}

func builtin(name string, run func(call) (starlark.Value, error)) *starlark.Builtin {
	return starlark.NewBuiltin(name, func(thread *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
		return run(call{thread, name, args, kwargs})
	})
}

// getter is a function of no arguments.
func getter(name string, get func() starlark.Value) *starlark.Builtin {
	return builtin(name, func(c call) (starlark.Value, error) { return get(), c.unpack() })
}

// NoAttr is the error for a name that owner lacks.
func NoAttr(owner, name string, names []string) error {
	return fmt.Errorf("%s has no %q%s", owner, name, spell.Hint(name, names))
}
