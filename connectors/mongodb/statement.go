package mongodb

import (
	"slices"
	"strconv"

	"tap/connectors"
)

func (t *target) appendInsert(e *encoder, w *connectors.Write) {
	t.appendID(e, w)
	t.appendFields(e, w, everyField)
}

// appendID appends the _id that follows from the key, if one does.
func (t *target) appendID(e *encoder, w *connectors.Write) {
	if len(t.fields) > 0 && !t.byFields {
		e.value(idField, t.locate(w.Key)[0])
	}
}

// appendDocument appends a whole row with its _id. An update with it gives the
// stored _id that spelling, as when 1.0 has become 1.00.
func (t *target) appendDocument(e *encoder, name string, w *connectors.Write) {
	start := e.beginDocument(name)
	t.appendInsert(e, w)
	e.endStored(start)
}

// endStored ends a document that the server is to store.
func (e *encoder) endStored(start int) {
	e.end(start)
	if size := len(e.buf) - start; size > maxDocumentBytes {
		e.err = errTooLarge(size)
	}
}

func everyField(string) bool { return true }

// appendFields appends those of the row's fields that are wanted. It never
// appends _id, which a document gets from the key or keeps.
func (t *target) appendFields(e *encoder, w *connectors.Write, wanted func(name string) bool) {
	if err := t.checkKey(w.Key); err != nil && !w.Stored {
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
			name = sourceIDField
			if w.Row.Index(name) >= 0 {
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
	e.endStored(start)
}

func (t *target) appendUpsert(e *encoder, w *connectors.Write) {
	filter := e.beginDocument("q")
	e.match(t.filterFields(), t.locate(w.Key))
	e.end(filter)
	e.bool("upsert", !t.client.sharded)
	e.bool("multi", t.byFields)
	hasPaths := slices.ContainsFunc(w.Row.Names, readsAsPath)
	if w.Only != nil {
		if p := t.patchOf(w); hasPaths || slices.ContainsFunc(p.removed, readsAsPath) {
			t.appendPatchPipeline(e, w, p)
		} else {
			t.appendPatchOperators(e, w, p)
		}
		return
	}
	if t.spec.Replace && !hasPaths && !t.byFields && !t.client.sharded {
		t.appendDocument(e, "u", w)
		return
	}
	t.appendRewrite(e, t.lacking(w.Row.Names), func(name string) {
		literal := e.beginDocument(name)
		t.appendDocument(e, "$literal", w)
		e.end(literal)
	})
}

// lacking gives the stored names of the flow's fields that one of the rows lacks.
func (t *target) lacking(rows ...[]string) []string {
	if t.spec.Replace {
		return nil
	}
	var lacking []string
	for _, names := range slices.CompactFunc(rows, slices.Equal) {
		present := slices.Sorted(slices.Values(names))
		for _, name := range t.written {
			if _, found := slices.BinarySearch(present, name); !found {
				lacking = append(lacking, t.storedName(name))
			}
		}
	}
	slices.Sort(lacking)
	return slices.Compact(lacking)
}

// appendRewrite appends a pipeline that gives a document the fields of a row, in
// the row's order, and after them those that are somebody else's. Operators
// could not set the order. appendRow appends an expression for the row.
func (t *target) appendRewrite(e *encoder, removed []string, appendRow func(name string)) {
	pipeline := e.beginArray("u")
	stages := 0
	if len(removed) > 0 {
		e.value("0", removal(removed))
		stages++
	}
	stage := e.beginDocument(strconv.Itoa(stages))
	if t.spec.Replace {
		appendRow("$replaceWith")
	} else {
		replacement := e.beginDocument("$replaceWith")
		let := e.beginDocument("$let")
		variables := e.beginDocument("vars")
		appendRow("row")
		e.end(variables)
		e.value("in", rowOverDocument)
		e.end(let)
		e.end(replacement)
	}
	e.end(stage)
	e.end(pipeline)
}

// rowOverDocument merges objects. A field has the place of its first mention, and the value of its last.
var rowOverDocument = operator("$mergeObjects", list(
	operator(idField, connectors.Text("$"+idField)), connectors.Text("$$row"), connectors.Text("$$ROOT"), connectors.Text("$$row")))

// removal is a stage that removes top-level fields.
func removal(names []string) connectors.Value {
	texts := make([]connectors.Value, len(names))
	for i, name := range names {
		texts[i] = connectors.Text(name)
	}
	if !slices.ContainsFunc(names, readsAsPath) {
		return operator("$unset", list(texts...))
	}
	kept := connectors.Record{}.
		With("input", operator("$objectToArray", connectors.Text("$$ROOT"))).
		With("cond", operator("$not", operator("$in", list(connectors.Text("$$this.k"), operator("$literal", list(texts...))))))
	return operator("$replaceWith", operator("$arrayToObject", operator("$filter", connectors.Object(kept))))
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

func (p patch) sets(name string) bool      { return slices.Contains(p.only, name) }
func (p patch) setsIfNew(name string) bool { return !p.sets(name) }

func (t *target) patchOf(w *connectors.Write) patch {
	named := w.Only
	if t.spec.MarkDeleted && !slices.Contains(named, connectors.DeletedAtField) {
		named = append(slices.Clip(named), connectors.DeletedAtField)
	}
	p := patch{only: named}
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
	t.appendFieldsAs(e, "$setOnInsert", w, p.setsIfNew)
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
	stage := e.beginDocument("0")
	replacement := e.beginDocument("$replaceWith")
	merged := e.beginArray("$mergeObjects")
	e.text("0", "$$ROOT")
	t.appendLiteral(e, "1", w, p.sets)
	// A new document has nothing yet but the filter's fields.
	fieldCount := operator("$size", operator("$objectToArray", connectors.Text("$$ROOT")))
	filterCount := connectors.Int(int64(len(t.filterFields())))
	expression, branches := e.beginDocument("2"), e.beginArray("$cond")
	e.value("0", operator("$lte", list(fieldCount, filterCount)))
	t.appendLiteral(e, "1", w, p.setsIfNew)
	e.value("2", connectors.Null())
	e.end(branches)
	e.end(expression)
	e.end(merged)
	e.end(replacement)
	e.end(stage)
	if len(p.removed) > 0 {
		e.value("1", removal(p.removed))
	}
	e.end(pipeline)
}

func list(elements ...connectors.Value) connectors.Value { return connectors.Array(elements) }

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

// appendMerged appends the fields of the document that an upsert would make of a stored one.
func (t *target) appendMerged(e *encoder, stored connectors.Record, w *connectors.Write) {
	if t.byFields && stored.Index(idField) >= 0 {
		e.value(idField, stored.Get(idField))
	}
	t.appendID(e, w)
	sets, removed := everyField, t.lacking(w.Row.Names)
	if w.Only != nil && len(stored.Names) > 0 {
		p := t.patchOf(w)
		sets, removed = p.sets, p.removed
	} else if t.spec.Replace {
		removed = stored.Names
	}
	t.appendFields(e, w, sets)
	replaced := []string{idField}
	for _, name := range w.Row.Names {
		if sets(name) {
			replaced = append(replaced, t.storedName(name))
		}
	}
	for i, name := range stored.Names {
		if !slices.Contains(replaced, name) && !slices.Contains(removed, name) {
			e.value(name, stored.Values[i])
		}
	}
}
