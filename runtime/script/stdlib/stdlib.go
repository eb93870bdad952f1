// Package stdlib is what scripts can use besides Starlark's own built-ins: a few
// of Python's functions and modules, exact decimals and dates, and the bridge
// between Starlark values and the values of a row.
package stdlib

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/cockroachdb/apd/v3"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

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

// maxPowerBits bounds the result of pow, which cannot be interrupted.
const maxPowerBits = 1 << 20

// pythonFunctions are those that Starlark lacks, or that must also know decimals.
func pythonFunctions() starlark.StringDict {
	functions := starlark.StringDict{}
	for name, run := range map[string]func(call) (starlark.Value, error){
		"abs": absolute, "format": format, "isinstance": isInstance, "pow": power, "print": printValues,
		"round": round, "str": str, "sum": sum, "min": extreme, "max": extreme, "float": convertNumber, "int": convertNumber,
	} {
		functions[name] = builtin(name, run)
	}
	return functions
}

// Str is Python's str.
func Str(v starlark.Value) string {
	switch v := v.(type) {
	case starlark.String:
		return string(v)
	case starlark.Float:
		if size := math.Abs(float64(v)); size >= 1e6 && size < 1e16 {
			text := strconv.FormatFloat(float64(v), 'f', -1, 64)
			if !strings.Contains(text, ".") {
				text += ".0"
			}
			return text
		}
	}
	return v.String()
}

func str(c call) (starlark.Value, error) {
	if len(c.args) == 1 && len(c.kwargs) == 0 && c.args[0].Type() == "float" {
		return starlark.String(Str(c.args[0])), nil
	}
	return c.passTo(starlark.Universe["str"])
}

func printValues(c call) (starlark.Value, error) {
	separator, end, flush := " ", "\n", true // nothing is buffered, so every print is flushed
	if err := starlark.UnpackArgs(c.name, nil, c.kwargs, "sep?", &separator, "end?", &end, "flush?", &flush); err != nil {
		return nil, err
	}
	texts := make([]string, len(c.args))
	for i, v := range c.args {
		texts[i] = Str(v)
	}
	_, err := io.WriteString(c.thread.Local(hostKey).(host).out, strings.Join(texts, separator)+end)
	return starlark.None, err
}

func convertNumber(c call) (starlark.Value, error) {
	return withoutDecimals(c, c.name).passTo(starlark.Universe[c.name])
}

func absolute(c call) (starlark.Value, error) {
	if len(c.args) == 1 {
		if d, ok := c.args[0].(Decimal); ok {
			return Decimal{value: new(apd.Decimal).Abs(d.value)}, nil
		}
	}
	return c.passTo(starlark.Universe["abs"])
}

// extreme is min or max. It compares decimals with other numbers.
func extreme(c call) (starlark.Value, error) {
	items := c.args
	if len(items) == 1 {
		if iterable, ok := items[0].(starlark.Iterable); ok && iterable.Type() != "range" {
			items = slices.Collect(starlark.Elements(iterable))
		}
	}
	if len(c.kwargs) == 0 && slices.ContainsFunc(items, isDecimal) {
		c.kwargs = []starlark.Tuple{{starlark.String("key"), builtin(c.name, newDecimal)}}
	}
	return c.passTo(starlark.Universe[c.name])
}

func sum(c call) (starlark.Value, error) {
	var items starlark.Iterable
	var total starlark.Value = starlark.MakeInt(0)
	err := c.unpack("iterable", &items, "start?", &total)
	if err != nil {
		return nil, err
	}
	ctx := Context(c.thread)
	for item := range starlark.Elements(items) {
		if total, err = starlark.Binary(syntax.PLUS, total, item); err != nil || ctx.Err() != nil {
			return nil, errors.Join(err, ctx.Err())
		}
	}
	return total, nil
}

// round goes to the even neighbour from halfway, as Python's does.
func round(c call) (starlark.Value, error) {
	var x, digits starlark.Value
	if err := c.unpack("number", &x, "ndigits??", &digits); err != nil {
		return nil, err
	}
	d, ok := exactDecimal(x)
	if !ok {
		return nil, fmt.Errorf("round: got %s, want a number", x.Type())
	}
	if digits == nil {
		return d.integer(apd.RoundHalfEven)
	}
	var places int16
	if err := starlark.AsInt(digits, &places); err != nil {
		return nil, fmt.Errorf("round: ndigits: %w", err)
	}
	rounded, err := d.rounded(int(places), apd.RoundHalfEven)
	switch x.(type) {
	case starlark.Float:
		return rounded.float(), err
	case starlark.Int:
		return rounded.integer(apd.RoundDown)
	default:
		return rounded, err
	}
}

func power(c call) (starlark.Value, error) {
	var base, exponent number
	if err := starlark.UnpackPositionalArgs(c.name, c.args, c.kwargs, 2, &base, &exponent); err != nil {
		return nil, err
	}
	x, wholeBase := c.args[0].(starlark.Int)
	y, wholeExponent := c.args[1].(starlark.Int)
	if !wholeBase || !wholeExponent || exponent < 0 {
		return starlark.Float(math.Pow(float64(base), float64(exponent))), nil
	}
	if number(x.BigInt().BitLen())*exponent > maxPowerBits {
		return nil, fmt.Errorf("pow: the result would pass %d bits", maxPowerBits)
	}
	return starlark.MakeBigInt(new(big.Int).Exp(x.BigInt(), y.BigInt(), nil)), nil
}

func isInstance(c call) (starlark.Value, error) {
	var v, types starlark.Value
	if err := c.unpack("value", &v, "types", &types); err != nil {
		return nil, err
	}
	choices, ok := types.(starlark.Tuple)
	if !ok {
		choices = starlark.Tuple{types}
	}
	for _, choice := range choices {
		constructor, ok := choice.(starlark.Callable)
		if !ok {
			return nil, fmt.Errorf("isinstance: got %s, want a type such as str or dict", choice.Type())
		}
		switch constructor.Name() + " " + v.Type() {
		case v.Type() + " " + v.Type(), "str string", "date datetime":
			return starlark.True, nil
		}
	}
	return starlark.False, nil
}

func deleteItem(c call) (starlark.Value, error) {
	var container, key starlark.Value
	if err := c.unpack("container", &container, "key", &key); err != nil {
		return nil, err
	}
	switch container := container.(type) {
	case *starlark.Dict:
		_, found, err := container.Delete(key)
		if err == nil && !found {
			err = fmt.Errorf("key %v not in dict", key)
		}
		return starlark.None, err
	case *starlark.List:
		pop, _ := container.Attr("pop")
		_, err := starlark.Call(c.thread, pop, starlark.Tuple{key}, nil)
		return starlark.None, err
	default:
		return nil, fmt.Errorf("del: got %s, want a dict or a list", container.Type())
	}
}
