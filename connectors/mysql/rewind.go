package mysql

import (
	"context"
	"fmt"
	"slices"
	"time"

	"tap/connectors"
	"tap/connectors/mysql/internal/binlog"
	"tap/connectors/mysql/internal/column"
	"tap/connectors/mysql/internal/statement"
)

// clockSlack allows for a server whose clock is ahead of this one.
const clockSlack = time.Minute

func (src *logSource) PositionAt(ctx context.Context, start time.Time, tables []connectors.Table) (connectors.Position, error) {
	if time.Until(start) > clockSlack {
		return nil, connectors.WithRemedy(fmt.Errorf("the start time %s is in the future", formatTime(start)), "choose a time in the past")
	}
	if src.db.mariaDB { // which logs whole seconds
		start = start.Truncate(time.Second)
	}
	end, err := src.serverLog.logEnd(ctx)
	if err != nil {
		return nil, err
	}
	from, err := src.serverLog.fileAt(ctx, end.Server, start)
	if err != nil {
		return nil, err
	}
	r := rewind{scope: &src.db.scope, start: start, tables: tables, written: map[string]bool{}, skips: map[string]binlog.Point{}}
	if r.charsets, err = src.decoder.charsets(ctx); err != nil {
		return nil, err
	}
	if r.stream, err = src.serverLog.openStream(ctx, from); err != nil {
		return nil, err
	}
	defer r.stream.close()
	return r.readTo(ctx, end)
}

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// fileAt finds the head of the last file that was begun before start.
func (sl *serverLog) fileAt(ctx context.Context, server string, start time.Time) (binlog.Point, error) {
	files, err := sl.db.rows(ctx, "SHOW BINARY LOGS")
	if err != nil {
		return binlog.Point{}, err
	}
	var created time.Time
	for i, file := range slices.Backward(files) {
		head := binlog.Point{Server: server, File: file[0], Offset: binlog.FirstOffset}
		seconds, err := sl.fileCreated(ctx, head)
		// The time is rounded down, so the rest of that second may be in the file before.
		created = time.Unix(int64(seconds), 0)
		if err != nil || start.Sub(created) >= time.Second || i == 0 && !start.Before(created) {
			return head, err
		}
	}
	return binlog.Point{}, connectors.WithRemedy(
		fmt.Errorf("the start time %s is before the oldest binary log, which begins at %s", formatTime(start), formatTime(created)),
		"choose a later time, or load the tables first")
}

// rewind reads the log to its end, to find a time and to check the DDL after it.
type rewind struct {
	scope    *scope
	stream   *stream
	charsets *column.Charsets
	start    time.Time
	tables   []connectors.Table

	found *binlog.Point
	// written has the tables with rows since the start, by folded name.
	written map[string]bool
	// skips pass over the DDL that led to the given schemas, ahead of any rows.
	skips   map[string]binlog.Point
	altered []string
}

func (r *rewind) readTo(ctx context.Context, end binlog.Point) (connectors.Position, error) {
	for !r.stream.Reached(end) {
		event, err := r.stream.next(ctx)
		if err != nil {
			return nil, err
		}
		if r.found == nil && !r.stream.Committed().Before(r.start) {
			r.found = new(r.stream.Point())
		}
		if r.found != nil {
			if err := r.checkEvent(ctx, &event); err != nil {
				return nil, err
			}
		}
		if event.Last {
			r.stream.Pass()
			for _, name := range r.altered {
				r.skips[name] = r.stream.Point()
			}
			r.altered = nil
		}
	}
	if r.found == nil {
		r.found = new(r.stream.Point())
	}
	return position{Point: *r.found, Skips: r.skips}.encode(), nil
}

func (r *rewind) checkEvent(ctx context.Context, event *binlog.Event) error {
	fold, database := r.scope.fold, r.scope.fold(r.scope.database)
	if event.Kind == binlog.Rows && fold(string(event.Table.Schema)) == database {
		r.written[fold(string(event.Table.Table))] = true
	}
	if event.Kind != binlog.Statement {
		return nil
	}
	read, err := r.scope.readStatement(ctx, event, r.charsets)
	for _, effect := range read.Effects {
		for _, table := range r.tables {
			if fold(effect.Database) != database || effect.Table != "" && fold(effect.Table) != fold(table.Name) {
				continue
			}
			// CREATE TABLE IF NOT EXISTS did nothing if the table had rows before it.
			switch written := r.written[fold(table.Name)]; {
			case effect.Action == statement.Reindexed, effect.Action == statement.Truncated, effect.Action == statement.Written:
			case !written:
				r.altered = append(r.altered, table.Name)
			case effect.Action != statement.Ensured:
				return connectors.WithRemedy(
					fmt.Errorf("%s was altered or replaced at %s, so its earlier rows cannot be decoded", table.Name, formatTime(r.stream.Committed())),
					"choose a start time after that, or load the tables first")
			}
		}
	}
	return err
}
