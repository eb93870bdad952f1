package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
	"tap/connectors/postgres/internal/column"
)

const matchBatchRows = 1000

var _ connectors.Matcher = (*conn)(nil)

func (c *conn) Match(ctx context.Context, request connectors.MatchRequest, emit func([]connectors.Record) error) error {
	table := request.Table
	var conditions []string
	for _, condition := range request.Conditions {
		if condition.Where != "" {
			conditions = append(conditions, condition.Where)
		} else if i := connectors.ColumnIndex(table.Columns, condition.Field); i >= 0 {
			conditions = append(conditions, c.oneOf(table.Columns[i], condition.Values))
		}
	}
	rows := c.newBatcher(table, matchBatchRows, emit)
	err := c.reading(ctx, c.fetches, table, func(s *pgx.Conn, found *definition) error {
		return stream(ctx, s, fmt.Sprintf("%s%s LIMIT %d", found.selectAll(table), where(conditions...), request.Limit), rows.add)
	})
	if err != nil {
		return err
	}
	return rows.Flush()
}

// oneOf is the condition that a column is read as one of the values. It is empty
// where the server cannot tell.
func (c *conn) oneOf(of connectors.Column, values []connectors.Value) string {
	if of.Kind == connectors.KindAny || of.Kind == connectors.KindArray {
		return ""
	}
	var list []string
	for _, v := range values {
		if of.Kind.IsDate() && !isEverydayDate(v) {
			return ""
		}
		for _, stored := range sqltarget.ReadAs(of, v, c.zone) {
			if text := column.Format(of, stored); column.MayHold(of, text) && (of.Native != "uuid" || len(text) == connectors.UUIDLength) {
				list = append(list, quoteText(text))
			}
		}
	}
	if list == nil {
		return "FALSE"
	}
	operand := quoteName(of.Name)
	if isText := of.Native == "text" || of.Native == "uuid" || strings.HasPrefix(of.Native, "character"); !isText &&
		(of.Kind == connectors.KindText || of.Kind == connectors.KindTime) {
		// The type might refuse a value as input, and a cast need not give what is read.
		operand = "format('%s', " + operand + ")"
	}
	return operand + " IN (" + strings.Join(list, ", ") + ")"
}

// isEverydayDate leaves out far years, and the text that an infinite date is read as.
func isEverydayDate(v connectors.Value) bool {
	return v.Kind().IsDate() && v.Time().Year() > 1 && v.Time().Year() < 9999
}
