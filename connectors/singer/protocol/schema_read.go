package protocol

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"sync"

	"tap/connectors"
)

const (
	// annotation is the keyword that holds a column as [connectors.Column] marshals it.
	annotation = "x-tap"
	// formsAnnotation holds the schemas that a list of types stands for.
	formsAnnotation = "x-tap-forms"
	// microseconds is the scale of a date-time whose schema gives none.
	microseconds = 6
)

// parseSchema reads the JSON Schema of a stream.
func parseSchema(schema connectors.Value) (*shape, error) {
	if schema.Kind() != connectors.KindObject {
		return nil, fmt.Errorf(`"schema" is %s, and must be an object`, excerpt(schema))
	}
	s := new(shape)
	err := s.read(schema)
	s.isObject = true
	s.declared = connectors.Column{Kind: connectors.KindObject, Open: len(s.names) == 0 || isTrue(member(schema, "additionalProperties"))}
	return s, err
}

func isTrue(v connectors.Value) bool { return v.Kind() == connectors.KindBool && v.Bool() }

// table gives the columns of a stream's shape.
func (s *shape) table(name string, key []string) connectors.Table {
	columns := slices.DeleteFunc(s.columns(), func(c connectors.Column) bool { return c.Name == DeletedAtField })
	return connectors.Table{Name: name, Columns: columns, Key: key, Open: s.declared.Open}
}

// read adds what a schema allows. A keyword that it does not know restricts nothing.
func (s *shape) read(schema connectors.Value) error {
	if kind := schema.Kind(); kind != connectors.KindObject && kind != connectors.KindBool {
		return fmt.Errorf("%s is not a JSON Schema", excerpt(schema))
	}
	declared, err := readAnnotation(member(schema, annotation))
	if err != nil {
		return err
	}
	alternatives := slices.Concat(elements(member(schema, "anyOf")), elements(member(schema, "oneOf")))
	types := elements(member(schema, "type"))
	if forms := elements(member(schema, formsAnnotation)); forms != nil {
		alternatives, types = forms, nil
	}
	for _, alternative := range alternatives {
		if err := s.read(alternative); err != nil {
			return err
		}
	}
	if len(types)+len(alternatives) == 0 {
		s.anything, s.nullable = true, true
	}
	for _, name := range types {
		if name.Kind() != connectors.KindText {
			return fmt.Errorf("%s is not the name of a type", excerpt(name))
		}
		s.allow(name.Text(), schema, declared)
	}
	s.declared = declared
	return s.readChildren(schema)
}

func (s *shape) allow(typeName string, schema connectors.Value, declared connectors.Column) {
	switch {
	case typeName == "null":
		s.nullable = true
	case declared.Kind == connectors.KindAny:
		s.anything = true
	case typeName == "object":
		s.isObject = true
	case typeName == "array":
		s.isArray = true
	default:
		if jsonType(declared.Kind) != typeName {
			declared = scalarOf(typeName, schema)
		}
		if declared.Kind == connectors.KindAny {
			s.anything = true
		} else if s.form(declared.Kind) < 0 {
			s.scalars = append(s.scalars, declared)
		}
	}
}

func (s *shape) readChildren(schema connectors.Value) error {
	if items := member(schema, "items"); items.Kind() == connectors.KindObject {
		s.items = new(shape)
		if err := s.items.read(items); err != nil {
			return err
		}
	}
	properties := member(schema, "properties")
	if properties.IsNull() {
		return nil
	} else if properties.Kind() != connectors.KindObject {
		return fmt.Errorf(`"properties" is %s, and must be an object`, excerpt(properties))
	}
	for i, name := range properties.Object().Names {
		if s.fields[name] == nil {
			s.setField(name, new(shape))
		}
		if err := s.fields[name].read(properties.Object().Values[i]); err != nil {
			return fmt.Errorf("field %q: %w", name, err)
		}
	}
	return nil
}

// scalarOf gives the widest column of a type, since taps often send more than
// the sizes that they state. A number is a decimal, so that no digit is lost.
func scalarOf(typeName string, schema connectors.Value) connectors.Column {
	format := member(schema, "format").Text()
	switch {
	case typeName == "boolean":
		return connectors.Column{Kind: connectors.KindBool}
	case typeName == "integer":
		unsigned := member(schema, "maximum").Kind() == connectors.KindUint && member(schema, "minimum").Equal(connectors.Int(0))
		return connectors.Column{Kind: connectors.KindInt, Unsigned: unsigned}
	case typeName == "number", typeName == "string" && format == "singer.decimal":
		return connectors.Column{Kind: connectors.KindDecimal}
	case typeName != "string":
		return connectors.Column{Kind: connectors.KindAny}
	case format == "date-time":
		return connectors.Column{Kind: connectors.KindInstant, Scale: microseconds}
	case format == "date":
		return connectors.Column{Kind: connectors.KindDate}
	case member(schema, "contentEncoding").Text() == "base64":
		return connectors.Column{Kind: connectors.KindBytes}
	default:
		return connectors.Column{Kind: connectors.KindText}
	}
}

// plainType matches a native type, a space and a character set that can say
// nothing else in a statement.
var plainType = sync.OnceValue(func() *regexp.Regexp {
	const label = `'([^'\\]|'')*'`
	return regexp.MustCompile(`^(\w*(\(\d+(, ?\d+)?\))?( unsigned)?( zerofill)?|(enum|set)\(` + label + `(,` + label + `)*\)) \w*$`)
})

func readAnnotation(v connectors.Value) (connectors.Column, error) {
	var column connectors.Column
	if v.IsNull() {
		return column, nil
	}
	err := json.Unmarshal(connectors.AppendJSON(nil, v), &column)
	if err != nil || min(column.Bits, column.Precision, column.Scale) < 0 || column.Length < 0 || column.Bits > 64 || max(column.Precision, column.Scale) > maxDigits {
		return column, fmt.Errorf("%q is %s, which does not describe a column", annotation, excerpt(v))
	}
	// A target puts the native type into its DDL as it is.
	if !plainType().MatchString(column.Native+" "+column.Charset) || !plainType().MatchString(" "+column.Charset) {
		column.Native, column.Driver, column.Charset = "", "", ""
	}
	column.Name, column.Fields, column.Nullable = "", nil, false
	return column, nil
}
