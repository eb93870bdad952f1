package sqlite

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"unicode/utf8"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

func (c *conn) Fetch(ctx context.Context, table connectors.Table, keys []connectors.Key) (found []connectors.Record, err error) {
	const keysPerQuery = 500
	if len(table.Key) == 0 {
		return nil, fmt.Errorf("%s has no key to find rows by", table.Name)
	}
	decoder := c.newDecoder(table)
	err = c.readTable(ctx, func(tx *sql.Tx) error {
		s, err := c.expectShape(ctx, tx, table)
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
			if asText[i] = stored[i]; v.Kind() == connectors.KindBytes && !utf8.ValidString(v.Text()) && d.keyCodec(i).Kind != v.Kind() {
				asText[i] = connectors.Text(v.Text())
			}
		}
		if all = append(all, stored); !slices.Equal(stored, asText) {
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
