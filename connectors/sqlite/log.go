package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"tap/connectors"
	"tap/internal/await"
)

// An idle log asks whether the file has changed, ever less often.
const (
	quickestPoll = time.Millisecond
	slowestPoll  = 100 * time.Millisecond
)

// Pruning takes the write lock from the application, so it waits for this many
// notes, or this long.
const (
	pruneNotes    = 1000
	pruneInterval = time.Second
)

var errTablesGone = errors.New("the tables of change capture are gone")

type changeLog struct {
	db      *database
	reader  *reader
	capture capture
	// asked holds the tables as they were requested.
	asked        []connectors.Table
	everyVersion bool
	// repairedAt is a schema version at which the triggers and history were up to date.
	repairedAt atomic.Int64

	// These belong to Read.
	at       position
	followed map[string]*followedTable
	watch    *sql.Conn
	// drained is a data version at which there was nothing more to deliver.
	drained int64

	pruning  sync.Mutex
	pruned   int64
	prunedAt time.Time
}

type followedTable struct {
	table connectors.Table
	// since is the last note and schema that the consumer needs no word of.
	since   position
	dropped bool
	// unchecked means that table has not been compared with its history.
	unchecked bool
	// gapAfter is [schemaChange.GapAfter].
	gapAfter int64
}

func (src *logSource) OpenLog(ctx context.Context, request connectors.LogRequest) (connectors.Log, error) {
	l := &changeLog{db: src.db, reader: src.reader, everyVersion: request.EveryVersion, followed: map[string]*followedTable{}, drained: -1}
	l.repairedAt.Store(-1)
	var err error
	if l.capture, err = newCapture(request.Consumer); err != nil {
		return nil, err
	}
	if l.at, err = parsePosition(request.From); err != nil {
		return nil, err
	}
	for _, asked := range request.Tables {
		followed := &followedTable{table: asked.Table, unchecked: true}
		if len(asked.Since) > 0 {
			if followed.since, err = parsePosition(asked.Since); err != nil {
				return nil, err
			}
		}
		l.asked = append(l.asked, asked.Table)
		l.followed[asked.Table.Name] = followed
	}
	if err := l.view(ctx, func(tx *sql.Tx) error { return l.capture.checkHolds(ctx, tx, l.at) }); err != nil {
		return nil, err
	}
	if l.watch, err = src.db.readers.Conn(ctx); err != nil {
		return nil, explain(src.db.path, err)
	}
	return l, nil
}

// view runs work on a snapshot in which every change of schema is in the history.
func (l *changeLog) view(ctx context.Context, work func(*sql.Tx) error) error {
	for {
		var repairs []repair
		// It is read before the snapshot begins, since noting a dropped table leaves the version as it was.
		repairedAt := l.repairedAt.Load()
		err := l.db.read(ctx, func(tx *sql.Tx) error {
			version, err := schemaVersion(ctx, tx)
			if err == nil && version != repairedAt {
				repairs, err = l.repairs(ctx, tx)
			}
			if err != nil || len(repairs) > 0 {
				return err
			}
			l.repairedAt.Store(version)
			return work(tx)
		})
		if errors.Is(err, errTablesGone) {
			// Triggers without their tables would fail each of the application's writes.
			return cmp.Or(l.db.release(ctx, l.capture), errLogLost())
		}
		if err != nil || len(repairs) == 0 {
			return err
		}
		if err := l.db.write(ctx, func(tx *sql.Tx) error { return l.capture.repair(ctx, tx, l.asked) }); err != nil {
			return err
		}
	}
}

func (l *changeLog) repairs(ctx context.Context, tx *sql.Tx) ([]repair, error) {
	if found, err := l.capture.exists(ctx, tx); !found {
		return nil, cmp.Or(err, errTablesGone)
	}
	return l.capture.repairs(ctx, tx, l.asked)
}

func (l *changeLog) Read(ctx context.Context, maxChanges int) (connectors.LogBatch, error) {
	for pause := quickestPoll; ; pause = min(pause+pause/4, slowestPoll) {
		var version int64
		if err := l.watch.QueryRowContext(ctx, "PRAGMA data_version").Scan(&version); err != nil {
			return connectors.LogBatch{}, cmp.Or(ctx.Err(), explain(l.db.path, err))
		}
		if version != l.drained {
			batch, err := l.poll(ctx, max(maxChanges, 1))
			if err != nil || batch.Position != nil {
				return batch, err
			}
			l.drained = version
		} else if err := l.db.checkFile(); err != nil {
			return connectors.LogBatch{}, err
		}
		if err := await.Sleep(ctx, pause); err != nil {
			return connectors.LogBatch{}, err
		}
	}
}

// poll gives a batch with no position if there is nothing new. Rows can be read
// only as they are now, so changes of schema come before the notes that wait.
// The notes do not say where a transaction ends, but the last of a snapshot does end one.
func (l *changeLog) poll(ctx context.Context, maxChanges int) (batch connectors.LogBatch, err error) {
	next := l.at
	var end position
	err = l.view(ctx, func(tx *sql.Tx) (err error) {
		if err = l.capture.checkHolds(ctx, tx, l.at); err == nil {
			batch.Altered, err = l.readSchemas(ctx, tx, &next)
		}
		if err == nil && len(batch.Altered) == 0 {
			err = l.readNotes(ctx, tx, &next, &batch, maxChanges)
		}
		if err == nil {
			end, err = l.capture.end(ctx, tx)
		}
		return err
	})
	if err != nil {
		return connectors.LogBatch{}, err
	}
	if next != l.at || len(batch.Altered) > 0 {
		l.at = next
		batch.Position = next.encode()
		batch.Partial = next.note < end.note
	}
	if l.everyVersion && len(batch.Changes) > 0 {
		batch.Transaction = strconv.FormatInt(next.note, 10)
	}
	return batch, nil
}

// readSchemas gives the next change of a followed table's schema, if there is one.
func (l *changeLog) readSchemas(ctx context.Context, tx *sql.Tx, at *position) ([]connectors.TableChange, error) {
	changes, err := l.capture.history(ctx, tx, "seq > ?", at.schema)
	if err != nil {
		return nil, err
	}
	for _, change := range changes {
		at.schema = change.seq
		followed := l.followed[change.Table.Name]
		if followed == nil || change.seq <= followed.since.schema {
			continue
		}
		followed.setSchema(&change)
		if change.Dropped {
			change.Table = connectors.Table{Name: change.Table.Name}
		}
		return []connectors.TableChange{{
			Table: change.Table, Renamed: change.Renamed, Refresh: change.Refresh, Truncated: change.Truncated, Dropped: change.Dropped,
		}}, nil
	}
	return l.checkSchemas(ctx, tx)
}

// checkSchemas finds the tables that were altered between being described and being captured.
func (l *changeLog) checkSchemas(ctx context.Context, tx *sql.Tx) (altered []connectors.TableChange, err error) {
	var latest map[string]*schemaChange
	for _, asked := range l.asked {
		followed := l.followed[asked.Name]
		if followed.unchecked && latest == nil {
			if latest, err = l.capture.latest(ctx, tx); err != nil {
				return nil, err
			}
		}
		if last := latest[asked.Name]; followed.unchecked && last != nil {
			if !last.Dropped && !last.Table.Equal(followed.table) {
				altered = append(altered, connectors.TableChange{Table: last.Table, Refresh: true})
			}
			followed.setSchema(last)
		}
	}
	return altered, nil
}

func (f *followedTable) setSchema(change *schemaChange) {
	f.table, f.dropped, f.unchecked = change.Table, change.Dropped, false
	f.since.note = max(f.since.note, change.StaleUntil)
	f.gapAfter = max(f.gapAfter, change.GapAfter)
}

func (l *changeLog) Head(ctx context.Context) (connectors.Position, error) {
	var end position
	err := l.view(ctx, func(tx *sql.Tx) (err error) {
		end, err = l.capture.end(ctx, tx)
		return err
	})
	if err != nil {
		return nil, err
	}
	return end.encode(), nil
}

func (l *changeLog) Covers(at, mark connectors.Position) bool {
	reached, err := parsePosition(at)
	wanted, markErr := parsePosition(mark)
	return err == nil && markErr == nil && reached.note >= wanted.note && reached.schema >= wanted.schema
}

// Ack leaves the notes for a later call if the application is writing.
func (l *changeLog) Ack(ctx context.Context, at connectors.Position) error {
	acked, err := parsePosition(at)
	if err != nil {
		return err
	}
	l.pruning.Lock()
	defer l.pruning.Unlock()
	if waiting := acked.note - l.pruned; waiting <= 0 || waiting < pruneNotes && time.Since(l.prunedAt) < pruneInterval {
		return nil
	}
	err = l.db.transact(ctx, l.db.pruner, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, fmt.Sprintf("DELETE FROM %s WHERE seq < (SELECT seq FROM %[1]s WHERE seq = ? AND stamp = ?)", l.capture.changes()), acked.note, acked.stamp)
		return err
	})
	if isBusy(err) {
		return nil
	}
	l.pruned = acked.note
	l.prunedAt = time.Now()
	return err
}

func (l *changeLog) Close() error { return l.watch.Close() }
