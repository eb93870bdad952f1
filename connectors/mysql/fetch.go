package mysql

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode"

	"tap/connectors"
	"tap/connectors/internal/sqlsource"
	"tap/connectors/internal/sqltarget"
	"tap/connectors/mysql/internal/column"
)

// keysPerFetch keeps a query within the optimizer's memory for ranges, past
// which the server would read the whole table.
const keysPerFetch = 1000

func (r *reader) Fetch(ctx context.Context, table connectors.Table, keys []connectors.Key) ([]connectors.Record, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	keyColumns, err := sqlsource.KeyIndexes(table)
	if err != nil {
		return nil, err
	}
	var found []connectors.Record
	rows := r.decoder.newBatcher(ctx, table, len(keys), func(batch []connectors.Record) error {
		found = append(found, batch...)
		return nil
	})
	err = r.reading(ctx, r.fetches, table, func(s *session, _ definition) error {
		for some := range slices.Chunk(distinctKeys(keys, len(keyColumns)), keysPerFetch) {
			query := fmt.Appendf(nil, "SELECT %s FROM %s WHERE ", rows.selectList(table), quoteName(table.Name))
			if err := s.stream(string(appendKeyMatch(query, table.Columns, keyColumns, some)), rows.add); err != nil {
				return err
			}
		}
		return rows.Flush()
	})
	return found, err
}

// distinctKeys leaves out repeats, and keys of another length, which no row has.
func distinctKeys(keys []connectors.Key, parts int) []connectors.Key {
	seen := make(map[string]bool, len(keys))
	return slices.DeleteFunc(slices.Clone(keys), func(key connectors.Key) bool {
		id := key.ID()
		repeated := seen[id]
		seen[id] = true
		return repeated || len(key) != parts
	})
}

// appendKeyMatch appends the condition that a row has one of the keys.
func appendKeyMatch(dst []byte, columns []connectors.Column, keyColumns []int, keys []connectors.Key) []byte {
	if len(keyColumns) == 1 && !slices.ContainsFunc(keys, connectors.Key.HasNull) {
		first := columns[keyColumns[0]]
		dst = append(append(dst, quoteName(first.Name)...), " IN ("...)
		for _, key := range keys {
			dst = append(appendKeyPart(dst, first, key[0]), ',')
		}
		return append(dst[:len(dst)-1], ')')
	}
	separator := ""
	for _, key := range keys {
		for i, index := range keyColumns {
			dst = appendPartMatch(append(dst, separator...), columns[index], key[i])
			separator = " AND "
		}
		separator = " OR "
	}
	return dst
}

// appendPartMatch lets a null date match the zero date, which is read as one.
// Otherwise a row with that in its key would seem to have been deleted.
func appendPartMatch(dst []byte, of connectors.Column, v connectors.Value) []byte {
	name := quoteName(of.Name)
	if v.IsNull() && of.Kind.IsDate() {
		return fmt.Appendf(dst, "(%s <=> NULL OR %[1]s = '0000-00-00')", name)
	}
	return appendKeyPart(append(append(dst, name...), " <=> "...), of, v)
}

// appendKeyPart spells a value so that it equals the stored one that it was read from.
func appendKeyPart(dst []byte, of connectors.Column, v connectors.Value) []byte {
	switch {
	case v.IsUnreadable() && of.Charset != "":
		return appendHex(append(dst, "_"+of.Charset+" "...), v.Stored())
	case v.Kind() == connectors.KindFloat && of.Bits == 32 && math.Abs(v.Float()) <= math.MaxFloat32*(1+1e-7):
		v = connectors.Float(float64(float32(v.Float())))
	case v.Kind() == connectors.KindTime:
		dst = append(dst, "TIME"...)
	}
	return appendLiteral(dst, v)
}

func (r *reader) Match(ctx context.Context, request connectors.MatchRequest, emit func([]connectors.Record) error) error {
	table, where := request.Table, []string{"TRUE"}
	for _, condition := range request.Conditions {
		if condition.Where != "" {
			where = append(where, condition.Where)
		} else if i := connectors.ColumnIndex(table.Columns, condition.Field); i >= 0 && isSearchable(table.Columns[i]) {
			where = append(where, r.oneOf(table.Columns[i], condition.Values))
		}
	}
	rows := r.decoder.newBatcher(ctx, table, keysPerFetch, emit)
	query := fmt.Sprintf("SELECT %s FROM %s WHERE %s LIMIT %d", rows.selectList(table), quoteName(table.Name), strings.Join(where, " AND "), request.Limit)
	if err := r.reading(ctx, r.fetches, table, func(s *session, _ definition) error { return s.stream(query, rows.add) }); err != nil {
		return err
	}
	return rows.Flush()
}

// isSearchable leaves out JSON, and the types that are only read as bytes.
func isSearchable(of connectors.Column) bool {
	name := column.Parse(of.Native).Name
	return of.Kind != connectors.KindAny && (of.Kind != connectors.KindBytes || strings.HasSuffix(name, "binary") || strings.HasSuffix(name, "blob"))
}

// oneOf is the condition that a column is read as one of the values.
func (r *reader) oneOf(of connectors.Column, values []connectors.Value) string {
	var stored []connectors.Value
	var list []string
	for _, v := range values {
		stored = append(stored, sqltarget.ReadAs(of, v, r.zone)...)
	}
	for _, v := range stored {
		list = append(list, string(appendKeyPart(nil, of, v)))
	}
	if list == nil {
		return "FALSE"
	}
	operand := quoteName(of.Name)
	switch {
	case of.Kind == connectors.KindTime:
		operand = "CAST(" + operand + " AS CHAR)"
	case of.Kind == connectors.KindText && slices.ContainsFunc(stored, func(v connectors.Value) bool { return !surelyHolds(of.Charset, v.Text()) }):
		operand = "CONVERT(" + operand + " USING utf8mb4)"
	}
	return operand + " IN (" + strings.Join(list, ",") + ")"
}

// surelyHolds reports whether a character set has exactly one spelling of text.
// The server refuses to compare a column with text that it cannot hold.
func surelyHolds(charset, text string) bool {
	highest := map[string]rune{"utf8mb4": unicode.MaxRune, "utf8mb3": 0xFFFF, "latin1": unicode.MaxASCII, "ascii": unicode.MaxASCII}[charset]
	return !strings.ContainsFunc(text, func(r rune) bool { return r > highest })
}
