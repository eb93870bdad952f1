// Package column knows PostgreSQL's types: how each is described in neutral
// terms, and how its text is read and written. Queries and the log both give
// text, so one decoder serves both. Only a load asks for timestamps in binary.
package column

import (
	"strconv"
	"strings"

	"tap/connectors"
)

// Driver is the connector's name.
const Driver = "postgres"

const (
	longestName = 63
	uuidLength  = 36
	microDigits = 6
)

// Type is a column's type, with every domain replaced by its base type.
type Type struct {
	// Name is what format_type prints, for an array that of its elements. A type
	// from outside pg_catalog has its schema in front.
	Name  string `json:"name"`
	Array bool   `json:"array"`
	Enum  bool   `json:"enum"`
}

// Describe gives the column of a type. One that it does not know is text.
func Describe(name string, t Type, nullable bool) connectors.Column {
	c, native := scalar(t.Name), t.Name
	switch {
	case t.Array && strings.HasSuffix(native, "[]"): // its elements are of a domain over an array
		c, native = connectors.Column{Kind: connectors.KindArray}, "text[]"
	case t.Array:
		c, native = connectors.Column{Kind: connectors.KindArray}, native+"[]"
	case t.Enum:
		c.Length = longestName
	}
	c.Name = name
	c.Native = native
	c.Driver = Driver
	c.Nullable = nullable
	return c
}

// IsBuiltIn reports whether every database has a column's Native type.
func IsBuiltIn(native string) bool { return !strings.Contains(native, ".") }

// Element describes the elements of an array column.
func Element(array connectors.Column) connectors.Column {
	return Describe(array.Name, Type{Name: strings.TrimSuffix(array.Native, "[]")}, true)
}

func scalar(native string) connectors.Column {
	name, sizes := splitSizes(native)
	size := func(i, otherwise int) int {
		if i < len(sizes) {
			return sizes[i]
		}
		return otherwise
	}
	switch name {
	case "boolean":
		return connectors.Column{Kind: connectors.KindBool}
	case "smallint":
		return connectors.Column{Kind: connectors.KindInt, Bits: 16}
	case "integer":
		return connectors.Column{Kind: connectors.KindInt, Bits: 32}
	case "bigint":
		return connectors.Column{Kind: connectors.KindInt, Bits: 64}
	case "oid":
		return connectors.Column{Kind: connectors.KindInt, Bits: 32, Unsigned: true}
	case "real":
		return connectors.Column{Kind: connectors.KindFloat, Bits: 32}
	case "double precision":
		return connectors.Column{Kind: connectors.KindFloat, Bits: 64}
	case "numeric": // its scale may be negative, or exceed its precision
		precision, scale := size(0, 0), size(1, 0)
		return connectors.Column{Kind: connectors.KindDecimal, Precision: max(precision, precision-scale, scale), Scale: max(scale, 0)}
	case "bytea":
		return connectors.Column{Kind: connectors.KindBytes}
	case "date":
		return connectors.Column{Kind: connectors.KindDate}
	case "time without time zone":
		return connectors.Column{Kind: connectors.KindTime, Scale: size(0, microDigits)}
	case "timestamp without time zone":
		return connectors.Column{Kind: connectors.KindDateTime, Scale: size(0, microDigits)}
	case "timestamp with time zone":
		return connectors.Column{Kind: connectors.KindInstant, Scale: size(0, microDigits)}
	case "json", "jsonb":
		return connectors.Column{Kind: connectors.KindAny}
	case "uuid":
		return connectors.Column{Kind: connectors.KindText, Length: uuidLength}
	case "character", "character varying", "bit", "bit varying":
		return connectors.Column{Kind: connectors.KindText, Length: int64(size(0, 0))}
	default:
		return connectors.Column{Kind: connectors.KindText}
	}
}

// splitSizes takes the numbers out of a name such as "time(3) with time zone".
func splitSizes(native string) (name string, sizes []int) {
	before, rest, _ := strings.Cut(native, "(")
	list, after, sized := strings.Cut(rest, ")")
	if !sized {
		return native, nil
	}
	for number := range strings.SplitSeq(list, ",") {
		size, _ := strconv.Atoi(number) // only an unknown type has other arguments
		sizes = append(sizes, size)
	}
	return before + after, sizes
}
