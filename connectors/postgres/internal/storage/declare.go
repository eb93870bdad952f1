// Package storage says how a PostgreSQL target holds a flow's fields: the type of
// a new column, the exact form of a value in a column that exists, and the bytes
// that carry it. The server rounds, pads and trims without complaint, so values
// are judged here first.
package storage

import (
	"cmp"
	"fmt"
	"strings"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
	"tap/connectors/postgres/internal/column"
)

const (
	maxPrecision = 1000
	maxLength    = 10 << 20
	maxFraction  = 6
)

// Declaration is the type of a new column.
type Declaration struct {
	// Native is spelled as format_type prints it.
	Native string
	// Binary means that the column compares its text byte for byte.
	Binary   bool
	MixedKey bool
	// Comment is empty for a column that needs none.
	Comment string
	// Collation, unless empty, is the SQL for that of the source's column.
	Collation string
	// These are those of [sqltarget.Declared].
	IsTailored, HasLabels, HasCollation bool
}

func (d Declaration) String() string {
	if d.Binary {
		return d.Native + ` COLLATE "C"`
	}
	if d.Collation != "" {
		return d.Native + " COLLATE " + d.Collation
	}
	return d.Native
}

// OwnType is the type that a field has in a PostgreSQL source, or empty. Types
// such as regclass are left out, since their values name objects of the source.
func OwnType(field connectors.Column) string {
	if field.Driver != column.Driver || column.IsBuiltIn(field.Native) && strings.HasPrefix(field.Native, "reg") {
		return ""
	}
	return field.Native
}

// Declare gives the type for a field. hasOwn says whether the target has its [OwnType].
func Declare(field connectors.Column, isKey, hasOwn bool) Declaration {
	native := field.Native
	if !hasOwn || isKey && isCaseless(native) {
		native = neutralType(field)
	}
	if isKey && (native == "json" || native == "jsonb" && !hasOwn) {
		return Declaration{Native: "text", Binary: true, MixedKey: true, Comment: sqltarget.MixedKeyComment}
	}
	return Declaration{Native: native, Binary: isKey && isPlainText(strings.TrimSuffix(native, "[]"))}
}

func neutralType(field connectors.Column) string {
	switch field.Kind {
	case connectors.KindBool:
		return "boolean"
	case connectors.KindInt, connectors.KindUint:
		return integerType(field)
	case connectors.KindFloat:
		if field.Bits == 32 {
			return "real"
		}
		return "double precision"
	case connectors.KindDecimal:
		if field.Precision == 0 || field.Precision > maxPrecision {
			return "numeric"
		}
		return fmt.Sprintf("numeric(%d,%d)", field.Precision, field.Scale)
	case connectors.KindText, connectors.KindObjectID, connectors.KindBSON:
		return textType(field)
	case connectors.KindBytes:
		return "bytea"
	case connectors.KindDate:
		return "date"
	case connectors.KindTime: // MySQL's may be negative, or longer than a day
		return "interval"
	case connectors.KindDateTime:
		return "timestamp without time zone"
	case connectors.KindInstant:
		return "timestamp with time zone"
	default:
		if field.Kind == connectors.KindArray && field.Driver == column.Driver {
			return "text[]"
		}
		return "jsonb"
	}
}

func integerType(field connectors.Column) string {
	bits := cmp.Or(field.Bits, 64)
	if field.Unsigned || field.Kind == connectors.KindUint {
		bits++
	}
	switch {
	case bits <= 16:
		return "smallint"
	case bits <= 32:
		return "integer"
	case bits <= 64:
		return "bigint"
	default:
		return "numeric(20,0)"
	}
}

// textType keeps only a length that the source's user chose.
func textType(field connectors.Column) string {
	native := strings.ToLower(field.Native)
	switch {
	case native == "uuid" || field.Kind == connectors.KindBSON && field.Length == connectors.UUIDLength:
		return "uuid"
	case field.Length > 0 && field.Length <= maxLength && (native == "" || strings.Contains(native, "char(")):
		return fmt.Sprintf("character varying(%d)", field.Length)
	default:
		return "text"
	}
}

// isPlainText reports whether a type has a collation, and keeps any text as it is given.
func isPlainText(native string) bool {
	return native == "text" || isPadded(native) || strings.HasPrefix(native, "character varying")
}

func isPadded(native string) bool {
	return native == "bpchar" || strings.HasPrefix(native, "character(")
}

func isCaseless(native string) bool { return strings.HasSuffix(native, ".citext") }
