package bridge

import (
	"github.com/dop251/goja"

	"tap/connectors"
)

// lazyArray is a writable view of an immutable array.
type lazyArray struct {
	bridge *Bridge
	source field
	depth  int
	length int
	// cells is nil until an element is read or written. A nil cell holds the source's element.
	cells []goja.Value
}

func newLazyArray(b *Bridge, source field, depth int) *lazyArray {
	return &lazyArray{bridge: b, source: source, depth: depth, length: len(source.value.Array())}
}

func (a *lazyArray) writableCells() []goja.Value {
	if a.cells == nil {
		a.cells = make([]goja.Value, a.length)
	}
	return a.cells
}

func (a *lazyArray) elements() []connectors.Value { return a.source.value.Array() }

func (a *lazyArray) Len() int { return a.length }

func (a *lazyArray) Get(i int) goja.Value {
	if i < 0 || i >= a.length {
		return nil
	}
	if a.writableCells()[i] == nil {
		a.cells[i] = a.bridge.importField(a.source.element(i), a.depth+1)
	}
	return a.cells[i]
}

func (a *lazyArray) Set(i int, js goja.Value) bool {
	if i < 0 {
		return false
	}
	if js == nil {
		js = goja.Undefined()
	}
	if i >= a.length {
		a.SetLen(i + 1)
	}
	a.writableCells()[i] = js
	return true
}

func (a *lazyArray) SetLen(length int) bool {
	if length < 0 || length > max(maxValues, a.length) {
		panic(a.bridge.VM.NewTypeError("an array's length must be from 0 to %d, not %d", maxValues, length))
	}
	a.cells = a.writableCells()[:min(length, a.length)]
	for len(a.cells) < length {
		a.cells = append(a.cells, goja.Undefined())
	}
	a.length = length
	return true
}
