// Package storage says how a MySQL target holds a flow's fields: the type of a
// new column, and the exact form of a value in a column that exists. The server
// rounds, pads and trims without complaint even in strict mode, so values are
// judged here first.
package storage

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
	"tap/connectors/mysql/internal/column"
)

const (
	maxIndexBytes = 3072
	maxPrecision  = 65
	maxScale      = 30
)

// RowLimits are ever stricter bounds on a VARCHAR or VARBINARY. A longer one is
// declared as a TEXT or BLOB, which takes little of the limit on a row's size.
var RowLimits = [...]int64{16383, 1024, 255, 10}

// Server is the kind of server that holds a table.
type Server struct{ MariaDB, HasVectors bool }

// ExactCollation tells apart any two texts, even by their trailing spaces.
func (s Server) ExactCollation() string {
	if s.MariaDB {
		return "utf8mb4_nopad_bin"
	}
	return "utf8mb4_0900_bin"
}

// spelling gives a field's own type and character set as this server has them,
// or no type if it lacks that one.
func (s Server) spelling(field connectors.Column) (native, charset string) {
	switch t := column.Parse(field.Native); {
	// The server prints "?" for some characters of a label, so such a list cannot be copied.
	case field.Driver != column.Driver || strings.Contains(field.Native, "?"):
		return "", ""
	case t.IsPacked() && !s.MariaDB, field.Native == "year(2)", t.Name == "vector" && !s.HasVectors, s.MariaDB && field.Charset == "gb18030":
		return "", ""
	case s.MariaDB && t.Name == "geomcollection":
		return "geometrycollection", ""
	default:
		return field.Native, field.Charset
	}
}

// Declaration is the type of a new column.
type Declaration struct {
	// Native is spelled as the server prints it.
	Native string
	// Charset and Collation are empty for a type that has none, or for the table's own.
	Charset, Collation string
	MixedKey           bool
	// Note is empty, or a [sqltarget.Note].
	Note string
	// Bounded is the length to which an index has cut a key that may be longer, or zero.
	Bounded int64
	// These are those of [sqltarget.Declared].
	IsTailored, HasCollation bool
}

func (d Declaration) String() string {
	text := d.Native
	if d.Collation != "" {
		text += " COLLATE " + d.Collation
	} else if d.Charset != "" {
		text += " CHARACTER SET " + d.Charset
	}
	if d.MixedKey {
		text += " COMMENT '" + sqltarget.MixedKeyComment + "'"
	} else if d.Note != "" {
		text += " COMMENT '" + d.Note + "'"
	}
	return text
}

// Noted lets a field's column be widened, unless its type has labels, which only the source can add to.
func (d Declaration) Noted(field connectors.Column) Declaration {
	if !column.Parse(d.Native).HasLabels() {
		d.Note = sqltarget.Note(field, d.Native)
	}
	return d
}

// Declare gives the type for a field that is not in the key.
func (s Server) Declare(field connectors.Column, rowLimit int64) Declaration {
	native := column.Parse(field.Native)
	sized := slices.Contains([]string{"char", "varchar", "binary", "varbinary"}, native.Name)
	if spelled, charset := s.spelling(field); spelled != "" && (!sized || field.Length <= rowLimit) {
		if native.HasLabels() && charset == "" {
			return Declaration{Native: spelled, Charset: "binary"}
		}
		if native.HasLabels() {
			return Declaration{Native: spelled, Charset: charset, Collation: charset + "_bin"}
		}
		return Declaration{Native: spelled, Charset: charset}
	}
	d := Declaration{Native: neutralType(field, rowLimit)}
	if isText(d.Native) {
		d.Charset = "utf8mb4"
	}
	return d
}

func isText(native string) bool {
	return column.Describe("", native, "utf8mb4", true).Kind == connectors.KindText
}

func neutralType(field connectors.Column, rowLimit int64) string {
	switch field.Kind {
	case connectors.KindBool:
		return "tinyint(1)"
	case connectors.KindInt, connectors.KindUint:
		return integerType(field)
	case connectors.KindFloat:
		if field.Bits == 32 {
			return "float"
		}
		return "double"
	case connectors.KindDecimal:
		return decimalType(field)
	case connectors.KindText:
		return stringType("varchar", "text", field.Length, 4, rowLimit)
	case connectors.KindBytes:
		return stringType("varbinary", "blob", field.Length, 1, rowLimit)
	case connectors.KindDate:
		return "date"
	case connectors.KindTime:
		return withFraction("time", field)
	case connectors.KindDateTime, connectors.KindInstant: // a TIMESTAMP spans only 1970 to 2038
		return withFraction("datetime", field)
	case connectors.KindObjectID:
		return "char(24)"
	case connectors.KindBSON:
		if field.Length == connectors.UUIDLength {
			return "char(36)"
		}
		return "longtext"
	default:
		return "json"
	}
}

func integerType(field connectors.Column) string {
	name := [...]string{"bigint", "tinyint", "smallint", "mediumint", "int", "bigint"}[min((field.Bits+7)/8, 5)]
	if field.Unsigned || field.Kind == connectors.KindUint {
		return name + " unsigned"
	}
	return name
}

func decimalType(field connectors.Column) string {
	switch {
	case field.Precision == 0:
		return fmt.Sprintf("decimal(%d,%d)", maxPrecision, maxScale)
	case field.Precision > maxPrecision || field.Scale > maxScale:
		return fmt.Sprintf("varchar(%d)", field.Precision+len("-0."))
	default:
		return fmt.Sprintf("decimal(%d,%d)", field.Precision, field.Scale)
	}
}

func stringType(inline, outside string, length, bytesEach, rowLimit int64) string {
	switch {
	case length == 0 || length*bytesEach >= 1<<24:
		return "long" + outside
	case length <= rowLimit:
		return fmt.Sprintf("%s(%d)", inline, length)
	case length*bytesEach < 1<<16:
		return outside
	default:
		return "medium" + outside
	}
}

func withFraction(name string, field connectors.Column) string {
	if field.Scale == 0 {
		return name
	}
	return fmt.Sprintf("%s(%d)", name, min(field.Scale, 6))
}

// DeclareKey gives the types for a key's fields. Text and bytes share the room
// that an index has left, the shortest being served first.
func (s Server) DeclareKey(fields []connectors.Column) []Declaration {
	declared := make([]Declaration, len(fields))
	wanted := make([]connectors.Column, len(fields))
	var flexible []int
	room := int64(maxIndexBytes)
	for i, field := range fields {
		declared[i] = s.Declare(field, math.MaxInt32)
		wanted[i] = column.Describe("", declared[i].Native, "utf8mb4", false)
		switch kind := wanted[i].Kind; {
		case column.Parse(declared[i].Native).IsPacked():
			room -= 16
		case column.Parse(declared[i].Native).HasLabels() || kind != connectors.KindText && kind != connectors.KindBytes && kind != connectors.KindAny:
			room -= max(8, int64(wanted[i].Precision)/2+2)
		default:
			flexible = append(flexible, i)
		}
	}
	slices.SortStableFunc(flexible, func(a, b int) int { return cmp.Compare(keyBytes(wanted[a]), keyBytes(wanted[b])) })
	for served, i := range flexible {
		size := min(keyBytes(wanted[i]), room/int64(len(flexible)-served))
		declared[i], room = s.boundKey(wanted[i], size), room-size
	}
	return declared
}

func keyBytes(wanted connectors.Column) int64 {
	if wanted.Kind == connectors.KindBytes {
		return cmp.Or(wanted.Length, math.MaxInt32)
	}
	return 4 * cmp.Or(wanted.Length, math.MaxInt32)
}

func (s Server) boundKey(wanted connectors.Column, size int64) Declaration {
	d, length := Declaration{Native: wanted.Native}, size
	name := "varbinary"
	if wanted.Kind != connectors.KindBytes {
		d.Charset, d.Collation, d.MixedKey = "utf8mb4", s.ExactCollation(), wanted.Kind == connectors.KindAny
		name, length = "varchar", size/4
	}
	if size < keyBytes(wanted) {
		d.Bounded = length
	}
	if fixed := column.Parse(wanted.Native).Name; d.Bounded > 0 || fixed != "char" && fixed != "binary" {
		d.Native = fmt.Sprintf("%s(%d)", name, length)
	} else if fixed == "char" && s.MariaDB {
		d.Collation = "utf8mb4_bin" // as exact for a CHAR, whose NO PAD index MariaDB keeps out of order
	}
	return d
}
