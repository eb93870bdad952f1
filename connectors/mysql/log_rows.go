package mysql

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/go-mysql-org/go-mysql/replication"

	"tap/connectors"
	"tap/connectors/mysql/internal/binlog"
)

// maxMisfits is how often the server's own schema may disagree with its log
// before a refresh is given up as the cure.
const maxMisfits = 3

// tableOf finds the active table that an event is about, or gives nil.
func (l *changeLog) tableOf(event *binlog.Event) *followed {
	if l.conn.fold(string(event.Table.Schema)) != l.conn.fold(l.conn.database) {
		return nil
	}
	table := l.active(string(event.Table.Table))
	if xa := l.transaction.xa; table == nil && xa != nil && event.Kind == binlog.Rows {
		xa.leaveOut(string(event.Table.Table)) // it may be followed by the time of the commit
	}
	return table
}

func (l *changeLog) handleTableMap(ctx context.Context, event *binlog.Event) error {
	table, t := l.tableOf(event), &l.transaction
	if table != nil && table.engine == engineMyISAM && !slices.Contains(t.mapped, table) {
		t.mapped = append(t.mapped, table)
	}
	if table == nil || !table.dropped && bytes.Equal(event.Body, table.layout.fitted) {
		return nil
	}
	// By default MariaDB logs no signs or character sets, so only the server can
	// show that they changed. It gives a table a new id, and so a new map, after any DDL.
	if l.conn.mariaDB && table.doubt == nil {
		if err := l.compare(ctx, table); err != nil {
			return err
		}
	}
	if !table.dropped && table.layout.fits(event.Table, table.hashes, l.charsets) {
		table.layout.fitted, table.layout.compressed, table.misfits = event.Body, event.Compressed, 0
		return nil
	}
	known := table.layout.Table
	if err := l.adopt(ctx, table, "its logged rows do not have the expected columns"); err != nil || !table.is(&known) {
		return err
	}
	if table.misfits++; table.misfits < maxMisfits {
		return nil
	}
	return connectors.WithRemedy(fmt.Errorf("the logged rows of %s do not have the columns that the server describes", table.name),
		"grant SELECT on the whole table, and rebuild one from an old version with ALTER TABLE %s FORCE", quoteName(table.name))
}

func (l *changeLog) handleRows(ctx context.Context, event *binlog.Event) error {
	table, t := l.tableOf(event), &l.transaction
	if table == nil {
		return l.refreshMembers(ctx, string(event.Table.Schema), string(event.Table.Table), t.mapped)
	}
	if !slices.Contains(t.touched, table) {
		t.touched = append(t.touched, table)
	}
	if t.xa == nil && event.Index < t.delivered.Event {
		return nil
	}
	if table.layout.noKey != nil {
		return table.layout.noKey
	}
	rows, err := event.DecodeRows()
	if err != nil {
		return connectors.WithRemedy(fmt.Errorf("rows of %s after %s: %w", table.name, l.stream.Point(), err), resetRemedy)
	}
	return l.queueRows(ctx, table, rows, event.Index)
}

func (l *changeLog) queueRows(ctx context.Context, table *followed, rows *replication.RowsEvent, event int) error {
	t, images := &l.transaction, 1
	if rows.ColumnBitmap2 != nil {
		images = 2
	}
	for n := 0; n < len(rows.Rows); n += images {
		change, err := l.readChange(ctx, table, rows, n)
		change.Table, change.place = table.name, rowPlace{event, n/images + 1}
		change.unchecked = rows.Flags&noForeignKeyChecks != 0
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", table.name, err)
		case change.Key == nil && t.xa != nil:
			t.xa.leaveOut(table.name)
		case change.Key == nil:
			l.refresh(table, "a row was logged without its key")
			return nil
		case t.xa != nil:
			t.xa.keep(change)
		default:
			t.enqueue(change)
		}
	}
	return nil
}

// readChange decodes the row that starts at image n. Its Key is nil if the log does not tell it.
func (l *changeLog) readChange(ctx context.Context, table *followed, rows *replication.RowsEvent, n int) (change rowChange, err error) {
	layout := table.layout
	row, err := layout.decode(ctx, rows, n, l.charsets)
	if change.Key = layout.keyOf(row, nil); err != nil || change.Key == nil {
		return change, err
	}
	switch rows.Type() {
	case replication.EnumRowsEventTypeDelete:
		change.Op, change.Before = connectors.OpDelete, table.deletedRow(row)
		return change, nil
	case replication.EnumRowsEventTypeInsert:
		change.Op = connectors.OpInsert
	default:
		before := row
		if row, err = layout.decode(ctx, rows, n+1, l.charsets); err != nil {
			return change, err
		}
		if err := table.describeUpdate(&change, before, row); err != nil {
			return change, err
		}
	}
	change.Row, change.partial = layout.record(row), len(row.unknown) > 0 || table.hasSessionValues
	return change, nil
}

func (t *followed) deletedRow(old image) connectors.Record {
	if !t.deleted || len(old.unknown) > 0 {
		return connectors.Record{}
	}
	return t.layout.record(old)
}

// describeUpdate completes a change that has the row's old key.
func (t *followed) describeUpdate(change *rowChange, before, after image) error {
	oldKey := change.Key
	if change.Key = t.layout.keyOf(after, oldKey); !slices.EqualFunc(oldKey, change.Key, connectors.Value.Equal) {
		change.Op, change.oldKey = connectors.OpInsert, oldKey
		change.Before = t.deletedRow(before)
		return nil
	}
	change.Op = connectors.OpUpdate
	if t.before {
		if len(before.unknown) > 0 {
			return connectors.WithRemedy(fmt.Errorf("the log does not hold the old value of %q, which enablePreImage needs", t.layout.names[before.unknown[0]]),
				"set binlog_row_image = 'FULL' in every session that writes or do without enablePreImage, then "+resetRemedy)
		}
		change.Before = t.layout.record(before)
	}
	if t.changed && len(after.unknown) == 0 && !t.hasSessionValues {
		change.Changed = t.layout.differences(before, after)
	}
	return nil
}
