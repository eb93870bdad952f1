package bridge

import (
	"github.com/dop251/goja"

	"tap/connectors"
)

// searchesBeforeIndex is how many names an object compares before a map pays off.
const searchesBeforeIndex = 2048

// lazyObject is a writable view of an immutable record. Positions below
// len(source.Names) are the source's fields, and the rest were added.
type lazyObject struct {
	bridge  *Bridge
	source  connectors.Record
	whole   connectors.Value // source as a value, where it came as one
	columns []connectors.Column
	depth   int

	added []string
	// cells is nil until a field is written, or read in a form that must be kept.
	cells    []cell
	searched int
	index    map[string]int
}

// cell holds what the script sees in a field. Without js, that is the source's value.
type cell struct {
	js      goja.Value
	deleted bool
}

func (o *lazyObject) len() int { return len(o.source.Names) + len(o.added) }

func (o *lazyObject) name(i int) string {
	if i < len(o.source.Names) {
		return o.source.Names[i]
	}
	return o.added[i-len(o.source.Names)]
}

func (o *lazyObject) isLive(i int) bool { return o.cells == nil || !o.cells[i].deleted }

// find is the position of a field that exists, or -1.
func (o *lazyObject) find(name string) int {
	if o.index == nil && o.searched > searchesBeforeIndex {
		o.buildIndex()
	}
	if o.index != nil {
		return o.index[name] - 1
	}
	o.searched += o.len()
	for i := range o.len() {
		if o.name(i) == name && o.isLive(i) {
			return i
		}
	}
	return -1
}

// buildIndex maps each name to its position plus one.
func (o *lazyObject) buildIndex() {
	o.index = make(map[string]int, o.len())
	for i := o.len() - 1; i >= 0; i-- {
		if o.isLive(i) {
			o.index[o.name(i)] = i + 1
		}
	}
}

func (o *lazyObject) writableCells() []cell {
	if o.cells == nil {
		const roomToAdd = 2
		o.cells = make([]cell, o.len(), o.len()+roomToAdd)
	}
	return o.cells
}

// field is what the source holds at a position, which is nothing for an added one.
func (o *lazyObject) field(i int) field {
	if i >= len(o.source.Names) {
		return field{}
	}
	return field{o.source.Values[i], findColumn(o.columns, o.source.Names[i], i)}
}

func (o *lazyObject) Get(name string) goja.Value {
	i := o.find(name)
	switch {
	case i < 0:
		return nil
	case o.cells != nil && o.cells[i].js != nil:
		return o.cells[i].js
	case isPlain(o.source.Values[i]):
		return o.bridge.primitive(o.source.Values[i])
	}
	js := o.bridge.importField(o.field(i), o.depth+1)
	o.writableCells()[i].js = js
	return js
}

func (o *lazyObject) Set(name string, js goja.Value) bool {
	if js == nil {
		js = goja.Undefined()
	}
	if i := o.find(name); i >= 0 {
		o.writableCells()[i].js = js
		return true
	}
	o.cells = append(o.writableCells(), cell{js: js})
	o.added = append(o.added, name)
	if o.index != nil {
		o.index[name] = o.len()
	}
	return true
}

func (o *lazyObject) Has(name string) bool { return o.find(name) >= 0 }

func (o *lazyObject) Delete(name string) bool {
	if i := o.find(name); i >= 0 {
		o.writableCells()[i] = cell{deleted: true}
		delete(o.index, name)
	}
	return true
}

func (o *lazyObject) Keys() []string {
	if o.cells == nil {
		return o.source.Names
	}
	return o.appendKeys(make([]string, 0, o.len()))
}

func (o *lazyObject) appendKeys(names []string) []string {
	for i := range o.len() {
		if o.isLive(i) {
			names = append(names, o.name(i))
		}
	}
	return names
}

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
