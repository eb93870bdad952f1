package flowdsl

import (
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"tap/runtime/graph"
	"tap/runtime/script/stdlib"
)

// Shape is what completion needs to know of a value.
type Shape struct {
	// Type is the language's name for the value's type, or empty for no value.
	Type string
	// Text is the value of a string.
	Text string
	// Members names the attributes of a value that has no [Topic] for them.
	Members []string
	// DataSource and Tables are those of a DataSource, a table, a Source or a Sink.
	DataSource string
	Tables     []string
	// Driver is the kind of a DataSource that is not saved.
	Driver string
	// Steps are those of a Flow.
	Steps []graph.Step
}

// Inspect describes a global, a built-in or a saved data source. It runs nothing.
func (s *Session) Inspect(name string) Shape {
	v, _ := s.scope.Lookup(name) // an unknown name has no shape
	return shapeOf(v)
}

// InspectLast describes the value that a leading dot continues.
func (s *Session) InspectLast() Shape { return shapeOf(s.last) }

// Builtins names what a statement can use without defining it, apart from data sources.
func (s *Session) Builtins() []string {
	names := slices.Concat(stdlib.Builtins().Keys(), s.scope.Host.(host).fixed.Keys())
	return slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, "__") })
}

// IsBuiltin reports whether name is one of [Session.Builtins].
func (s *Session) IsBuiltin(name string) bool {
	return stdlib.Builtins().Has(name) || s.scope.Host.(host).fixed.Has(name)
}

// IsVariable reports whether name is one of [Session.Globals].
func (s *Session) IsVariable(name string) bool { return s.scope.Globals.Has(name) }

func shapeOf(v starlark.Value) Shape {
	if v == nil {
		return Shape{}
	}
	shape := Shape{Type: v.Type()}
	switch v := v.(type) {
	case *flow:
		shape.Steps = v.graph().Steps
	case *dataSource:
		shape.DataSource = v.spec.Name
		if v.spec.ID == "" {
			shape.Driver = v.spec.Driver
		}
	case table:
		shape.DataSource, shape.Tables = v.owner.spec.Name, []string{v.name}
	case *source:
		shape.DataSource, shape.Tables = v.read.DataSource, v.read.Tables
	case *sink:
		shape.DataSource, shape.Tables = v.write.DataSource, v.write.Tables
	case starlark.String:
		shape.Text, shape.Members = string(v), v.AttrNames()
	case starlark.HasAttrs:
		shape.Members = v.AttrNames()
	}
	return shape
}
