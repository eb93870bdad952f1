package js

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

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

// explain turns an error out of goja into one with the user's line. It may run
// the toString of what was thrown, so it belongs inside a goja call.
func explain(err error) error {
	thrown, ok := err.(*goja.Exception) //nolint:errorlint // errors.As would run script code in Unwrap
	if !ok {
		return explainEscape(err)
	}
	if fromHelper := thrown.Unwrap(); fromHelper != nil {
		return atLine(thrown.Stack(), fromHelper)
	}
	const longest = 1000
	return atLine(thrown.Stack(), fmt.Errorf("%.*s", longest, thrown.Value().String()))
}

// explainEscape is explain for outside a goja call, and runs no script code.
func explainEscape(err error) error {
	switch err := err.(type) { //nolint:errorlint // errors.As would run script code in Unwrap
	case *goja.InterruptedError:
		return atLine(err.Stack(), err.Unwrap())
	case *goja.StackOverflowError:
		return atLine(err.Stack(), fmt.Errorf("calls are nested more than %d deep; does a function call itself without end?", maxCallDepth))
	case *goja.Exception:
		return atLine(err.Stack(), errors.New("the script threw a value that cannot be shown"))
	default:
		return err
	}
}

// atLine names the innermost line of the user's code.
func atLine(stack []goja.StackFrame, cause error) error {
	for _, frame := range stack {
		if frame.SrcName() == source.Name {
			return fmt.Errorf("line %d: %w", frame.Position().Line, cause)
		}
	}
	return cause
}

// globals is the script's global object. It makes each helper on first use.
// What a script assigns lasts for one row, since a variable that leaked into
// the next would make a result depend on the order of rows.
type globals struct {
	bridge   *bridge.Bridge
	helpers  *helpers.Set
	context  func() goja.Value
	assigned map[string]goja.Value
	provided map[string]goja.Value
}

func newGlobals(b *bridge.Bridge, context func() goja.Value, set *helpers.Set) *globals {
	g := &globals{bridge: b, helpers: set, context: context, assigned: map[string]goja.Value{}}
	object := b.VM.NewDynamicObject(g)
	g.provided = map[string]goja.Value{"globalThis": object}
	b.VM.SetGlobalObject(object)
	return g
}

func (g *globals) reset() { clear(g.assigned) }

func (g *globals) Get(name string) goja.Value {
	if v, ok := g.assigned[name]; ok {
		return v
	}
	if v, ok := g.provided[name]; ok {
		return v
	}
	if name == "context" {
		g.assigned[name] = g.context()
		return g.assigned[name]
	}
	v := g.bridge.Builtin(name)
	if v == nil {
		v = g.helpers.Make(name)
	}
	if v != nil {
		g.provided[name] = v
	}
	return v
}

func (g *globals) Set(name string, v goja.Value) bool {
	if name == "undefined" || name == "NaN" || name == "Infinity" {
		return false
	}
	g.assigned[name] = v
	return true
}

func (g *globals) Has(name string) bool { return g.Get(name) != nil }

func (g *globals) Delete(name string) bool {
	delete(g.assigned, name)
	return true
}

func (g *globals) Keys() []string { return slices.Sorted(maps.Keys(g.assigned)) }

const tick = 50 * time.Millisecond

// watchdog stops a script that runs too long on a row, or whose context ends.
//
// One timer ticks for as long as rows keep coming, so a row costs neither a
// timer nor a reading of the clock, and an idle runner needs no closing. It
// counts ticks, so time in which the process is suspended is not held against a row.
type watchdog struct {
	limits Limits

	mu      sync.Mutex
	ticking bool
	row     watchedRow
}

type watchedRow struct {
	ctx     context.Context
	vm      *goja.Runtime // nil between rows
	ticks   int
	waiting bool
	waited  time.Duration
	stopped error
}

func (w *watchdog) begin(ctx context.Context, vm *goja.Runtime) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.row = watchedRow{ctx: ctx, vm: vm}
	if !w.ticking {
		w.ticking = true
		time.AfterFunc(tick, w.check)
	}
}

// end says why the row was stopped, if it was.
func (w *watchdog) end() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	stopped := w.row.stopped
	w.row = watchedRow{}
	return stopped
}

func (w *watchdog) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ticking = w.row.vm != nil
	if !w.ticking {
		return
	}
	time.AfterFunc(tick, w.check)
	if err := w.row.ctx.Err(); err != nil {
		w.row.stop(err)
	} else if !w.row.waiting {
		// The first tick may come at the very start of the row.
		if time.Duration(w.row.ticks)*tick >= w.limits.Run {
			w.row.stop(fmt.Errorf("%w: more than %v on one row", node.ErrTimeout, w.limits.Run))
		}
		w.row.ticks++
	}
}

func (r *watchedRow) stop(cause error) {
	if r.stopped == nil {
		r.stopped = cause
		r.vm.Interrupt(cause)
	}
}

// Stop ends the script with an error that it cannot catch.
func (w *watchdog) Stop(cause error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.row.stop(cause)
}

// Wait runs a helper that blocks, against the row's limit on waiting.
func (w *watchdog) Wait(blocking func(context.Context) error) error {
	w.mu.Lock()
	w.row.waiting = true
	ctx, cancel := context.WithTimeout(w.row.ctx, w.limits.Wait-w.row.waited)
	w.mu.Unlock()
	defer cancel()

	start := time.Now()
	err := blocking(ctx)

	w.mu.Lock()
	defer w.mu.Unlock()
	w.row.waiting = false
	w.row.waited += time.Since(start)
	if ended := w.row.ctx.Err(); ended != nil {
		w.row.stop(ended)
	} else if w.row.waited >= w.limits.Wait {
		w.row.stop(fmt.Errorf("%w: it waited more than %v on one row", node.ErrTimeout, w.limits.Wait))
	}
	return cmp.Or(w.row.stopped, err)
}
