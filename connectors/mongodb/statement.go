package mongodb

import (
	"slices"
	"strconv"

	"tap/connectors"
)

func (t *target) appendInsert(e *encoder, w *connectors.Write) {
	if len(t.fields) > 0 {
		e.value(idField, t.locate(w.Key)[0])
	}
	t.appendFields(e, w, everyField)
}

func everyField(string) bool { return true }

// appendFields appends those of the row's fields that are wanted. It never
// appends _id, which a document gets from the key or keeps.
func (t *target) appendFields(e *encoder, w *connectors.Write, wanted func(name string) bool) {
	if err := t.checkKey(w.Key); err != nil {
		e.err = err
	}
	for i, name := range w.Row.Names {
		if !wanted(name) {
			continue
		}
		if name == idField {
			if t.keyIsID() {
				continue
			}
			if name = sourceIDField; w.Row.Index(name) >= 0 {
				e.err = errSourceIDTaken()
			}
		}
		v := w.Row.Values[i]
		if t.byFields && slices.Contains(t.fields, name) {
			v, _ = storedPart(v, t.wrapped[slices.Index(t.fields, name)])
		}
		e.value(name, v)
	}
}

func (t *target) appendFieldsAs(e *encoder, name string, w *connectors.Write, wanted func(name string) bool) {
	start := e.beginDocument(name)
	t.appendFields(e, w, wanted)
	e.end(start)
}

func (t *target) appendUpsert(e *encoder, w *connectors.Write) {
	filter := e.beginDocument("q")
	e.match(t.filterFields(), t.locate(w.Key))
	e.end(filter)
	e.bool("upsert", true)
	if !t.spec.Shared && w.Only == nil {
		t.appendReplacement(e, w)
		return
	}
	e.bool("multi", t.byFields)
	if change := t.patchOf(w); slices.ContainsFunc(w.Row.Names, readsAsPath) || slices.ContainsFunc(change.removed, readsAsPath) {
		t.appendPatchPipeline(e, w, change)
	} else {
		t.appendPatchOperators(e, w, change)
	}
}

func (t *target) appendReplacement(e *encoder, w *connectors.Write) {
	if !slices.ContainsFunc(w.Row.Names, readsAsPath) {
		t.appendFieldsAs(e, "u", w, everyField)
		return
	}
	pipeline, stage := e.beginArray("u"), e.beginDocument("0")
	t.appendLiteral(e, "$replaceWith", w, everyField)
	e.end(stage)
	e.end(pipeline)
}

// appendLiteral appends an expression in which no name or text has a meaning.
func (t *target) appendLiteral(e *encoder, name string, w *connectors.Write, wanted func(name string) bool) {
	start := e.beginDocument(name)
	t.appendFieldsAs(e, "$literal", w, wanted)
	e.end(start)
}

// patch is an update of part of a document.
type patch struct {
	// only is as in a Write. The row's other fields go only into a new document.
	only    []string
	removed []string
}

func (p patch) sets(name string) bool      { return p.only == nil || slices.Contains(p.only, name) }
func (p patch) setsIfNew(name string) bool { return !p.sets(name) }

func (t *target) patchOf(w *connectors.Write) patch {
	named := w.Only
	if t.spec.MarkDeleted && !slices.Contains(named, connectors.DeletedAtField) {
		named = append(slices.Clip(named), connectors.DeletedAtField)
	}
	var p patch
	if w.Only != nil {
		p.only = named
	}
	for _, name := range named {
		if w.Row.Index(name) < 0 {
			p.removed = append(p.removed, t.storedName(name))
		}
	}
	return p
}

func (t *target) appendPatchOperators(e *encoder, w *connectors.Write, p patch) {
	update := e.beginDocument("u")
	t.appendFieldsAs(e, "$set", w, p.sets)
	if p.only != nil {
		t.appendFieldsAs(e, "$setOnInsert", w, p.setsIfNew)
	}
	if len(p.removed) > 0 {
		start := e.beginDocument("$unset")
		for _, name := range p.removed {
			e.bool(name, true)
		}
		e.end(start)
	}
	e.end(update)
}

// appendPatchPipeline is the slower form of a patch, for names that operators would read as paths.
func (t *target) appendPatchPipeline(e *encoder, w *connectors.Write, p patch) {
	pipeline := e.beginArray("u")
	stage, replacement, merged := e.beginDocument("0"), e.beginDocument("$replaceWith"), e.beginArray("$mergeObjects")
	e.text("0", "$$ROOT")
	t.appendLiteral(e, "1", w, p.sets)
	if p.only != nil {
		// A new document has nothing yet but the filter's fields.
		fieldCount := operator("$size", operator("$objectToArray", connectors.Text("$$ROOT")))
		filterCount := connectors.Int(int64(len(t.filterFields())))
		expression, branches := e.beginDocument("2"), e.beginArray("$cond")
		e.value("0", operator("$lte", connectors.Array([]connectors.Value{fieldCount, filterCount})))
		t.appendLiteral(e, "1", w, p.setsIfNew)
		e.value("2", connectors.Null())
		e.end(branches)
		e.end(expression)
	}
	e.end(merged)
	e.end(replacement)
	e.end(stage)
	for i, name := range p.removed {
		arguments := connectors.Record{
			Names:  []string{"field", "input"},
			Values: []connectors.Value{operator("$literal", connectors.Text(name)), connectors.Text("$$ROOT")},
		}
		e.value(strconv.Itoa(i+1), operator("$replaceWith", operator("$unsetField", connectors.Object(arguments))))
	}
	e.end(pipeline)
}

// operator makes the document {name: argument}.
func operator(name string, argument connectors.Value) connectors.Value {
	return connectors.Object(connectors.Record{}.With(name, argument))
}

func (t *target) appendDelete(e *encoder, keys []connectors.Key) {
	filter := e.beginDocument("q")
	e.matchAny(t.filterFields(), keys)
	e.end(filter)
	e.int32("limit", 0)
}

func (t *target) appendMark(e *encoder, keys []connectors.Key) {
	filter := e.beginDocument("q")
	e.matchAny(t.filterFields(), keys)
	e.value(connectors.DeletedAtField, connectors.Null())
	e.end(filter)
	e.value("u", operator("$currentDate", operator(connectors.DeletedAtField, connectors.Bool(true))))
	e.bool("multi", true)
}
