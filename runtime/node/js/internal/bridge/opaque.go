package bridge

import (
	"github.com/dop251/goja"

	"tap/connectors"
)

// opaque is a value that JavaScript has no type for, such as an ObjectId. It
// has no fields. goja compares handlers, so === compares these by value.
type opaque struct{ value connectors.Value }

func (opaque) Get(string) goja.Value       { return nil }
func (opaque) Set(string, goja.Value) bool { return false }
func (opaque) Has(string) bool             { return false }
func (opaque) Delete(string) bool          { return true }
func (opaque) Keys() []string              { return nil }

func (b *Bridge) newOpaque(v connectors.Value) *goja.Object {
	if b.opaquePrototype == nil {
		b.opaquePrototype = b.newOpaquePrototype()
	}
	object := b.VM.NewDynamicObject(opaque{v})
	Must(object.SetPrototype(b.opaquePrototype))
	return object
}

func (b *Bridge) newOpaquePrototype() *goja.Object {
	prototype := b.VM.NewObject()
	text := func(call goja.FunctionCall) goja.Value {
		this, _ := call.This.Export().(opaque)
		return b.VM.ToValue(this.value.String())
	}
	for _, name := range []string{"toString", "toHexString", "toJSON"} {
		b.DefineMethod(prototype, name, text)
	}
	b.DefineMethod(prototype, "equals", func(call goja.FunctionCall) goja.Value {
		return b.VM.ToValue(call.This.StrictEquals(call.Argument(0)))
	})
	return prototype
}

// DefineMethod adds a method that for-in does not list.
func (b *Bridge) DefineMethod(object *goja.Object, name string, method func(goja.FunctionCall) goja.Value) {
	Must(object.DefineDataProperty(name, b.VM.ToValue(method), goja.FLAG_TRUE, goja.FLAG_TRUE, goja.FLAG_FALSE))
}
