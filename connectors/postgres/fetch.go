package postgres

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"tap/connectors"
	"tap/connectors/internal/sqlsource"
	"tap/connectors/internal/sqltarget"
	"tap/connectors/postgres/internal/column"
)

// A list of values is cheap to plan, and a list of alternatives is not.
const (
	valuesPerFetch       = 10_000
	alternativesPerFetch = 200
)

func (r *reader) Fetch(ctx context.Context, table connectors.Table, keys []connectors.Key) ([]connectors.Record, error) {
	return r.fetchUpTo(ctx, table, keys, math.MaxInt)
}

var errTooMuchToFetch = errors.New("the rows are larger than was allowed for")

// fetchUpTo gives up with errTooMuchToFetch once the rows are past maxBytes.
func (r *reader) fetchUpTo(ctx context.Context, table connectors.Table, keys []connectors.Key, maxBytes int) ([]connectors.Record, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	indexes, err := sqlsource.KeyIndexes(table)
	if err != nil {
		return nil, err
	}
	var fetched []connectors.Record
	rows := r.newBatcher(table, len(keys), func(batch []connectors.Record) error {
		for _, row := range batch {
			maxBytes -= row.Size()
			if maxBytes < 0 {
				return errTooMuchToFetch
			}
		}
		fetched = append(fetched, batch...)
		return nil
	})
	err = r.reading(ctx, r.fetches, table, func(s *pgx.Conn, found *definition) error {
		for _, match := range newPager(found, table.Key).matches(r.spellKeys(table.Columns, indexes, keys)) {
			if err := stream(ctx, s, found.selectAll(table)+where(match), rows.add); err != nil {
				return err
			}
		}
		return rows.Flush()
	})
	return fetched, err
}

// spellKeys leaves out repeats, and keys that no row can have.
func (r *reader) spellKeys(columns []connectors.Column, indexes []int, keys []connectors.Key) []keyText {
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
			if !v.IsSQLNull() {
				of := columns[indexes[i]]
				text[i] = new(column.Format(of, dateAs(of.Kind, v, r.zone)))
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

const matchBatchRows = 1000

func (r *reader) Match(ctx context.Context, request connectors.MatchRequest, emit func([]connectors.Record) error) error {
	table := request.Table
	var conditions []string
	for _, condition := range request.Conditions {
		if condition.Where != "" {
			conditions = append(conditions, condition.Where)
		} else if i := connectors.ColumnIndex(table.Columns, condition.Field); i >= 0 {
			conditions = append(conditions, r.oneOf(table.Columns[i], condition.Values))
		}
	}
	rows := r.newBatcher(table, matchBatchRows, emit)
	err := r.reading(ctx, r.fetches, table, func(s *pgx.Conn, found *definition) error {
		return stream(ctx, s, fmt.Sprintf("%s%s LIMIT %d", found.selectAll(table), where(conditions...), request.Limit), rows.add)
	})
	if err != nil {
		return err
	}
	return rows.Flush()
}

// oneOf is the condition that a column is read as one of the values. It is empty
// where the server cannot tell.
func (r *reader) oneOf(of connectors.Column, values []connectors.Value) string {
	if of.Kind == connectors.KindAny || of.Kind == connectors.KindArray {
		return ""
	}
	var list []string
	for _, v := range values {
		if of.Kind.IsDate() && !isEverydayDate(v) {
			return ""
		}
		for _, stored := range sqltarget.ReadAs(of, v, r.zone) {
			if text := column.Format(of, stored); column.MayHold(of, text) && (of.Native != "uuid" || len(text) == connectors.UUIDLength) {
				list = append(list, quoteText(text))
			}
		}
	}
	if list == nil {
		return "FALSE"
	}
	operand := quoteName(of.Name)
	isText := of.Native == "text" || of.Native == "uuid" || strings.HasPrefix(of.Native, "character")
	if !isText && (of.Kind == connectors.KindText || of.Kind == connectors.KindTime) {
		// The type might refuse a value as input, and a cast need not give what is read.
		operand = "format('%s', " + operand + ")"
	}
	return operand + " IN (" + strings.Join(list, ", ") + ")"
}

// isEverydayDate leaves out far years, and the text that an infinite date is read as.
func isEverydayDate(v connectors.Value) bool {
	return v.Kind().IsDate() && v.Time().Year() > 1 && v.Time().Year() < 9999
}
