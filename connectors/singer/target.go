package singer

import (
	"context"
	"errors"
	"slices"
	"time"

	"tap/connectors"
	"tap/connectors/singer/protocol"
)

// flushInterval is long, since a flush may cost a new run of the target.
const flushInterval = 5 * time.Second

var _ interface {
	connectors.SoftDeleteSink
	connectors.TableManager
	connectors.TargetChecker
} = (*conn)(nil)

func (c *conn) DeletesSoftly() {}

// Inspect cannot see what a target holds, and takes every stream for a new one.
func (c *conn) Inspect(context.Context, string) (connectors.TableState, error) {
	return connectors.TableState{Empty: true}, nil
}

func errCannotRemove() error {
	return connectors.WithRemedy(errors.New("a Singer target cannot be told to drop a table"), "leave out clean_table(), and drop it where the target writes")
}

func errPartialRows() error {
	return connectors.WithRemedy(errors.New("a Singer target takes only whole rows"), "leave out disable_filling_modified_data()")
}

func (c *conn) CheckTarget(_ context.Context, spec connectors.TargetSpec) (findings connectors.Findings) {
	if spec.Recreate {
		findings.Refuse(errCannotRemove())
	}
	if spec.Clear {
		findings.Refuse(connectors.WithRemedy(errors.New("a Singer target cannot be told to empty a table"), "leave out clean_data(), and empty it where the target writes"))
	}
	if spec.Partial {
		findings.Refuse(errPartialRows())
	}
	if spec.HasNullableKey() {
		findings.Warn("a group's key may be null, which many Singer targets refuse; if yours does, group by coalesce(field, ...)")
	}
	return findings
}

func (c *conn) Drop(context.Context, string) error { return errCannotRemove() }

// Clear can only warn, since rows with no key ask for it before every load.
func (c *conn) Clear(_ context.Context, table string) error {
	c.log.Warn("a Singer target cannot be told to empty a table, so any rows that it has stay", "table", table)
	return nil
}

func (c *conn) Flush(ctx context.Context) error { return c.sink.use(ctx, c.sink.flush) }

func (c *conn) FlushInterval() time.Duration { return flushInterval }

func (c *conn) OpenTarget(_ context.Context, spec connectors.TargetSpec) (connectors.Target, error) {
	if !spec.Plain {
		spec.Table.Columns = append(slices.Clone(spec.Table.Columns), protocol.DeletedAtColumn())
	}
	return &target{c.sink, spec}, nil
}

// target is one stream of a sink.
type target struct {
	sink *sink
	spec connectors.TargetSpec
}

func (t *target) Write(ctx context.Context, writes []connectors.Write) ([]connectors.Rejection, error) {
	if slices.ContainsFunc(writes, func(w connectors.Write) bool { return w.Only != nil }) {
		return nil, errPartialRows()
	}
	return nil, t.sink.write(ctx, func(run *targetRun) error {
		if err := t.declare(run); err != nil {
			return err
		}
		for _, write := range writes {
			if err := t.send(run.writer, write); err != nil {
				return err
			}
		}
		return nil
	})
}

func (t *target) declare(run *targetRun) error {
	table := t.spec.Table
	if run.declared[table.Name] == t {
		return nil
	}
	run.declared[table.Name] = t
	return run.writer.Schema(table.Name, table)
}

func (t *target) send(writer *protocol.Writer, write connectors.Write) error {
	table := t.spec.Table
	if !write.Delete {
		return writer.Record(table.Name, write.Row)
	} else if t.spec.Plain {
		return nil
	}
	row, now := write.Row, time.Now()
	if row.Names == nil {
		row = connectors.Record{Names: table.Key, Values: write.Key}
	}
	if t.spec.MarkDeleted {
		row = row.With(connectors.DeletedAtField, connectors.Instant(now))
	}
	return writer.Delete(table.Name, row, now)
}
