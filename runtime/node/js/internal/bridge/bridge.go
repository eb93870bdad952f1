// Package bridge carries values between records and a JavaScript runtime.
//
// Objects and arrays enter as lazy views, so a script pays only for the fields
// that it touches. Whatever it leaves alone, or only moves, comes back as the
// exact value that went in.
//
// As is usual with goja, a method that runs script code panics with what that
// code throws, so call a Bridge only from inside a goja call.
package bridge

import (
	"math/big"
	"strconv"

	"github.com/dop251/goja"

	"tap/connectors"
	"tap/runtime/node"
)

// maxSafeInteger bounds the integers that a JavaScript number holds exactly.
const maxSafeInteger = 1 << 53

// Bridge belongs to one runtime, and like it to one goroutine at a time.
type Bridge struct {
	VM *goja.Runtime
	// RecordPrototype, if set, gives methods to the objects that enter the runtime.
	RecordPrototype *goja.Object

	builtins        *goja.Object
	date            *goja.Object // the Date constructor that works in UTC
	nativeDate      goja.Value
	opaquePrototype *goja.Object
	origins         origins
	names           node.ShapeCache[[]string]
}

// New makes a bridge to a runtime that still has its first global object.
func New(vm *goja.Runtime) *Bridge {
	return &Bridge{VM: vm, builtins: vm.GlobalObject(), origins: origins{}}
}

// Forget ends a row.
func (b *Bridge) Forget() { clear(b.origins) }

// ImportRow makes the view of a row. Columns, which may be nil, give the types
// of the fields that are null.
func (b *Bridge) ImportRow(row connectors.Record, columns []connectors.Column) *goja.Object {
	return b.newObject(&lazyObject{bridge: b, source: row, columns: columns})
}

// Import makes the script's form of a value.
func (b *Bridge) Import(v connectors.Value) goja.Value { return b.importField(field{value: v}, 0) }

// importField makes the script's form of a field that lies inside depth objects and arrays.
func (b *Bridge) importField(f field, depth int) goja.Value {
	switch v := f.value; v.Kind() {
	case connectors.KindObject:
		return b.newObject(&lazyObject{bridge: b, source: v.Object(), whole: v, columns: f.columns(), depth: depth})
	case connectors.KindArray:
		return b.VM.NewDynamicArray(newLazyArray(b, f, depth))
	case connectors.KindBytes:
		return b.construct(b.builtins.Get("Uint8Array"), b.VM.ToValue(b.VM.NewArrayBuffer([]byte(v.Text()))))
	case connectors.KindObjectID, connectors.KindBSON:
		return b.newOpaque(v)
	case connectors.KindDate, connectors.KindDateTime, connectors.KindInstant:
		return b.origins.note(b.NewDate(v.Time().UnixMilli()), v)
	default:
		if isPlain(v) {
			return b.primitive(v)
		}
		return b.origins.note(b.primitive(v), v)
	}
}

// isPlain reports whether v's script form says all there is to know about it.
func isPlain(v connectors.Value) bool {
	return v.Kind() == connectors.KindText || v.Kind() == connectors.KindBool || v.IsNull()
}

func (b *Bridge) primitive(v connectors.Value) goja.Value {
	switch v.Kind() {
	case connectors.KindNull:
		return goja.Null()
	case connectors.KindBool:
		return b.VM.ToValue(v.Bool())
	case connectors.KindInt:
		if n := v.Int(); n > maxSafeInteger || n < -maxSafeInteger {
			return b.VM.ToValue(big.NewInt(n))
		}
		return b.VM.ToValue(v.Int())
	case connectors.KindUint:
		return b.VM.ToValue(new(big.Int).SetUint64(v.Uint()))
	case connectors.KindFloat:
		return b.VM.ToValue(v.Float())
	case connectors.KindDecimal:
		return b.VM.ToValue(decimalAsNumber(v))
	default:
		return b.VM.ToValue(v.Text())
	}
}

func decimalAsNumber(v connectors.Value) float64 {
	f, _ := strconv.ParseFloat(v.Text(), 64) // out of range, it gives an infinity
	return f
}

func (b *Bridge) newObject(lazy *lazyObject) *goja.Object {
	object := b.VM.NewDynamicObject(lazy)
	if b.RecordPrototype != nil {
		Must(object.SetPrototype(b.RecordPrototype))
	}
	return object
}

func (b *Bridge) construct(constructor goja.Value, args ...goja.Value) *goja.Object {
	object, err := b.VM.New(constructor, args...)
	Must(err)
	return object
}

// Call calls a script function.
func (b *Bridge) Call(function goja.Value, args ...goja.Value) goja.Value {
	callable, ok := goja.AssertFunction(function)
	if !ok {
		panic(b.VM.NewTypeError("%s is not a function", function))
	}
	result, err := callable(goja.Undefined(), args...)
	Must(err)
	return result
}

// Load runs a program that is one function expression, and calls the function.
func (b *Bridge) Load(program *goja.Program, args ...goja.Value) goja.Value {
	function, err := b.VM.RunProgram(program)
	Must(err)
	return b.Call(function, args...)
}

// Must throws again an error that came out of goja.
func Must(err error) {
	if err != nil {
		panic(err)
	}
}
