package sqlite

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

var _ connectors.Matcher = (*conn)(nil)

func (c *conn) Match(ctx context.Context, request connectors.MatchRequest, emit func([]connectors.Record) error) error {
	table, decoder := request.Table, c.newDecoder(request.Table)
	where := []string{"1"}
	var stored []connectors.Value
	for _, condition := range request.Conditions {
		if condition.Where != "" {
			where = append(where, condition.Where)
		} else if i := connectors.ColumnIndex(table.Columns, condition.Field); i >= 0 {
			test, values := decoder.codecs[i].oneOf(condition.Values)
			where, stored = append(where, test), append(stored, values...)
		}
	}
	query := fmt.Sprintf("SELECT %s FROM %s t WHERE %s LIMIT %d", wantedList(table), quote(table.Name), strings.Join(where, " AND "), request.Limit)
	var emitErr error
	err := c.readTable(ctx, func(tx *sql.Tx) error {
		if _, err := c.expectShape(ctx, tx, table); err != nil {
			return err
		}
		rows := runQuery(ctx, tx, query, arguments(stored)...)
		for emitErr == nil {
			batch := decoder.batch(rows, defaultBatchRows)
			if len(batch) == 0 {
				break
			}
			emitErr = emit(batch)
		}
		return rows.close()
	})
	if emitErr != nil {
		return emitErr
	}
	return err
}

// oneOf is the condition that the column is read as one of the values, and its
// parameters. Text that is parsed may spell a value in many ways, so it all passes.
func (c *codec) oneOf(values []connectors.Value) (condition string, stored []connectors.Value) {
	for _, v := range values {
		stored = append(stored, storedForms(v)...)
	}
	operand := "t." + quote(c.Name)
	list := " IN (" + strings.TrimSuffix(strings.Repeat("?,", len(stored)), ",") + ")"
	switch {
	case c.Kind == connectors.KindObjectID:
		return operand + " COLLATE NOCASE" + list, stored
	case c.json, c.Unsigned, c.Kind.IsDate(), c.Kind == connectors.KindDecimal && c.affinity == affinityText:
		return fmt.Sprintf("(%s%s OR typeof(%[1]s) = 'text')", operand, list), stored
	default:
		return operand + list, stored
	}
}

// storedForms lists what a file may store for a value, short of text to be parsed.
func storedForms(v connectors.Value) (forms []connectors.Value) {
	switch {
	case v.Kind().IsNumber():
		for _, kind := range []connectors.Kind{connectors.KindInt, connectors.KindFloat} {
			if number, err := sqltarget.Fit(v, &connectors.Column{Kind: kind}, nil); err == nil {
				forms = append(forms, number)
			}
		}
		return forms
	case v.Kind() == connectors.KindBytes: // as which text is read if it is not UTF-8
		return []connectors.Value{v, connectors.Text(v.Text())}
	default:
		return []connectors.Value{plain(v)}
	}
}
