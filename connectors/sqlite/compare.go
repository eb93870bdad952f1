package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"tap/connectors"
	"tap/connectors/internal/sqlsource"
)

// The collations besides binary. An application's own is not known outside it.
const (
	noCase          = "NOCASE"
	rightTrim       = "RTRIM"
	customCollation = "custom"
)

// Collations tries each column on texts, since no pragma names its collation. A
// column of a compound query has that of its first part.
func (c *catalog) Collations(ctx context.Context, table string) (map[string]string, error) {
	collations := map[string]string{}
	err := c.db.read(ctx, func(tx *sql.Tx) error {
		s, err := sourceShape(ctx, tx, table)
		if err != nil {
			return err
		}
		for _, column := range s.Columns {
			var name string
			err := tx.QueryRowContext(ctx, fmt.Sprintf(`SELECT CASE WHEN v = 'A' THEN ? WHEN v = 'a ' THEN ? ELSE ? END
				FROM (SELECT t.%s AS v FROM %s t WHERE 0 UNION ALL SELECT 'a' LIMIT 1)`, quote(column.Name), quote(table)), noCase, rightTrim, binary).Scan(&name)
			if err != nil && strings.Contains(err.Error(), "no such collation sequence") {
				name = customCollation
			} else if err != nil {
				return err
			}
			collations[column.Name] = name
		}
		return nil
	})
	return collations, err
}

// Comparison takes the left column's collation, even if that is only the default.
func (c *catalog) Comparison(_ context.Context, left, right connectors.Operand) (connectors.Comparison, error) {
	if !isAsStored(left.Column) || !isAsStored(right.Column) {
		if left.Kind.IsDate() && right.Kind.IsDate() {
			return sqlsource.CompareByType(left.Column, right.Column, c.zone), nil
		}
		return connectors.Comparison{}, nil
	}
	collation := cmp.Or(left.Collation, right.Collation, binary)
	var name string
	fold := func(v connectors.Value) connectors.Value { return v }
	switch collation {
	case customCollation:
		return connectors.Comparison{}, sqlsource.Incomparable(left, right, "the collation is an application's own")
	case noCase:
		name, fold = noCase, lowerASCII
	case rightTrim:
		name, fold = rightTrim, connectors.Unpad
	}
	comparison := connectors.FoldingBoth(name, fold)
	numeric := connectors.Folder{Local: func(v connectors.Value) (connectors.Value, bool) { return fold(asNumber(v)), true }}
	switch l, r := isNumeric(left.Column), isNumeric(right.Column); {
	case l && !r:
		comparison.Name, comparison.Right = name+" right as number", numeric
	case r && !l:
		comparison.Name, comparison.Left = name+" left as number", numeric
	case name == "":
		return connectors.Comparison{}, nil
	case left.Kind == connectors.KindText && right.Kind == connectors.KindText:
		comparison.Where = func(values []connectors.Value) string {
			list := make([]string, len(values))
			for i, v := range values {
				list[i] = fmt.Sprintf("CAST(x'%x' AS TEXT)", v.Text())
			}
			return fmt.Sprintf("t.%s COLLATE %s IN (%s)", quote(right.Name), collation, strings.Join(list, ","))
		}
	}
	return comparison, nil
}

// isAsStored reports whether a column's text is read as it is stored, and not parsed into a date or the like.
func isAsStored(c connectors.Column) bool {
	kinds := []connectors.Kind{connectors.KindText, connectors.KindBytes, connectors.KindAny}
	return slices.Contains(kinds, c.Kind) && !isJSON(c.Native) || c.Kind.IsNumber() && isNumeric(c)
}

func isNumeric(c connectors.Column) bool { return affinityOf(c.Native) >= affinityInteger }

func lowerASCII(v connectors.Value) connectors.Value {
	if v.Kind() != connectors.KindText {
		return v
	}
	return connectors.Text(strings.Map(func(r rune) rune {
		if r >= 'A' && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, v.Text()))
}

var numberPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`) })

// asNumber applies numeric affinity, which converts text that is wholly a number.
func asNumber(v connectors.Value) connectors.Value {
	text := strings.Trim(v.Text(), " \t\n\v\f\r")
	if v.Kind() != connectors.KindText || !numberPattern().MatchString(text) {
		return v
	}
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return connectors.Int(n)
	}
	f, _ := strconv.ParseFloat(text, 64) // too large a number is infinite, here as there
	return connectors.Float(f)
}
