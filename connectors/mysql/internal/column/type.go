// Package column knows MySQL's column types: how each is described in neutral
// terms, and how its values are read, alike from a query and from the binlog.
package column

import (
	"cmp"
	"strconv"
	"strings"
	"unicode/utf8"

	"tap/connectors"
)

// Driver is the connector's name.
const Driver = "mysql"

// Type is a native type taken apart.
type Type struct {
	// Name is the type without its arguments, such as "varchar".
	Name string
	// Size and Scale are the numbers in brackets, or zero.
	Size, Scale int
	Unsigned    bool
	// Labels are the members of an ENUM or SET.
	Labels []string
}

// Parse reads a type as SHOW COLUMNS prints it.
func Parse(native string) Type {
	end := strings.IndexAny(native+" ", "( ")
	t, rest := Type{Name: native[:end]}, native[end:]
	if t.HasLabels() {
		t.Labels = parseLabels(rest)
		return t
	}
	t.Unsigned = strings.Contains(rest, "unsigned")
	if arguments, _, ok := strings.Cut(strings.TrimPrefix(rest, "("), ")"); ok {
		size, scale, _ := strings.Cut(arguments, ",")
		t.Size, _ = strconv.Atoi(size)
		t.Scale, _ = strconv.Atoi(scale)
	}
	return t
}

// FromMariaDB spells a type as MySQL does: without a display width that changes
// no value, and without the mark of a compressed column.
func FromMariaDB(native string) string {
	native = strings.TrimSuffix(native, " /*M!100301 COMPRESSED*/")
	t := Parse(native)
	switch {
	case t.Name == "geometrycollection":
		return "geomcollection"
	case integerBits(t.Name) == 0 || native == "tinyint(1)" || native == "year(2)" || strings.HasSuffix(native, "zerofill"):
		return native
	case t.Unsigned:
		return t.Name + " unsigned"
	default:
		return t.Name
	}
}

// HasLabels reports whether t is an ENUM or a SET.
func (t Type) HasLabels() bool { return t.Name == "enum" || t.Name == "set" }

// CharsetOf is the character set of a collation.
func CharsetOf(collation string) string {
	charset, _, _ := strings.Cut(strings.ToLower(collation), "_")
	if charset == "utf8" {
		return "utf8mb3"
	}
	return charset
}

// IsUTF8 reports whether a character set stores UTF-8.
func IsUTF8(charset string) bool { return charset == "utf8mb4" || charset == "utf8mb3" }

// Describe gives the column of a native type. A type that it does not know,
// like the spatial ones, is bytes.
func Describe(name, native, charset string, nullable bool) connectors.Column {
	t := Parse(native)
	c := t.neutral()
	if t.HasLabels() && (charset == "" || charset == "binary") {
		c.Kind, c.Length = connectors.KindBytes, 0
	}
	if c.Kind == connectors.KindText && !t.IsPacked() {
		c.Charset = charset
	}
	c.Name = name
	c.Native = native
	c.Driver = Driver
	c.Nullable = nullable
	return c
}

func (t Type) neutral() connectors.Column {
	if bits := integerBits(t.Name); bits > 0 {
		return connectors.Column{Kind: connectors.KindInt, Bits: bits, Unsigned: t.Unsigned}
	}
	switch t.Name {
	case "bit":
		return connectors.Column{Kind: connectors.KindInt, Bits: t.Size, Unsigned: true}
	case "float":
		return connectors.Column{Kind: connectors.KindFloat, Bits: 32, Unsigned: t.Unsigned}
	case "double":
		return connectors.Column{Kind: connectors.KindFloat, Bits: 64, Unsigned: t.Unsigned}
	case "decimal":
		return connectors.Column{Kind: connectors.KindDecimal, Precision: t.Size, Scale: t.Scale, Unsigned: t.Unsigned}
	case "date":
		return connectors.Column{Kind: connectors.KindDate}
	case "time":
		return connectors.Column{Kind: connectors.KindTime, Scale: t.Size}
	case "datetime":
		return connectors.Column{Kind: connectors.KindDateTime, Scale: t.Size}
	case "timestamp":
		return connectors.Column{Kind: connectors.KindInstant, Scale: t.Size}
	case "json":
		return connectors.Column{Kind: connectors.KindAny}
	case "char", "varchar", "tinytext", "text", "mediumtext", "longtext", "enum", "set", "uuid", "inet4", "inet6":
		return connectors.Column{Kind: connectors.KindText, Length: int64(t.length())}
	default:
		return connectors.Column{Kind: connectors.KindBytes, Length: int64(t.length())}
	}
}

func integerBits(name string) int {
	switch name {
	case "tinyint":
		return 8
	case "smallint", "year":
		return 16
	case "mediumint":
		return 24
	case "int":
		return 32
	case "bigint":
		return 64
	default:
		return 0
	}
}

// length is the most characters or bytes in a value, or zero for no practical limit.
func (t Type) length() int {
	switch t.Name {
	case "char", "varchar", "binary", "varbinary":
		return cmp.Or(t.Size, 1)
	case "tinytext", "tinyblob":
		return 1<<8 - 1
	case "text", "blob":
		return 1<<16 - 1
	case "mediumtext", "mediumblob":
		return 1<<24 - 1
	case "uuid":
		return connectors.UUIDLength
	case "inet4":
		return len("255.255.255.255")
	case "inet6":
		return len("ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff")
	case "set":
		return utf8.RuneCountInString(strings.Join(t.Labels, ","))
	default:
		longest := 0
		for _, label := range t.Labels {
			longest = max(longest, utf8.RuneCountInString(label))
		}
		return longest
	}
}
