package connectortest

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"sync"
	"testing"

	"tap/connectors"
	"tap/connectors/internal/logbatch"
)

type logFixture struct {
	*fixture
	source       connectors.LogSource
	consumer     string
	everyVersion bool
}

func newLogFixture(f *fixture) logFixture {
	source, consumer := f.conn.(connectors.LogSource), strings.ToLower(rand.Text()[:12])
	f.Cleanup(func() {
		if err := source.Release(context.Background(), consumer); err != nil {
			f.Errorf("Release: %v", err)
		}
	})
	return logFixture{fixture: f, source: source, consumer: consumer}
}

func (f logFixture) capture(tables ...connectors.Table) connectors.Position {
	f.Helper()
	position, err := f.source.Capture(f.ctx, f.consumer, tables)
	f.must(err)
	return position
}

// follow checks and opens the log of tables from now on.
func (f logFixture) follow(tables ...connectors.Table) *logReader {
	f.Helper()
	followed := make([]connectors.LogTable, len(tables))
	for i, table := range tables {
		followed[i].Table = table
	}
	findings := f.source.CheckLog(f.ctx, connectors.LogRequest{Consumer: f.consumer, Tables: followed})
	f.must(findings.Err())
	return f.open(f.capture(tables...), followed...)
}

func (f logFixture) open(from connectors.Position, tables ...connectors.LogTable) *logReader {
	f.Helper()
	log, err := f.source.OpenLog(f.ctx, connectors.LogRequest{Consumer: f.consumer, From: from, Tables: tables, EveryVersion: f.everyVersion})
	f.must(err)
	reader := &logReader{Log: log, f: f.fixture, position: from, steps: []step{{position: from}}}
	reader.close = sync.OnceFunc(func() {
		if err := log.Close(); err != nil {
			f.Errorf("close the log: %v", err)
		}
	})
	f.Cleanup(reader.close)
	return reader
}

// logReader is an open log, and the positions that it has given.
type logReader struct {
	connectors.Log
	f        *fixture
	close    func()
	position connectors.Position
	steps    []step
	batches  []connectors.LogBatch
}

// step is a position, and how many changes came before it.
type step struct {
	position  connectors.Position
	delivered int
}

// drain reads all that has been committed.
func (r *logReader) drain(maxChanges int) []connectors.Change {
	r.f.Helper()
	mark, err := r.Head(r.f.ctx)
	r.f.must(err)
	return r.readTo(mark, maxChanges)
}

func (r *logReader) readTo(mark connectors.Position, maxChanges int) []connectors.Change {
	r.f.Helper()
	var changes []connectors.Change
	for !r.Covers(r.position, mark) {
		batch, err := r.Read(r.f.ctx, maxChanges)
		r.f.must(err)
		n := len(batch.Changes)
		if n > maxChanges+1 || n > maxChanges && batch.Changes[n-2].Op != connectors.OpDelete {
			r.f.Errorf("a batch has %d changes, over the limit of %d", n, maxChanges)
		}
		if len(batch.Altered) > 0 {
			r.f.Errorf("no table was altered, but the log says %+v", batch.Altered)
		}
		checkRereads(r.f, batch)
		r.batches = append(r.batches, batch)
		changes, r.position = append(changes, batch.Changes...), batch.Position
		// Traffic elsewhere on a shared server can give any number of empty batches.
		if n > 0 {
			r.steps = append(r.steps, step{batch.Position, r.steps[len(r.steps)-1].delivered + n})
		}
	}
	return changes
}

// checkRereads checks what holds for every batch.
func checkRereads(t testing.TB, batch connectors.LogBatch) {
	t.Helper()
	if logbatch.HasReread(batch.Changes) != (batch.ReadAt != nil) {
		t.Errorf("ReadAt is %q, for the changes %.500v", batch.ReadAt, batch.Changes)
	}
	for _, change := range batch.Changes {
		if change.Unchanged != nil && (!change.Reread || change.Op != connectors.OpUpdate) {
			t.Errorf("only an update that was read again has Unchanged, not %.500v", change)
		}
	}
}

func inserts(table string, rows ...connectors.Record) []connectors.Change {
	changes := make([]connectors.Change, len(rows))
	for i, row := range rows {
		changes[i] = connectors.Change{Table: table, Op: connectors.OpInsert, Key: keyOf(row.Get("_id")), Row: row}
	}
	return changes
}

func (f logFixture) expectChanges(got []connectors.Change, want ...connectors.Change) {
	f.Helper()
	if !slices.EqualFunc(got, want, sameChange) {
		f.Fatalf("changes differ\n got: %+v\nwant: %+v", got, want)
	}
}

func sameChange(got, want connectors.Change) bool {
	return got.Table == want.Table && got.Op == want.Op && got.Key.ID() == want.Key.ID() &&
		(want.Op == connectors.OpDelete || sameRow(got.Row, want.Row))
}
