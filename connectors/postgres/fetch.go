package postgres

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"tap/connectors"
	"tap/connectors/internal/sqlsource"
	"tap/connectors/postgres/internal/column"
)

// A list of values is cheap to plan, and a list of alternatives is not.
const (
	valuesPerFetch       = 10_000
	alternativesPerFetch = 200
)

func (c *conn) Fetch(ctx context.Context, table connectors.Table, keys []connectors.Key) ([]connectors.Record, error) {
	return c.fetchUpTo(ctx, table, keys, math.MaxInt)
}

var errTooMuchToFetch = errors.New("the rows are larger than was allowed for")

// fetchUpTo gives up with errTooMuchToFetch once the rows are past maxBytes.
func (c *conn) fetchUpTo(ctx context.Context, table connectors.Table, keys []connectors.Key, maxBytes int) ([]connectors.Record, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	indexes, err := sqlsource.KeyIndexes(table)
	if err != nil {
		return nil, err
	}
	var fetched []connectors.Record
	rows := c.newBatcher(table, len(keys), func(batch []connectors.Record) error {
		for _, row := range batch {
			if maxBytes -= row.Size(); maxBytes < 0 {
				return errTooMuchToFetch
			}
		}
		fetched = append(fetched, batch...)
		return nil
	})
	err = c.reading(ctx, c.fetches, table, func(s *pgx.Conn, found *definition) error {
		for _, match := range newPager(found, table.Key).matches(c.spellKeys(table.Columns, indexes, keys)) {
			if err := stream(ctx, s, found.selectAll(table)+where(match), rows.add); err != nil {
				return err
			}
		}
		return rows.Flush()
	})
	return fetched, err
}

// spellKeys leaves out repeats, and keys that no row can have.
func (c *conn) spellKeys(columns []connectors.Column, indexes []int, keys []connectors.Key) []keyText {
	var spelled []keyText
	seen := make(map[string]bool, len(keys))
	for _, key := range keys {
		id := key.ID()
		if seen[id] || len(key) != len(indexes) {
			continue
		}
		seen[id] = true
		text, possible := make(keyText, len(key)), true
		for i, v := range key {
			if of := columns[indexes[i]]; !v.IsSQLNull() {
				text[i] = new(column.Format(of, dateAs(of.Kind, v, c.zone)))
				possible = possible && column.MayHold(of, *text[i])
			}
		}
		if possible {
			spelled = append(spelled, text)
		}
	}
	return spelled
}

// dateAs converts a date to a column's kind, and leaves any other value alone.
func dateAs(kind connectors.Kind, v connectors.Value, zone *time.Location) connectors.Value {
	if !kind.IsDate() || !v.Kind().IsDate() || v.Kind() == kind {
		return v
	}
	return column.MomentAs(kind, v.In(zone), zone)
}

// matches gives conditions that together find the rows with the keys.
func (p pager) matches(keys []keyText) []string {
	var values, alternatives, conditions []string
	for _, key := range keys {
		if len(key) == 1 && key[0] != nil {
			values = append(values, p.parts[0].literal(*key[0]))
			continue
		}
		equal := make([]string, len(key))
		for i, part := range p.parts {
			equal[i] = part.equal(key[i])
		}
		alternatives = append(alternatives, strings.Join(equal, " AND "))
	}
	for some := range slices.Chunk(values, valuesPerFetch) {
		conditions = append(conditions, p.operands()+" IN ("+strings.Join(some, ", ")+")")
	}
	for some := range slices.Chunk(alternatives, alternativesPerFetch) {
		conditions = append(conditions, strings.Join(some, " OR "))
	}
	return conditions
}
