package statement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/mysql"
	"github.com/pingcap/tidb/pkg/parser/types"

	"tap/connectors"
	"tap/connectors/mysql/internal/column"
)

// describe gives the column that the server makes of a definition.
func describe(definition *ast.ColumnDef, defaultCharset string) (connectors.Column, bool) {
	collation := definition.Tp.GetCollate()
	for _, option := range definition.Options {
		if option.Tp == ast.ColumnOptionCollate {
			collation = option.StrValue
		}
	}
	charset := column.CharsetOf(cmp.Or(definition.Tp.GetCharset(), collation, defaultCharset))
	native := nativeType(definition.Tp, charset)
	if (native == "longtext" || native == "json") && hasOption(definition, ast.ColumnOptionCheck) {
		native = "" // on MariaDB the check decides which of the two it is
	}
	nullable := !hasOption(definition, ast.ColumnOptionNotNull, ast.ColumnOptionPrimaryKey, ast.ColumnOptionAutoIncrement)
	return column.Describe(definition.Name.Name.O, native, charset, nullable), native != ""
}

func hasOption(definition *ast.ColumnDef, kinds ...ast.ColumnOptionType) bool {
	return slices.ContainsFunc(definition.Options, func(option *ast.ColumnOption) bool { return slices.Contains(kinds, option.Tp) })
}

// nativeType spells a type as SHOW COLUMNS does, or gives "" for a rare one.
func nativeType(t *types.FieldType, charset string) string {
	name, size, scale := types.TypeToStr(t.GetType(), charset), t.GetFlen(), t.GetDecimal()
	switch t.GetType() {
	case mysql.TypeTiny, mysql.TypeShort, mysql.TypeInt24, mysql.TypeLong, mysql.TypeLonglong,
		mysql.TypeNewDecimal, mysql.TypeFloat, mysql.TypeDouble:
		return numericType(t, name)
	case mysql.TypeDuration, mysql.TypeDatetime, mysql.TypeTimestamp:
		if scale > 0 {
			return fmt.Sprintf("%s(%d)", name, scale)
		}
		return name
	case mysql.TypeString, mysql.TypeVarchar, mysql.TypeBit:
		if size == types.UnspecifiedLength {
			size = 1
		}
		return fmt.Sprintf("%s(%d)", name, size)
	case mysql.TypeTinyBlob, mysql.TypeBlob, mysql.TypeMediumBlob, mysql.TypeLongBlob:
		if size > 0 {
			return ""
		}
		return name
	case mysql.TypeEnum, mysql.TypeSet:
		return name + column.FormatLabels(t.GetElems())
	case mysql.TypeDate, mysql.TypeYear, mysql.TypeJSON:
		return name
	default:
		return ""
	}
}

func numericType(t *types.FieldType, name string) string {
	size, scale, unsigned := t.GetFlen(), t.GetDecimal(), mysql.HasUnsignedFlag(t.GetFlag())
	switch {
	case mysql.HasZerofillFlag(t.GetFlag()):
		return ""
	case name == "decimal":
		name = fmt.Sprintf("decimal(%d,%d)", cmp.Or(max(size, 0), 10), max(scale, 0))
	case (name == "float" || name == "double") && size > 0 && scale >= 0:
		name = fmt.Sprintf("%s(%d,%d)", name, size, scale)
	case name == "tinyint" && size == 1 && !unsigned:
		name = "tinyint(1)"
	}
	if unsigned {
		return name + " unsigned"
	}
	return name
}

// keepsValues reports whether every value of old is read the same from next.
func keepsValues(old, next connectors.Column) bool {
	if old.Nullable && !next.Nullable || old.Charset != next.Charset || old.Kind != next.Kind {
		return false
	}
	from, to := column.Parse(old.Native), column.Parse(next.Native)
	switch {
	case old.Native == next.Native:
		return true
	case from.HasLabels() || to.HasLabels():
		return from.Name == to.Name && len(to.Labels) >= len(from.Labels) && slices.Equal(from.Labels, to.Labels[:len(from.Labels)])
	case old.Kind == connectors.KindDecimal:
		return next.Scale == old.Scale && next.Precision >= old.Precision && old.Unsigned == next.Unsigned
	default:
		return isUnpadded(from) && isUnpadded(to) && (next.Length == 0 || old.Length != 0 && next.Length >= old.Length)
	}
}

func isUnpadded(t column.Type) bool {
	return strings.HasPrefix(t.Name, "var") || strings.HasSuffix(t.Name, "text") || strings.HasSuffix(t.Name, "blob")
}
