package connectors

import "slices"

// Record is an ordered list of named values. Records are immutable: the rows
// of a table share one Names slice, and a row may be held by several stages at
// once, so a change makes a copy.
type Record struct {
	Names  []string
	Values []Value
}

// Index is the position of a field, or -1.
func (r Record) Index(name string) int { return slices.Index(r.Names, name) }

// Get reads a field. A missing field is null.
func (r Record) Get(name string) Value {
	if i := r.Index(name); i >= 0 {
		return r.Values[i]
	}
	return Value{}
}

// With returns a copy in which a field is replaced, or added at the end.
func (r Record) With(name string, v Value) Record {
	if i := r.Index(name); i >= 0 {
		r.Values = slices.Clone(r.Values)
		r.Values[i] = v
		return r
	}
	return Record{slices.Concat(r.Names, []string{name}), slices.Concat(r.Values, []Value{v})}
}

// Without returns a copy that lacks a field.
func (r Record) Without(name string) Record {
	i := r.Index(name)
	if i < 0 {
		return r
	}
	return Record{slices.Concat(r.Names[:i], r.Names[i+1:]), slices.Concat(r.Values[:i], r.Values[i+1:])}
}

// Key reads the named fields in order.
func (r Record) Key(names []string) Key {
	key := make(Key, len(names))
	for i, name := range names {
		key[i] = r.Get(name)
	}
	return key
}

// Equal reports whether both records have equal fields in the same order.
func (r Record) Equal(other Record) bool {
	return slices.Equal(r.Names, other.Names) && slices.EqualFunc(r.Values, other.Values, Value.Equal)
}

// Size estimates the bytes that r holds, for bounding batches.
func (r Record) Size() int {
	size := 0
	for i := range r.Values {
		size += r.Values[i].Size()
	}
	return size
}

func (r Record) String() string { return Object(r).String() }

// UniteFields gives the names that are in either list, where nil stands for every field.
func UniteFields(a, b []string) []string {
	if a == nil || b == nil {
		return nil
	}
	all := append(append([]string{}, a...), b...)
	slices.Sort(all)
	return slices.Compact(all)
}

// WithSortedFields puts the fields of every object in v in order of name. A
// JSON column may give them back in another order than they were written in.
func (v Value) WithSortedFields() Value {
	switch v.Kind() {
	case KindObject:
		object := v.Object()
		names := slices.Sorted(slices.Values(object.Names))
		values := make([]Value, len(names))
		for i, name := range names {
			values[i] = object.Get(name).WithSortedFields()
		}
		return Object(Record{Names: names, Values: values})
	case KindArray:
		elements := make([]Value, len(v.Array()))
		for i, element := range v.Array() {
			elements[i] = element.WithSortedFields()
		}
		return Array(elements)
	default:
		return v
	}
}
