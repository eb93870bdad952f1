package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
	"tap/connectors/mysql/internal/column"
)

var _ connectors.Matcher = (*conn)(nil)

func (c *conn) Match(ctx context.Context, request connectors.MatchRequest, emit func([]connectors.Record) error) error {
	table, where := request.Table, []string{"TRUE"}
	for _, condition := range request.Conditions {
		if condition.Where != "" {
			where = append(where, condition.Where)
		} else if i := connectors.ColumnIndex(table.Columns, condition.Field); i >= 0 && isSearchable(table.Columns[i]) {
			where = append(where, c.oneOf(table.Columns[i], condition.Values))
		}
	}
	rows := c.newBatcher(ctx, table, keysPerFetch, emit)
	query := fmt.Sprintf("SELECT %s FROM %s WHERE %s LIMIT %d", rows.selectList(table), quoteName(table.Name), strings.Join(where, " AND "), request.Limit)
	if err := c.reading(ctx, c.fetches, table, func(s *session, _ definition) error { return s.stream(query, rows.add) }); err != nil {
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
func (c *conn) oneOf(of connectors.Column, values []connectors.Value) string {
	var stored []connectors.Value
	var list []string
	for _, v := range values {
		stored = append(stored, sqltarget.ReadAs(of, v, c.zone)...)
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
