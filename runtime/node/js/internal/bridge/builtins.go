package bridge

import (
	_ "embed"
	"sync"

	"github.com/dop251/goja"
)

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
