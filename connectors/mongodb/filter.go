package mongodb

import (
	"iter"
	"slices"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/connectors"
)

// Bounds on the keys in one filter.
const (
	maxFilterKeys  = 1000
	maxFilterBytes = 1 << 20
)

// readsAsPath reports whether a query, an update or an index would take a
// field's name for a path or an operator.
func readsAsPath(name string) bool {
	return name == "" || name[0] == '$' || strings.IndexByte(name, '.') >= 0
}

// readsAsCondition reports whether a query would take v for a pattern or an operator.
func readsAsCondition(v connectors.Value) bool {
	if v.Kind() == connectors.KindObject {
		return slices.ContainsFunc(v.Object().Names, func(name string) bool { return strings.HasPrefix(name, "$") })
	}
	return v.Kind() == connectors.KindBSON && bson.Type(v.BSONType()) == bson.TypeRegex
}

// match appends the conditions that fields equal key. A null also matches a missing field, unless it is JSON's.
func (e *encoder) match(fields []string, key connectors.Key) {
	for i, field := range fields {
		if field == idField && !readsAsCondition(key[i]) {
			e.value(field, key[i])
			continue
		}
		start := e.beginDocument(field)
		e.value("$eq", key[i])
		if key[i].IsJSONNull() {
			e.bool("$exists", true)
		}
		if field != idField {
			// Equality alone also matches an array that has the value as an element. An _id is never one.
			e.value("$not", operator("$elemMatch", operator("$eq", key[i])))
		}
		e.end(start)
	}
}

// matchAny appends the condition that fields equal one of keys.
func (e *encoder) matchAny(fields []string, keys []connectors.Key) {
	needsOwnTest := func(key connectors.Key) bool {
		return readsAsCondition(key[0]) || key[0].Kind() == connectors.KindArray || key[0].IsJSONNull()
	}
	if len(fields) == 1 && !slices.ContainsFunc(keys, needsOwnTest) {
		condition, list := e.beginDocument(fields[0]), e.beginArray("$in")
		for i, key := range keys {
			e.value(strconv.Itoa(i), key[0])
		}
		e.end(list)
		if fields[0] != idField {
			e.value("$not", operator("$type", connectors.Text("array")))
		}
		e.end(condition)
		return
	}
	list := e.beginArray("$or")
	for i, key := range keys {
		start := e.beginDocument(strconv.Itoa(i))
		e.match(fields, key)
		e.end(start)
	}
	e.end(list)
}

// keyGroups gives the start and end of runs of at most limit keys that fit one filter.
func keyGroups(keys []connectors.Key, limit int) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		for start, end := 0, 0; start < len(keys); start = end {
			for size := 0; end < len(keys) && end-start < limit && size < maxFilterBytes; end++ {
				size += connectors.Record{Values: keys[end]}.Size()
			}
			if !yield(start, end) {
				return
			}
		}
	}
}
