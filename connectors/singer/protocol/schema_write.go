package protocol

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"

	"tap/connectors"
)

// tableSchema is the JSON Schema of a stream's shape.
func (s *shape) tableSchema() connectors.Value {
	schema := new(object).text("type", "object").add("properties", s.properties())
	if s.declared.Open {
		schema.add("additionalProperties", connectors.Bool(true))
	}
	return schema.value()
}

func (s *shape) properties() connectors.Value {
	var properties object
	for _, name := range s.names {
		properties.add(name, s.fields[name].schema())
	}
	return properties.value()
}

func (s *shape) schema() connectors.Value {
	var forms []connectors.Value
	for _, column := range s.scalars {
		forms = append(forms, s.scalarSchema(column).value())
	}
	if s.anything || s.isObject || s.isArray {
		forms = append(forms, s.nestedSchema().value())
	}
	if len(forms) == 1 {
		return forms[0]
	}
	whole := s.declared
	if whole.Kind == connectors.KindNull {
		whole = s.widestColumn()
		if whole.Kind.IsDate() {
			whole = connectors.Column{Kind: connectors.KindAny, Open: true}
		}
	}
	return annotate(union(forms), whole).value()
}

// union allows each of the forms, as one list of types. It is no anyOf, since
// Meltano's SDK parses every value as a date if one alternative is a date.
func union(forms []connectors.Value) *object {
	var types []string
	var children object
	allDateTimes := len(forms) > 0
	for i, form := range forms {
		for _, name := range elements(member(form, "type")) {
			if !slices.Contains(types, name.Text()) {
				types = append(types, name.Text())
			}
		}
		allDateTimes = allDateTimes && member(form, "format").Equal(connectors.Text("date-time"))
		for _, keyword := range []string{"properties", "additionalProperties", "items"} {
			if v := member(form, keyword); !v.IsNull() {
				children.add(keyword, v)
				forms[i] = connectors.Object(forms[i].Object().Without(keyword))
			}
		}
	}
	if allDateTimes {
		children.text("format", "date-time")
	}
	return children.add("type", textArray(types)).add(formsAnnotation, connectors.Array(forms))
}

func (s *shape) typed(types ...string) *object {
	if s.nullable {
		types = append(types, "null")
	}
	return new(object).add("type", textArray(types))
}

// nestedSchema names every type where it could name none, as some targets need one.
func (s *shape) nestedSchema() *object {
	var types []string
	if s.isObject || s.anything {
		types = append(types, "object")
	}
	if s.isArray || s.anything {
		types = append(types, "array")
	}
	column := s.declared
	if s.anything {
		types, column.Kind = append(types, "string", "number", "boolean"), connectors.KindAny
	}
	schema := s.typed(types...)
	if s.names != nil {
		schema.add("properties", s.properties())
	}
	if s.isObject || s.names != nil {
		schema.add("additionalProperties", connectors.Bool(true))
	}
	if s.items != nil {
		schema.add("items", s.items.schema())
	}
	return annotate(schema, column)
}

// scalarSchema gives a decimal no multipleOf, which validators test with floats and get wrong.
func (s *shape) scalarSchema(column connectors.Column) *object {
	schema := s.typed(jsonType(column.Kind))
	switch column.Kind {
	case connectors.KindInt:
		if column.Bits > 0 || column.Unsigned {
			least, most := integerRange(column)
			schema.add("minimum", connectors.Int(least)).add("maximum", connectors.Uint(most))
		}
	case connectors.KindText:
		if column.Length > 0 {
			schema.add("maxLength", connectors.Int(column.Length))
		}
	case connectors.KindBytes:
		schema.text("contentEncoding", "base64")
	case connectors.KindDate:
		schema.text("format", "date")
	case connectors.KindDateTime, connectors.KindInstant:
		schema.text("format", "date-time")
	default:
	}
	return annotate(schema, column)
}

func integerRange(column connectors.Column) (least int64, most uint64) {
	spare := 64 - min(cmp.Or(column.Bits, 64), 64)
	if column.Unsigned {
		return 0, math.MaxUint64 >> spare
	}
	return math.MinInt64 >> spare, math.MaxInt64 >> spare
}

func jsonType(kind connectors.Kind) string {
	switch kind {
	case connectors.KindBool:
		return "boolean"
	case connectors.KindInt, connectors.KindUint:
		return "integer"
	case connectors.KindFloat, connectors.KindDecimal:
		return "number"
	case connectors.KindNull, connectors.KindObject, connectors.KindArray, connectors.KindAny:
		return ""
	default:
		return "string"
	}
}

func annotate(schema *object, column connectors.Column) *object {
	if column.Kind == connectors.KindNull {
		return schema
	}
	text, _ := json.Marshal(column) // a column always marshals, and to valid JSON
	described, _ := parseExact(text)
	return schema.add(annotation, connectors.Object(described.Object().Without("name")))
}
