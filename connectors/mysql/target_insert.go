package mysql

import (
	"context"
	"slices"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

const (
	// minInsertRows is the fewest new rows that are worth a try that may fail.
	minInsertRows = 100
	// insertBytes keeps a statement's parse tree in the CPU's cache.
	insertBytes = 128 << 10
)

// insertNew writes a group whose rows are all probably new with plain, short
// INSERTs, which cost the server a sixth less than upserts. At a row that is
// there after all, or is at fault, it leaves the rest in the group.
func (t *target) insertNew(ctx context.Context, l *targetLayout, group *sqltarget.Group, writes []connectors.Write) error {
	if len(l.Key) == 0 || len(group.Rows) < minInsertRows || slices.ContainsFunc(group.Rows, func(row sqltarget.Row) bool { return !writes[row.Index].New }) {
		return nil
	}
	for {
		statements, count := l.renderInserts(group)
		if count == 0 {
			return nil
		}
		if err := t.execute(ctx, statements...); isRowError(err) {
			return nil
		} else if err != nil {
			return t.conn.explainWrite(l.Name, writePrivileges, err)
		}
		group.Rows = group.Rows[count:]
	}
}

// renderInserts spells one transaction, for the first count rows. It stops short of a row that no packet holds.
func (l *targetLayout) renderInserts(group *sqltarget.Group) (statements []string, count int) {
	insert := l.insertStatement(group)
	for size := 0; count < len(group.Rows) && size < statementBytes; {
		text, rows := insert.render(group.Rows[count:], min(insertBytes, l.packetRoom()))
		if len(text) > l.packetRoom() {
			break
		}
		statements, count, size = append(statements, text), count+rows, size+len(text)
	}
	return statements, count
}
