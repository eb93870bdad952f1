package js

import (
	"maps"
	"slices"

	"github.com/dop251/goja"

	"tap/runtime/node/js/internal/bridge"
	"tap/runtime/node/js/internal/helpers"
)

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
