package sqlite

import (
	"context"
	"database/sql"
	"strings"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

var _ connectors.WideningTarget = (*target)(nil)

func (t *target) Widenings(ctx context.Context, writes []connectors.Write) (wider []connectors.Column, err error) {
	if !t.layout.Load().IsOutgrown(writes) {
		return nil, nil
	}
	err = t.conn.read(ctx, func(tx *sql.Tx) error {
		l, err := t.current(ctx, tx)
		if err != nil {
			return err
		}
		wider, err = l.Widenings(writes, quote, func(condition string) (found bool, err error) {
			err = tx.QueryRowContext(ctx, "SELECT EXISTS (SELECT 1 FROM "+quote(l.Name)+" WHERE "+condition+")").Scan(&found)
			return found, err
		})
		return err
	})
	return wider, err
}

// Widen builds the table again in one transaction.
func (t *target) Widen(ctx context.Context, wider connectors.Column) error {
	return t.reshape(ctx, func(tx *sql.Tx, l *layout) (connectors.TargetSpec, error) {
		position, err := l.Own(wider.Name)
		if err != nil {
			return l.Spec, err
		}
		old := &l.Columns[position]
		if err := t.conn.retype(ctx, tx, l.shape, position, wider, old.Origin, l.Spec.Table.Key); err != nil {
			return l.Spec, sqltarget.ErrNotWidened(old, declareType(wider), err)
		}
		return l.Spec, nil
	})
}

// notedType is a field's type, behind the comment that lets its column be widened.
func notedType(field connectors.Column, noted bool) string {
	declared := declareType(field)
	if !noted || declared == "" {
		return declared
	}
	return "/* " + sqltarget.Note(field, declared) + " */ " + declared
}

// origins reads the comment between each column's name and its type.
func (s *shape) origins() []sqltarget.Origin {
	origins := make([]sqltarget.Origin, len(s.Columns))
	columns, _ := splitList(tokenize(s.definition))
	for i, column := range columns[:min(len(columns), len(origins))] {
		if len(column) > 1 {
			comment := strings.Trim(s.definition[column[0].end:column[1].start], "/* ")
			origins[i] = sqltarget.ReadNote(comment, s.Columns[i].Native)
		}
	}
	return origins
}

// asWritten gives back what a column's type has not kept of a value, as far as a wider one shows it.
func asWritten(v connectors.Value, origin sqltarget.Origin, to *codec) connectors.Value {
	switch {
	case origin.Kind == connectors.KindDecimal && v.Kind() == connectors.KindText && looksNumeric(v.Text()):
		return connectors.Decimal(v.Text()) // in a spelling that decode does not know
	case !to.json:
	case origin.Kind == connectors.KindBSON && to.key:
		return sqltarget.Tagged(origin.Kind, v)
	case origin.IsOwn() && v.Kind() == connectors.KindFloat && !v.IsExtreme() && v.Float() == float64(int64(v.Float())):
		return connectors.Int(int64(v.Float()))
	}
	return v
}
