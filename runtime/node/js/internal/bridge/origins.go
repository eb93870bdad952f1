package bridge

import (
	"reflect"
	"unsafe"

	"github.com/dop251/goja"

	"tap/connectors"
)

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
