package js

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/dop251/goja"
	"github.com/dop251/goja/parser"

	"tap/connectors"
	"tap/runtime/node"
	"tap/runtime/node/js/internal/bridge"
	"tap/runtime/node/js/internal/helpers"
	"tap/runtime/node/js/internal/source"
)

const maxCallDepth = 2000

// runner calls one piece of code for one row after another.
type runner struct {
	env      node.Env
	limits   Limits
	enhanced bool
	code     *source.Code
	watchdog *watchdog

	// These belong to the runtime, which is made at the first row and again after an error.
	bridge   *bridge.Bridge
	globals  *globals
	function goja.Callable
	guarded  goja.Callable // calls r.call where goja catches throws and interrupts

	current request
}

// request is the work on one row.
type request struct {
	event   *node.Event
	row     connectors.Record
	columns []connectors.Column
	take    func(result goja.Value) error
	err     error
}

func newRunner(env node.Env, limits Limits, enhanced bool, code *source.Code) *runner {
	if env.Log == nil {
		env.Log = slog.New(slog.DiscardHandler)
	}
	return &runner{env: env, limits: limits, enhanced: enhanced, code: code, watchdog: &watchdog{limits: limits}}
}

// run calls the code on row, and passes the result to take. Reading a result can
// run more of the script, so take runs under the same limits.
func (r *runner) run(ctx context.Context, event *node.Event, row connectors.Record, columns []connectors.Column, take func(goja.Value) error) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	if r.bridge == nil {
		r.newRuntime()
	}
	r.current = request{event: event, row: row, columns: columns, take: take}
	r.watchdog.begin(ctx, r.bridge.VM)
	defer func() {
		if crash := recover(); crash != nil {
			err = fmt.Errorf("the JavaScript engine failed: %v", crash)
		}
		// A stop that came after the script's last instruction still counts.
		if stopped := r.watchdog.end(); stopped != nil && !errors.Is(err, stopped) {
			err = stopped
		}
		r.endRow(err)
	}()
	if _, err := r.guarded(goja.Undefined()); err != nil {
		return explainEscape(err)
	}
	return r.current.err
}

func (r *runner) endRow(err error) {
	r.current = request{}
	r.globals.reset()
	r.bridge.Forget()
	if err != nil {
		r.bridge = nil // it may hold a pending interrupt, or a helper that is half made
	}
}

func (r *runner) newRuntime() {
	vm := goja.New()
	vm.SetMaxCallStackSize(maxCallDepth)
	vm.SetParserOptions(parser.WithDisableSourceMaps)
	r.bridge, r.function = bridge.New(vm), nil
	r.globals = newGlobals(r.bridge, r.context, &helpers.Set{
		Bridge: r.bridge, Env: r.env, Enhanced: r.enhanced, ResponseBytes: r.limits.ResponseBytes, Row: r.watchdog,
	})
	r.guarded, _ = goja.AssertFunction(vm.ToValue(func(goja.FunctionCall) goja.Value {
		r.current.err = r.call()
		return goja.Undefined()
	}))
}

func (r *runner) call() error {
	if r.function == nil {
		r.globals.helpers.AddJavaMethods(r.code.Usage)
		function, err := r.bridge.VM.RunProgram(r.code.Program)
		bridge.Must(err)
		r.function, _ = goja.AssertFunction(function)
	}
	result, err := r.function(goja.Undefined(), r.bridge.ImportRow(r.current.row, r.current.columns))
	if err != nil {
		return explain(err)
	}
	if thrown := r.bridge.VM.Try(func() { err = r.current.take(result) }); thrown != nil {
		return explain(thrown)
	}
	return err
}

// context makes the script's global of that name.
func (r *runner) context() goja.Value {
	event := r.current.event
	op, before := "i", connectors.Null()
	if event.Op == connectors.OpUpdate {
		op = "u"
	}
	if len(event.Before.Names) > 0 {
		before = connectors.Object(event.Before)
	}
	return r.bridge.ImportRow(connectors.Record{
		Names:  []string{"op", "tableName", "before"},
		Values: []connectors.Value{connectors.Text(op), connectors.Text(event.Table), before},
	}, nil)
}
