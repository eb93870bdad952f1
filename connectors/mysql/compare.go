package mysql

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
	"tap/connectors/internal/sqlsource"
	"tap/connectors/mysql/internal/column"
)

// One query evaluates at most so many texts, or about so many bytes of them.
const (
	textsPerQuery     = 500
	textBytesPerQuery = 256 << 10
)

// comparer tells how the server compares the values of two columns.
type comparer struct {
	db   *pool
	zone *time.Location
}

func (c *comparer) Collations(ctx context.Context, table string) (map[string]string, error) {
	const name, collation = 0, 2
	columns, err := c.db.rows(ctx, "SHOW FULL COLUMNS FROM "+quoteName(table))
	if err != nil {
		return nil, c.db.explainRead(table, err)
	}
	collations := map[string]string{}
	for _, row := range columns {
		if row[collation] != "" {
			collations[row[name]] = row[collation]
		}
	}
	return collations, nil
}

func (c *comparer) Comparison(ctx context.Context, left, right connectors.Operand) (connectors.Comparison, error) {
	switch l, r := left.Kind, right.Kind; {
	case l == connectors.KindText && r == connectors.KindText:
		return c.compareTexts(ctx, left, right)
	case l == connectors.KindText && r.IsNumber():
		return c.compareTextWithNumber(left, right), nil
	case r == connectors.KindText && l.IsNumber():
		comparison := c.compareTextWithNumber(right, left)
		comparison.Left, comparison.Right = comparison.Right, comparison.Left
		return comparison, nil
	case min(l, r) == connectors.KindText && max(l, r) == connectors.KindTime:
		return connectors.Comparison{}, sqlsource.Incomparable(left, right, "one is text and the other a time")
	default:
		return c.compareByType(left.Column, right.Column), nil
	}
}

// compareByType allows for FLOAT(M,D), which is compared only to its decimal places.
func (c *comparer) compareByType(left, right connectors.Column) connectors.Comparison {
	comparison := sqlsource.CompareByType(left, right, c.zone)
	isLoose := func(of connectors.Column) bool {
		return of.Kind == connectors.KindFloat && column.Parse(of.Native).Size == 0
	}
	if comparison.Name == "" || !left.Kind.IsNumber() || isLoose(left) || isLoose(right) {
		return comparison
	}
	places := max(column.Parse(left.Native).Scale, column.Parse(right.Native).Scale)
	rounding := func(double connectors.Folder) connectors.Folder {
		return connectors.Folder{Local: func(v connectors.Value) (connectors.Value, bool) {
			v, _ = double.Try(v)
			if v.Kind() == connectors.KindFloat {
				v = connectors.Decimal(strconv.FormatFloat(v.Float(), 'f', places, 64))
			}
			return v, true
		}}
	}
	return connectors.Comparison{Name: fmt.Sprint(comparison.Name, " to ", places), Left: rounding(comparison.Left), Right: rounding(comparison.Right)}
}

// compareTextWithNumber has the text on the left. It counts as the number that
// it starts with, or zero. An ENUM or a SET counts as its place in the list.
func (c *comparer) compareTextWithNumber(text, number connectors.Operand) connectors.Comparison {
	name, cast, read := "double", "%s + 0e0", sqlsource.AsDouble(number.Column)
	if c.db.mariaDB && number.Kind == connectors.KindInt {
		name = "decimal"
		cast = "CAST(%s AS DECIMAL(65,30))"
		read = connectors.Folder{}
	}
	if native := column.Parse(text.Native); native.HasLabels() {
		return connectors.Comparison{Name: "place in " + text.Native, Left: placeAmong(native), Right: read}
	}
	parse := connectors.Folder{
		Local: func(v connectors.Value) (connectors.Value, bool) {
			if v.Kind() != connectors.KindText {
				return v, true
			}
			n, err := strconv.ParseInt(v.Text(), 10, 53) // which a double holds exactly
			return connectors.Int(n), err == nil
		},
		Remote: func(ctx context.Context, texts []string) ([]connectors.Value, error) {
			return evaluate(ctx, c.db, texts, []string{cast}, func(cells []string) connectors.Value {
				if name == "decimal" {
					return connectors.Decimal(cells[0])
				}
				f, _ := strconv.ParseFloat(cells[0], 64) // the server prints a double
				return connectors.Float(f)
			})
		},
	}
	return connectors.Comparison{Name: fmt.Sprint("text as ", name, " beside ", number.Kind, number.Bits), Left: parse, Right: read}
}

func placeAmong(native column.Type) connectors.Folder {
	return connectors.Folder{Local: func(v connectors.Value) (connectors.Value, bool) {
		if native.Name == "enum" {
			return connectors.Int(int64(slices.Index(native.Labels, v.Text()) + 1)), true
		}
		var members uint64
		for label := range strings.SplitSeq(v.Text(), ",") {
			if i := slices.Index(native.Labels, label); i >= 0 {
				members |= 1 << i
			}
		}
		return connectors.Uint(members), true
	}}
}

func (c *comparer) compareTexts(ctx context.Context, left, right connectors.Operand) (connectors.Comparison, error) {
	l, r := column.Parse(left.Native), column.Parse(right.Native)
	switch {
	case l.IsPacked() && r.IsPacked() && l.Name != r.Name:
		return connectors.Comparison{}, sqlsource.Incomparable(left, right, "one is "+l.Name+" and the other "+r.Name)
	case l.IsPacked() && r.IsPacked():
		return connectors.Comparison{}, nil
	case l.IsPacked():
		return connectors.Comparison{Name: "text as " + l.Name, Right: c.parsingAs(l)}, nil
	case r.IsPacked():
		return connectors.Comparison{Name: "text as " + r.Name, Left: c.parsingAs(r), Where: among(quoteName(right.Name), "%s")}, nil
	}
	name, err := c.commonCollation(ctx, left, right)
	if err != nil || name == "" {
		return connectors.Comparison{}, err
	}
	comparison, err := c.collate(ctx, name)
	if comparison.Name == "" {
		return comparison, err
	}
	operand := quoteName(right.Name)
	if right.Collation != name {
		operand = fmt.Sprintf(inCollation(name), operand)
	}
	comparison.Where = among(operand, inCollation(name))
	return comparison, err
}

// parsingAs folds text into a UUID or an address of MariaDB's, or null if it is none.
func (c *comparer) parsingAs(packed column.Type) connectors.Folder {
	return connectors.Folder{Remote: func(ctx context.Context, texts []string) ([]connectors.Value, error) {
		return evaluate(ctx, c.db, texts, []string{"CAST(%s AS " + packed.Name + ")"}, func(cells []string) connectors.Value {
			if cells[0] == "" {
				return connectors.Null()
			}
			return connectors.Text(cells[0])
		})
	}}
}

// among spells each value by a format.
func among(operand, format string) func([]connectors.Value) string {
	return func(values []connectors.Value) string {
		list := make([]string, len(values))
		for i, v := range values {
			list[i] = fmt.Sprintf(format, quoteText(v.String()))
		}
		return operand + " IN (" + strings.Join(list, ",") + ")"
	}
}

// commonCollation has the server choose between two columns' collations, by comparing stand-ins for them.
func (c *comparer) commonCollation(ctx context.Context, left, right connectors.Operand) (string, error) {
	if left.Collation == right.Collation || left.Collation == "" || right.Collation == "" {
		return cmp.Or(left.Collation, right.Collation), nil
	}
	declare := func(of connectors.Operand) string {
		return fmt.Sprintf("TEXT CHARACTER SET %s COLLATE %s PATH '$.a'", quoteName(column.CharsetOf(of.Collation)), quoteName(of.Collation))
	}
	rows, err := c.db.rows(ctx, fmt.Sprintf("SELECT COLLATION(CONCAT(l, r)), l = r FROM JSON_TABLE('[{}]', '$[*]' COLUMNS (l %s, r %s)) t", declare(left), declare(right)))
	if errorCode(err) == wire.ER_CANT_AGGREGATE_2COLLATIONS {
		return "", sqlsource.Incomparable(left, right, "the server refuses to mix "+left.Collation+" and "+right.Collation)
	} else if err != nil {
		return "", err
	}
	return rows[0][0], nil
}

// evaluate gives each text to every expression, as its %s, and has read make a value of the results.
func evaluate(ctx context.Context, db *pool, texts, expressions []string, read func(cells []string) connectors.Value) ([]connectors.Value, error) {
	values := make([]connectors.Value, 0, len(texts))
	for len(values) < len(texts) {
		var list []string
		size := 0
		for _, text := range texts[len(values):min(len(texts), len(values)+textsPerQuery)] {
			for _, expression := range expressions {
				list = append(list, fmt.Sprintf(expression, quoteText(text))+" c")
			}
			size += len(text)
			if size > textBytesPerQuery {
				break
			}
		}
		rows, err := db.rows(ctx, "SELECT "+strings.Join(list, ","))
		if err != nil {
			return nil, err
		}
		for cells := range slices.Chunk(rows[0], len(expressions)) {
			values = append(values, read(cells))
		}
	}
	return values, nil
}
