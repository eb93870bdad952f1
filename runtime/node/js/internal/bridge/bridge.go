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
	_ "embed"
	"math/big"
	"reflect"
	"strconv"
	"sync"
	"unsafe"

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

//go:embed utc_date.js
var utcDateSource string

var utcDateProgram = sync.OnceValue(func() *goja.Program { return goja.MustCompile("utc_date.js", utcDateSource, true) })

// Builtin gives one of JavaScript's own globals, or nil. Date works in UTC, and
// JSON.stringify writes a BigInt as a number.
func (b *Bridge) Builtin(name string) goja.Value {
	switch name {
	case "Date":
		return b.utcDate()
	case "JSON":
		return b.jsonWithBigInts()
	default:
		return b.builtins.Get(name)
	}
}

// NewDate makes a Date.
func (b *Bridge) NewDate(unixMilli int64) *goja.Object {
	b.utcDate()
	return b.construct(b.nativeDate, b.VM.ToValue(unixMilli))
}

func (b *Bridge) utcDate() *goja.Object {
	if b.date == nil {
		b.nativeDate = b.builtins.Get("Date")
		b.date = b.Load(utcDateProgram(), b.nativeDate).ToObject(b.VM)
	}
	return b.date
}

func (b *Bridge) jsonWithBigInts() goja.Value {
	json := b.builtins.Get("JSON").ToObject(b.VM)
	prototype := b.builtins.Get("BigInt").ToObject(b.VM).Get("prototype").ToObject(b.VM)
	if prototype.Get("toJSON") == nil {
		b.DefineMethod(prototype, "toJSON", func(call goja.FunctionCall) goja.Value {
			return b.Call(json.Get("rawJSON"), b.VM.ToValue(call.This.String()))
		})
	}
	return json
}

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
	return b.Opaque(v, b.opaquePrototype)
}

// Opaque makes an object that has only the methods of prototype, and is exported as v.
func (b *Bridge) Opaque(v connectors.Value, prototype *goja.Object) *goja.Object {
	object := b.VM.NewDynamicObject(opaque{v})
	Must(object.SetPrototype(prototype))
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

// origins remembers the exact value behind each number, time and date that a
// script has read from the row.
//
// A number carries no type, and matching by value would mistake a count of 2
// for the price 2.00 beside it. But a goja.Value is an interface, whose data
// pointer is kept when the script moves it and is new when the script computes
// one. So that pointer is the key. It is only compared, never followed.
type origins map[unsafe.Pointer]connectors.Value

// note returns a form of js that stands for v wherever it is moved.
func (o origins) note(js goja.Value, v connectors.Value) goja.Value {
	if reflect.TypeOf(js).Kind() != reflect.Pointer {
		// Go and goja share one allocation among equal small integers.
		own := reflect.New(reflect.TypeOf(js)).Elem()
		own.Set(reflect.ValueOf(js))
		js = own.Interface().(goja.Value)
	}
	o[identity(js)] = v
	return js
}

// find gives the value that js was read from, or null if the script made it.
func (o origins) find(js goja.Value) connectors.Value { return o[identity(js)] }

func identity(js goja.Value) unsafe.Pointer { return (*[2]unsafe.Pointer)(unsafe.Pointer(&js))[1] }
