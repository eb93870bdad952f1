package sqlite

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"tap/connectors"
)

// affinity is how a column converts what is stored in it.
type affinity uint8

const (
	affinityNone affinity = iota
	affinityText
	affinityInteger
	affinityReal
	affinityNumeric
)

// The words TEXT and BLOB in these types keep SQLite from turning digits into a float.
const (
	typeUnsigned = "UNSIGNED BLOB"
	typeDecimal  = "DECIMAL TEXT"
	typeJSON     = "JSON TEXT"
	typeObjectID = "OBJECTID TEXT"
)

// floatDigits is the most digits that any decimal keeps when stored as a float.
const floatDigits = 15

func affinityOf(declared string) affinity {
	declared = strings.ToUpper(declared)
	has := func(word string) bool { return strings.Contains(declared, word) }
	switch {
	case has("INT"):
		return affinityInteger
	case has("CHAR") || has("CLOB") || has("TEXT"):
		return affinityText
	case has("BLOB") || declared == "":
		return affinityNone
	case has("REAL") || has("FLOA") || has("DOUB"):
		return affinityReal
	default:
		return affinityNumeric
	}
}

var typePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^([\w ]*?) *(?:\( *(\d{1,9}) *(?:, *(\d{1,3}) *)?\))?$`)
})

// describeColumn reads a declared type. SQLite enforces no length and no size
// of integer, so it reports none.
func describeColumn(name, declared string) connectors.Column {
	column := connectors.Column{Name: name, Nullable: true, Native: declared, Driver: driverName}
	var base, size, scale string
	if match := typePattern().FindStringSubmatch(strings.ToUpper(declared)); match != nil {
		base, size, scale = match[1], match[2], match[3]
	}
	column.Kind = kindOf(base, declared)
	column.Unsigned = base == typeUnsigned
	switch column.Kind {
	case connectors.KindDecimal:
		const maxPrecision = 1000
		precision, _ := strconv.Atoi(size)
		if places, _ := strconv.Atoi(scale); places <= precision && precision <= maxPrecision {
			column.Precision, column.Scale = precision, places
		}
	case connectors.KindTime, connectors.KindDateTime, connectors.KindInstant:
		column.Scale = 6
		if digits, err := strconv.Atoi(size); err == nil {
			column.Scale = min(digits, 6)
		}
	default:
	}
	return column
}

func kindOf(base, declared string) connectors.Kind {
	switch base {
	case "BOOLEAN", "BOOL":
		return connectors.KindBool
	case typeUnsigned:
		return connectors.KindInt
	case "DECIMAL", "NUMERIC", typeDecimal:
		return connectors.KindDecimal
	case "DATE":
		return connectors.KindDate
	case "TIME":
		return connectors.KindTime
	case "DATETIME":
		return connectors.KindDateTime
	case "TIMESTAMP", "TIMESTAMPTZ":
		return connectors.KindInstant
	case typeObjectID:
		return connectors.KindObjectID
	}
	if isJSON(declared) || declared == "" {
		return connectors.KindAny
	}
	return [...]connectors.Kind{
		affinityNone: connectors.KindBytes, affinityText: connectors.KindText, affinityInteger: connectors.KindInt,
		affinityReal: connectors.KindFloat, affinityNumeric: connectors.KindAny,
	}[affinityOf(declared)]
}

func isJSON(declared string) bool { return sameName(declared, "JSON") || sameName(declared, typeJSON) }

// declareType is the type of a new column for a field.
func declareType(field connectors.Column) string {
	if field.Driver == driverName && isPlainType(field.Native) {
		return field.Native
	}
	switch field.Kind {
	case connectors.KindInt, connectors.KindUint:
		if field.Kind == connectors.KindUint || field.Unsigned && field.Bits%64 == 0 {
			return typeUnsigned
		}
		return "INTEGER"
	case connectors.KindDecimal:
		return declareDecimal(field)
	case connectors.KindNull, connectors.KindObject, connectors.KindArray, connectors.KindAny:
		return typeJSON
	default:
		return [...]string{
			connectors.KindBool: "BOOLEAN", connectors.KindFloat: "REAL", connectors.KindText: "TEXT", connectors.KindBytes: "BLOB",
			connectors.KindDate: "DATE", connectors.KindTime: "TIME", connectors.KindDateTime: "DATETIME",
			connectors.KindInstant: "TIMESTAMP", connectors.KindObjectID: typeObjectID, connectors.KindBSON: "TEXT",
		}[field.Kind]
	}
}

func declareDecimal(field connectors.Column) string {
	switch {
	case field.Precision == 0:
		return typeDecimal
	case field.Precision <= floatDigits:
		return fmt.Sprintf("DECIMAL(%d,%d)", field.Precision, field.Scale)
	default:
		return fmt.Sprintf("%s(%d,%d)", typeDecimal, field.Precision, field.Scale)
	}
}

// isPlainType reports whether a type can be written without quotes and say nothing more.
func isPlainType(declared string) bool {
	return typePattern().MatchString(declared) && findConstraint(tokenize(declared)) < 0
}

// findConstraint finds where the type ends in a column's definition, or -1.
func findConstraint(tokens []token) int {
	return findToken(tokens, "CONSTRAINT", "PRIMARY", "NOT", "NULL", "UNIQUE", "CHECK", "DEFAULT", "COLLATE", "REFERENCES", "GENERATED", "AS")
}
