package sqlite

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

func (rd *reader) Fetch(ctx context.Context, table connectors.Table, keys []connectors.Key) (found []connectors.Record, err error) {
	const keysPerQuery = 500
	if len(table.Key) == 0 {
		return nil, fmt.Errorf("%s has no key to find rows by", table.Name)
	}
	decoder := newDecoder(table, rd.zone)
	err = rd.readTable(ctx, func(tx *sql.Tx) error {
		s, err := rd.expectShape(ctx, tx, table)
		if err != nil {
			return err
		}
		earlier := map[string]int{}
		for chunk := range slices.Chunk(decoder.storedKeys(keys), keysPerQuery) {
			start := len(found)
			rows := runQuery(ctx, tx, s.fetchQuery(table, len(chunk)), arguments(slices.Concat(chunk...))...)
			for rows.next() {
				// Two spellings of a key may find the same row, in different queries.
				row := decoder.record(rows.cells)
				if id := row.Key(table.Key).ID(); earlier[id] == 0 || earlier[id] > start {
					found = append(found, row)
					earlier[id] = len(found)
				}
			}
			if err := rows.close(); err != nil {
				return err
			}
		}
		return nil
	})
	return found, err
}

// storedKeys spells keys as the file does. Text that is not UTF-8 is read as
// bytes, so such a key is looked for as both.
func (d *decoder) storedKeys(keys []connectors.Key) (all [][]connectors.Value) {
	for _, key := range keys {
		stored, asText := make([]connectors.Value, len(d.key)), make([]connectors.Value, len(d.key))
		for i, v := range key {
			var err error
			if stored[i], err = d.keyCodec(i).encode(v); err != nil || v.IsNull() {
				stored[i] = plain(v)
			}
			asText[i] = stored[i]
			if v.Kind() == connectors.KindBytes && !utf8.ValidString(v.Text()) && d.keyCodec(i).Kind != v.Kind() {
				asText[i] = connectors.Text(v.Text())
			}
		}
		all = append(all, stored)
		if !slices.Equal(stored, asText) {
			all = append(all, asText)
		}
	}
	return all
}

// fetchQuery joins the table to a list of keys, in which a null matches a null.
func (s *shape) fetchQuery(table connectors.Table, count int) string {
	key, join := table.Key, "JOIN"
	if slices.Equal(key, s.Key) {
		join = "CROSS JOIN" // goes through the keys, whatever the statistics say
	}
	return fmt.Sprintf("SELECT %s FROM (SELECT DISTINCT %s FROM (VALUES %s)) k %s %s t ON %s",
		wantedList(table),
		eachPart(key, ", ", func(i int, _ string) string { return fmt.Sprintf("column%d%s AS k%[1]d", i+1, s.collate(key, i)) }),
		sqltarget.List(make([]struct{}, count), ",", func(struct{}) string { return "(" + placeholders(len(key)) + ")" }),
		join, quote(s.Name),
		eachPart(key, " AND ", func(i int, column string) string {
			return fmt.Sprintf("t.%s IS +k.k%d%s", column, i+1, s.collate(key, i))
		}))
}

func (rd *reader) Match(ctx context.Context, request connectors.MatchRequest, emit func([]connectors.Record) error) error {
	table, decoder := request.Table, newDecoder(request.Table, rd.zone)
	where := []string{"1"}
	var stored []connectors.Value
	for _, condition := range request.Conditions {
		if condition.Where != "" {
			where = append(where, condition.Where)
		} else if i := connectors.ColumnIndex(table.Columns, condition.Field); i >= 0 {
			test, values := decoder.codecs[i].oneOf(condition.Values)
			where = append(where, test)
			stored = append(stored, values...)
		}
	}
	query := fmt.Sprintf("SELECT %s FROM %s t WHERE %s LIMIT %d", wantedList(table), quote(table.Name), strings.Join(where, " AND "), request.Limit)
	var emitErr error
	err := rd.readTable(ctx, func(tx *sql.Tx) error {
		if _, err := rd.expectShape(ctx, tx, table); err != nil {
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
