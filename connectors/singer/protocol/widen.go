package protocol

import (
	"slices"
	"unicode/utf8"

	"tap/connectors"
)

// maxNestedFields keeps a schema from growing with an object that is used as a map.
const maxNestedFields = 1000

// admitRow widens a stream's shape until the row is valid under it and reads
// back in its own kinds. Like each admit below, it reports whether it changed.
func (s *shape) admitRow(row connectors.Record) (changed bool) {
	for i, name := range row.Names {
		if s.fields[name] == nil {
			s.setField(name, shapeOf(columnFor(row.Values[i])))
			changed = true
		}
		changed = s.fields[name].admit(row.Values[i]) || changed
	}
	return changed
}

// columnFor gives the widest column of a value's kind.
func columnFor(v connectors.Value) connectors.Column {
	column := connectors.Column{Kind: v.Kind(), Nullable: true}
	switch v.Kind() {
	case connectors.KindNull:
		column.Kind, column.Open = connectors.KindAny, true
	case connectors.KindObject, connectors.KindArray:
		column.Open = true
	case connectors.KindUint:
		column.Kind, column.Unsigned = connectors.KindInt, true
	case connectors.KindTime, connectors.KindDateTime, connectors.KindInstant:
		column.Scale = microseconds
	default:
	}
	return column
}

func (s *shape) admit(v connectors.Value) (changed bool) {
	switch v.Kind() {
	case connectors.KindNull:
		changed, s.nullable = !s.nullable, true
		return changed
	case connectors.KindObject:
		changed = s.allowNested(&s.isObject)
		return s.admitFields(v.Object()) || changed
	case connectors.KindArray:
		changed = s.allowNested(&s.isArray)
		return s.admitItems(v.Array()) || changed
	default:
		if text, ok := toString(v); ok {
			return s.admitString(v, text)
		}
		return s.admitNumberOrBool(v)
	}
}

func (s *shape) allowNested(allowed *bool) bool {
	if *allowed || s.anything {
		return false
	}
	*allowed, s.declared = true, connectors.Column{}
	return true
}

// admitFields lists a new nested field only if its value needs a type to be read back.
func (s *shape) admitFields(r connectors.Record) (changed bool) {
	for i, name := range r.Names {
		if field := s.fields[name]; field != nil {
			changed = field.admit(r.Values[i]) || changed
		} else if field := (shape{anything: true, nullable: true}); len(s.names) < maxNestedFields && field.admit(r.Values[i]) {
			s.setField(name, &field)
			changed = true
		}
	}
	return changed
}

func (s *shape) admitItems(values []connectors.Value) (changed bool) {
	items := s.items
	if items == nil {
		items = &shape{anything: true, nullable: true}
	}
	for _, v := range values {
		if items.admit(v) {
			s.items, changed = items, true
		}
	}
	return changed
}

// admitString puts the value's form first, if its text would be read as another kind.
func (s *shape) admitString(v connectors.Value, text string) (changed bool) {
	form := columnFor(v)
	if !isReadable(v, text, &form) {
		form = connectors.Column{Kind: connectors.KindText}
	}
	// NaN is a string, which the schema of a number does not allow.
	if form.Kind.IsNumber() && !s.anything && s.form(connectors.KindText) < 0 {
		s.scalars, changed = append(s.scalars, connectors.Column{Kind: connectors.KindText}), true
	}
	i := s.form(form.Kind)
	if i >= 0 && form.Kind == connectors.KindText && !fitsLength(text, s.scalars[i].Length) {
		return s.putFirst(form)
	}
	if i == 0 {
		return changed
	}
	if read, ok := s.decodeScalar(connectors.Text(text)); ok && read.Kind() == form.Kind && (i > 0 || s.anything) {
		return changed
	}
	if i > 0 {
		form = s.scalars[i]
	}
	return s.putFirst(form)
}

// isReadable is false of what has no standard text, such as a date after the year 9999.
func isReadable(v connectors.Value, text string, form *connectors.Column) bool {
	if v.Kind().IsDate() {
		year := v.Time().Year()
		return year >= 0 && year <= 9999
	} else if v.Kind() != connectors.KindBSON {
		return true
	}
	_, ok := fromString(text, form)
	return ok
}

func fitsLength(text string, limit int64) bool {
	return limit == 0 || int64(len(text)) <= limit || int64(utf8.RuneCountInString(text)) <= limit
}

func (s *shape) admitNumberOrBool(v connectors.Value) bool {
	if s.anything || slices.ContainsFunc(s.scalars, func(c connectors.Column) bool { return holds(c, v) }) {
		return false
	}
	form := columnFor(v)
	if form.Kind == connectors.KindInt && s.form(connectors.KindInt) >= 0 {
		if old := s.scalars[s.form(connectors.KindInt)]; old.Unsigned || form.Unsigned {
			// No integer column is both negative and past the range of int64.
			s.putFirst(connectors.Column{Kind: connectors.KindInt})
			form = connectors.Column{Kind: connectors.KindDecimal}
		}
	}
	return s.putFirst(form)
}

func holds(column connectors.Column, v connectors.Value) bool {
	isInteger := v.Kind() == connectors.KindInt || v.Kind() == connectors.KindUint
	switch {
	case !isInteger:
		return column.Kind == v.Kind()
	case column.Kind == connectors.KindInt:
		least, most := integerRange(column)
		if v.Kind() == connectors.KindInt && v.Int() < 0 {
			return v.Int() >= least
		}
		return v.Uint() <= most
	case column.Kind == connectors.KindFloat:
		const exact = 1 << 53
		return v.Kind() == connectors.KindInt && v.Int() >= -exact && v.Int() <= exact
	default:
		return column.Kind == connectors.KindDecimal || column.Kind == connectors.KindUint
	}
}

// putFirst adds a form, in place of any of its kind.
func (s *shape) putFirst(form connectors.Column) (changed bool) {
	form.Nullable = false
	if i := s.form(form.Kind); i >= 0 {
		s.scalars = slices.Delete(s.scalars, i, i+1)
	}
	s.scalars = slices.Insert(s.scalars, 0, form)
	if !s.anything {
		s.declared = connectors.Column{}
	}
	return true
}
