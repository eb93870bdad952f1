package protocol

import (
	"slices"

	"tap/connectors"
)

// shape is what a JSON Schema allows in one place. Unlike a column, it can allow
// several kinds, and knows an array's elements.
type shape struct {
	// scalars are the forms that a value may take. A string takes the first that fits.
	scalars []connectors.Column
	// anything allows every JSON value, besides the forms that are listed.
	anything          bool
	isObject, isArray bool
	nullable          bool
	// declared is the column that the shape stands for, or has KindNull if the
	// schema does not say.
	declared connectors.Column

	names  []string
	fields map[string]*shape
	items  *shape
}

func shapeOfTable(table connectors.Table) *shape {
	return shapeOf(connectors.Column{Kind: connectors.KindObject, Fields: table.Columns, Open: table.Open})
}

func shapeOf(column connectors.Column) *shape {
	fields := column.Fields
	s := &shape{nullable: column.Nullable}
	column.Name, column.Fields, column.Nullable = "", nil, false
	s.declared = column
	holder := s
	switch column.Kind {
	case connectors.KindObject:
		s.isObject = true
	case connectors.KindArray:
		s.isArray, s.items = true, &shape{anything: true, nullable: true}
		holder = s.items
	case connectors.KindAny, connectors.KindNull:
		s.anything = true
	default:
		s.scalars = []connectors.Column{column}
	}
	for _, field := range fields {
		holder.setField(field.Name, shapeOf(field))
	}
	return s
}

func (s *shape) setField(name string, field *shape) {
	if s.fields == nil {
		s.fields = map[string]*shape{}
	}
	if s.fields[name] == nil {
		s.names = append(s.names, name)
	}
	s.fields[name] = field
}

// form is the position among the scalars of a kind, or -1.
func (s *shape) form(kind connectors.Kind) int {
	return slices.IndexFunc(s.scalars, func(c connectors.Column) bool { return c.Kind == kind })
}

func (s *shape) columns() []connectors.Column {
	var columns []connectors.Column
	for _, name := range s.names {
		columns = append(columns, s.fields[name].column(name))
	}
	return columns
}

func (s *shape) column(name string) connectors.Column {
	column := s.declared
	if column.Kind == connectors.KindNull {
		column = s.widestColumn()
	}
	column.Name, column.Nullable, column.Fields = name, s.nullable, s.columns()
	if column.Fields == nil && s.items != nil {
		column.Fields = s.items.columns()
	}
	return column
}

// widestColumn holds whatever the shape allows.
func (s *shape) widestColumn() connectors.Column {
	mixed := connectors.Column{Kind: connectors.KindAny, Open: true}
	switch {
	case s.anything, s.isObject && s.isArray, (s.isObject || s.isArray) == (len(s.scalars) > 0):
		return mixed
	case s.isObject:
		return connectors.Column{Kind: connectors.KindObject, Open: true}
	case s.isArray:
		return connectors.Column{Kind: connectors.KindArray, Open: true}
	case len(s.scalars) == 1:
		return s.scalars[0]
	case !slices.ContainsFunc(s.scalars, func(c connectors.Column) bool { return !c.Kind.IsNumber() }):
		return connectors.Column{Kind: connectors.KindDecimal}
	case len(s.scalars) == 2 && s.scalars[0].Kind.IsDate() && s.scalars[1].Kind == connectors.KindText:
		// This is how many taps declare a date.
		return s.scalars[0]
	default:
		return mixed
	}
}
