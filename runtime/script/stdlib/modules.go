package stdlib

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/ncruces/go-strftime"
	starlarkmath "go.starlark.net/lib/math"
	"go.starlark.net/starlark"

	"tap/connectors"
	"tap/internal/await"
)

// Module is a group of names. One that stands for a Python class can also be called.
type Module struct {
	Members starlark.StringDict

	name      string
	construct func(call) (starlark.Value, error)
}

// NewModule makes a group of names.
func NewModule(name string, members starlark.StringDict) *Module {
	return &Module{name: name, Members: members}
}

func (m *Module) String() string        { return "<" + m.name + ">" }
func (m *Module) Name() string          { return m.name }
func (m *Module) Type() string          { return "module" }
func (m *Module) Freeze()               {}
func (m *Module) Truth() starlark.Bool  { return true }
func (m *Module) Hash() (uint32, error) { return starlark.String(m.name).Hash() }
func (m *Module) AttrNames() []string   { return m.Members.Keys() }

func (m *Module) Attr(name string) (starlark.Value, error) {
	if member, ok := m.Members[name]; ok {
		return member, nil
	}
	return nil, NoAttr(m.name, name, m.AttrNames())
}

func (m *Module) CallInternal(thread *starlark.Thread, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
	if m.construct == nil {
		return nil, fmt.Errorf("%s is not a function; it holds %s", m.name, strings.Join(m.AttrNames(), ", "))
	}
	return m.construct(call{thread, m.name, args, kwargs})
}

func modules() []*Module {
	return []*Module{
		datetimeModule(),
		{name: "decimal", Members: starlark.StringDict{"Decimal": builtin("Decimal", newDecimal)}},
		{name: "json", Members: starlark.StringDict{"dumps": builtin("json.dumps", dumpJSON), "loads": builtin("json.loads", loadJSON)}},
		mathModule(),
		{name: "os", Members: starlark.StringDict{"getenv": builtin("os.getenv", getenv)}},
		{name: "time", Members: starlark.StringDict{
			"sleep":    builtin("time.sleep", sleep),
			"strftime": builtin("time.strftime", formatNow),
			"time":     getter("time.time", func() starlark.Value { return starlark.Float(time.Now().UnixMicro()) / 1e6 }),
		}},
	}
}

func mathModule() *Module {
	members := starlark.StringDict{"inf": starlark.Float(math.Inf(1)), "nan": starlark.Float(math.NaN())}
	for name, member := range starlarkmath.Module.Members {
		members[name] = member
		if _, ok := member.(starlark.Callable); ok {
			members[name] = builtin("math."+name, func(c call) (starlark.Value, error) { return withoutDecimals(c, name).passTo(member) })
		}
	}
	return &Module{name: "math", Members: members}
}

func getenv(c call) (starlark.Value, error) {
	var name string
	var fallback starlark.Value = starlark.None
	if err := c.unpack("key", &name, "default?", &fallback); err != nil {
		return nil, err
	}
	if value, ok := os.LookupEnv(name); ok {
		return starlark.String(value), nil
	}
	return fallback, nil
}

func sleep(c call) (starlark.Value, error) {
	var seconds number
	if err := c.unpack("seconds", &seconds); err != nil {
		return nil, err
	}
	if !(seconds >= 0 && seconds < 1e9) {
		return nil, errors.New("time.sleep: want from 0 to a billion seconds")
	}
	ctx := Context(c.thread)
	if instead, ok := ctx.Value(sleepKey{}).(func(*starlark.Thread) error); ok {
		return starlark.None, instead(c.thread)
	}
	if await.Sleep(ctx, time.Duration(seconds*number(time.Second))) != nil {
		return nil, context.Cause(ctx)
	}
	return starlark.None, nil
}

func formatNow(c call) (starlark.Value, error) {
	var format string
	err := c.unpack("format", &format)
	return starlark.String(strftime.Format(format, time.Now())), err
}

// number is an argument that may be an int, a float or a decimal.
type number float64

func (n *number) Unpack(v starlark.Value) error {
	if d, ok := v.(Decimal); ok {
		v = d.float()
	}
	f, ok := starlark.AsFloat(v)
	if !ok {
		return fmt.Errorf("got %s, want a number", v.Type())
	}
	*n = number(f)
	return nil
}

type sleepKey struct{}

// WithoutSleep gives a context under which time.sleep does not wait, but calls instead.
func WithoutSleep(ctx context.Context, instead func(*starlark.Thread) error) context.Context {
	return context.WithValue(ctx, sleepKey{}, instead)
}

const maxIndent = 100

func loadJSON(c call) (starlark.Value, error) {
	var text string
	if err := c.unpack("text", &text); err != nil {
		return nil, err
	}
	v, err := connectors.ParseJSON(text)
	if err != nil {
		return nil, fmt.Errorf("json.loads: %w", err)
	}
	return FromValue(v)
}

// dumpJSON spaces and escapes as Python does. Decimals are numbers, and dates are text.
func dumpJSON(c call) (starlark.Value, error) {
	var given starlark.Value
	indent, w := -1, jsonWriter{ascii: true}
	if err := c.unpack("value", &given, "indent??", &indent, "sort_keys?", &w.sorted, "ensure_ascii?", &w.ascii); err != nil {
		return nil, err
	}
	v, err := ToValue(given, connectors.Null())
	if err != nil {
		return nil, fmt.Errorf("json.dumps: %w", err)
	}
	w.write(v)
	if indent < 0 {
		return starlark.String(w.out.String()), nil
	}
	var indented bytes.Buffer
	err = json.Indent(&indented, w.out.Bytes(), "", strings.Repeat(" ", min(indent, maxIndent)))
	return starlark.String(indented.String()), err
}

type jsonWriter struct {
	out           bytes.Buffer
	sorted, ascii bool
}

func (w *jsonWriter) write(v connectors.Value) {
	switch v.Kind() {
	case connectors.KindObject:
		names := v.Object().Names
		if w.sorted {
			names = slices.Sorted(slices.Values(names))
		}
		w.list("{}", len(names), func(i int) {
			w.write(connectors.Text(names[i]))
			w.out.WriteString(": ")
			w.write(v.Object().Get(names[i]))
		})
	case connectors.KindArray:
		w.list("[]", len(v.Array()), func(i int) { w.write(v.Array()[i]) })
	default:
		for _, r := range string(connectors.AppendJSON(nil, v)) {
			if r < utf8.RuneSelf || !w.ascii {
				w.out.WriteRune(r)
				continue
			}
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&w.out, `\u%04x`, unit)
			}
		}
	}
}

func (w *jsonWriter) list(brackets string, n int, item func(i int)) {
	w.out.WriteByte(brackets[0])
	for i := range n {
		if i > 0 {
			w.out.WriteString(", ")
		}
		item(i)
	}
	w.out.WriteByte(brackets[1])
}
