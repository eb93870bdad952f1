package column

import (
	"fmt"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
)

const binaryCollation = 63

// OfResult describes a column of a query's result, sent in utf8mb4.
func OfResult(field *wire.Field) connectors.Column {
	return Describe(string(field.Name), resultType(field), "utf8mb4", field.Flag&wire.NOT_NULL_FLAG == 0)
}

func resultType(field *wire.Field) string {
	sign, digits := "", int(field.ColumnLength)-1
	if field.Flag&wire.UNSIGNED_FLAG != 0 {
		sign, digits = " unsigned", digits+1
	}
	scale := int(field.Decimal)
	switch field.Type {
	case wire.MYSQL_TYPE_NEWDECIMAL:
		return fmt.Sprintf("decimal(%d,%d)%s", min(max(digits-min(scale, 1), scale, 1), 65), min(scale, 30), sign)
	case wire.MYSQL_TYPE_BIT:
		return fmt.Sprintf("bit(%d)", field.ColumnLength)
	case wire.MYSQL_TYPE_TIME:
		return fmt.Sprintf("time(%d)", min(scale, 6))
	case wire.MYSQL_TYPE_DATETIME:
		return fmt.Sprintf("datetime(%d)", min(scale, 6))
	case wire.MYSQL_TYPE_TIMESTAMP:
		return fmt.Sprintf("timestamp(%d)", min(scale, 6))
	}
	for _, name := range []string{"tinyint", "smallint", "mediumint", "int", "bigint"} {
		if field.Type == logCode(name) {
			return name + sign
		}
	}
	for _, name := range []string{"float", "double", "year", "date", "json", "geometry"} {
		if field.Type == logCode(name) {
			return name
		}
	}
	return resultStringType(field)
}

func resultStringType(field *wire.Field) string {
	const longestSized = 4096
	binary := field.Charset == binaryCollation && field.Type != wire.MYSQL_TYPE_NULL
	switch sized := field.ColumnLength > 0 && field.ColumnLength <= longestSized; {
	case binary && sized:
		return fmt.Sprintf("varbinary(%d)", field.ColumnLength)
	case binary:
		return "longblob"
	case sized:
		return fmt.Sprintf("varchar(%d)", (field.ColumnLength+3)/4)
	default:
		return "longtext"
	}
}
