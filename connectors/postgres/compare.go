package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"tap/connectors"
	"tap/connectors/internal/sqlsource"
	"tap/connectors/postgres/internal/column"
)

const textsPerQuery = 5_000

// foldProbe is folded into a comparison's name, which so changes if the server comes to fold otherwise.
const foldProbe = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

// comparer tells how the server compares the values of two columns.
type comparer struct {
	db   *pool
	zone *time.Location
}

// Collations gives their OIDs, and no name to the database's default, which yields to any other.
func (c *comparer) Collations(ctx context.Context, table string) (collations map[string]string, err error) {
	err = c.db.queryRow(ctx, `SELECT json_object_agg(a.attname, coalesce(nullif(a.attcollation, 100)::text, '')) FILTER (WHERE a.attcollation <> 0)
		FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE n.nspname = $1::name AND c.relname = $2::name AND a.attnum > 0 AND NOT a.attisdropped`, []any{c.db.schema, table}, &collations)
	return collations, err
}

func (c *comparer) Comparison(ctx context.Context, left, right connectors.Operand) (connectors.Comparison, error) {
	switch l, r := left.Native, right.Native; {
	case left.Kind == connectors.KindArray && right.Kind == connectors.KindArray:
		return connectors.Comparison{}, c.checkArrays(ctx, left, right)
	case left.Kind != connectors.KindText || right.Kind != connectors.KindText:
		return sqlsource.CompareByType(left.Column, right.Column, c.zone), nil
	case isCitext(l) && isCitext(r):
		return c.compareCitext(ctx, right)
	case strings.HasPrefix(l, "interval") && strings.HasPrefix(r, "interval"):
		return c.foldingBy("intervals", "justify_interval(v::interval)::text"), nil
	case l == "inet" && r == "cidr", l == "cidr" && r == "inet":
		return c.foldingBy("addresses", "v::inet::text"), nil
	case l == "numrange" && r == "numrange":
		return c.foldingBy("numeric ranges", `regexp_replace(v, '\.0+\M|(\.\d*[1-9])0+\M', '\1', 'g')`), nil
	default:
		return c.compareTexts(ctx, left, right)
	}
}

// checkArrays refuses two arrays whose elements may be equal with different values.
func (c *comparer) checkArrays(ctx context.Context, left, right connectors.Operand) error {
	l := connectors.Operand{Column: column.Element(left.Column)}
	r := connectors.Operand{Column: column.Element(right.Column)}
	if l.IsPadded() && l.Length > 0 && l.Native == r.Native { // both have the same padding
		return nil
	}
	elements, err := c.Comparison(ctx, l, r)
	if err == nil && elements.Name != "" {
		return sqlsource.Incomparable(left, right, "they are arrays whose elements can be equal in different spellings")
	}
	return err
}

func isCitext(native string) bool { return strings.HasSuffix(native, ".citext") }

// foldingBy has the server fold both sides by an expression over the text v.
func (c *comparer) foldingBy(name, expression string) connectors.Comparison {
	folder := connectors.Folder{Remote: func(ctx context.Context, texts []string) ([]connectors.Value, error) {
		values := make([]connectors.Value, 0, len(texts))
		for chunk := range slices.Chunk(texts, textsPerQuery) {
			var folded []string
			query := "SELECT array(SELECT " + expression + " FROM unnest($1::text[]) WITH ORDINALITY t (v, place) ORDER BY place)"
			if err := c.db.queryRow(ctx, query, []any{chunk}, &folded); err != nil {
				return nil, err
			}
			for _, text := range folded {
				values = append(values, connectors.Text(text))
			}
		}
		return values, nil
	}}
	return connectors.Comparison{Name: name, Left: folder, Right: folder}
}

// probed adds to a comparison's name what it makes of foldProbe.
func probed(ctx context.Context, comparison connectors.Comparison) (connectors.Comparison, error) {
	folded, err := comparison.Left.Remote(ctx, []string{foldProbe})
	if err == nil {
		comparison.Name += " " + folded[0].Text()
	}
	return comparison, err
}

// compareCitext lowers both sides in the database's default collation, whatever the columns have.
func (c *comparer) compareCitext(ctx context.Context, right connectors.Operand) (connectors.Comparison, error) {
	comparison, err := probed(ctx, c.foldingBy("citext", "lower(v)"))
	// In Turkish, the lower case of I is not ASCII.
	if strings.HasSuffix(comparison.Name, strings.ToLower(foldProbe)) {
		comparison.Left.Local = func(v connectors.Value) (connectors.Value, bool) {
			if v.Kind() != connectors.KindText {
				return v, true
			}
			return connectors.Text(strings.ToLower(v.Text())), utf8.RuneCountInString(v.Text()) == len(v.Text())
		}
		comparison.Right = comparison.Left
	}
	comparison.Where = equalsAny(fmt.Sprintf("%s OPERATOR(%s.=)", quoteName(right.Name), strings.TrimSuffix(right.Native, ".citext")), right.Native)
	return comparison, err
}

// textType is the type as which a column is compared with other text, or empty if it cannot be.
func textType(of connectors.Column) string {
	switch {
	case of.IsPadded():
		return "bpchar"
	case strings.HasPrefix(of.Native, "character varying"):
		return "varchar"
	case of.Native == "text", of.Native == "name", isCitext(of.Native):
		return "text"
	default:
		return ""
	}
}

func (c *comparer) compareTexts(ctx context.Context, left, right connectors.Operand) (connectors.Comparison, error) {
	collation, comparison, err := c.collate(ctx, left, right)
	if err != nil {
		return comparison, err
	}
	// Beside char, a varchar is compared as char too. Beside text, a char only loses its own padding.
	l, r := textType(left.Column), textType(right.Column)
	if l == "bpchar" || l == "varchar" && r == "bpchar" {
		comparison.Name = comparison.Name + "left unpadded "
		comparison.Left = unpadding(comparison.Left)
	}
	if r == "bpchar" || r == "varchar" && l == "bpchar" {
		comparison.Name = comparison.Name + "right unpadded "
		comparison.Right = unpadding(comparison.Right)
	}
	if l != "" && r != "" {
		comparison.Where = equalsAny(quoteName(right.Name)+"::"+r+collation+" =", l)
	}
	return comparison, nil
}

// collate gives the comparison in the collation of two columns, and its COLLATE
// clause, if that is nondeterministic. Any other takes only the same text for equal.
//
// The server shows no sort keys, but it hashes them for its own joins. Two such hashes make 128 bits.
func (c *comparer) collate(ctx context.Context, left, right connectors.Operand) (clause string, comparison connectors.Comparison, err error) {
	if left.Collation == "" && right.Collation == "" {
		return "", comparison, nil
	}
	var name, version *string
	err = c.db.queryRow(ctx, `SELECT min(format('%s.%I', collnamespace::regnamespace, collname)), min(pg_collation_actual_version(oid))
		FROM pg_collation WHERE oid::text IN ($1::text, $2::text) AND NOT collisdeterministic`, []any{left.Collation, right.Collation}, &name, &version)
	switch {
	case err != nil || name == nil:
		return "", comparison, err
	case left.Collation != right.Collation && left.Collation != "" && right.Collation != "":
		return "", comparison, sqlsource.Incomparable(left, right, "the server cannot choose between their collations")
	}
	clause, label := " COLLATE "+*name, *name
	if version != nil {
		label += " " + *version
	}
	comparison, err = probed(ctx, c.foldingBy(label, fmt.Sprintf("to_hex(hashtextextended(v%s, 1)) || '-' || to_hex(hashtextextended(v%[1]s, 2))", clause)))
	return clause, comparison, err
}

// unpadding takes trailing spaces off before a folder that has no Local.
func unpadding(then connectors.Folder) connectors.Folder {
	if then.Remote == nil {
		return connectors.IgnoringPadding().Left
	}
	return connectors.Folder{Remote: func(ctx context.Context, texts []string) ([]connectors.Value, error) {
		unpadded := make([]string, len(texts))
		for i, text := range texts {
			unpadded[i] = strings.TrimRight(text, " ")
		}
		return then.Remote(ctx, unpadded)
	}}
}

// equalsAny ends a column and its operator with values of a type.
func equalsAny(start, ofType string) func([]connectors.Value) string {
	return func(values []connectors.Value) string {
		list := make([]string, len(values))
		for i, v := range values {
			list[i] = quoteText(v.String())
		}
		return fmt.Sprintf("%s ANY (ARRAY[%s]::%s[])", start, strings.Join(list, ", "), ofType)
	}
}
