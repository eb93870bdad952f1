package postgres

import (
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
)

const (
	consumer   = "test"
	notesTable = "CREATE TABLE t (id int PRIMARY KEY, note text)"
)

// follower reads a log as the engine does, keeping the descriptions with the position.
type follower struct {
	f        *fixture
	log      connectors.Log
	position connectors.Position
	tables   []connectors.LogTable
	// told describes all that has been read since it was last checked.
	told    []string
	changes []connectors.Change
}

func (f *fixture) wanted(names ...string) (tables []connectors.LogTable) {
	f.Helper()
	for _, name := range names {
		tables = append(tables, connectors.LogTable{Table: f.describe(name)})
	}
	return tables
}

func (f *fixture) checkLog(tables ...connectors.LogTable) error {
	findings := f.conn.CheckLog(f.ctx, connectors.LogRequest{Consumer: consumer, Tables: tables})
	return findings.Err()
}

func (f *fixture) capture(names ...string) (connectors.Position, error) {
	var tables []connectors.Table
	for _, name := range names {
		tables = append(tables, f.describe(name))
	}
	return f.conn.Capture(f.ctx, consumer, tables)
}

func (f *fixture) follow(names ...string) *follower {
	f.Helper()
	r := &follower{f: f, tables: f.wanted(names...)}
	f.must(f.checkLog(r.tables...))
	var err error
	r.position, err = f.capture(names...)
	f.must(err)
	f.Cleanup(r.stop)
	return r
}

// expectNothingLeft wants no slot and no publication in the database.
func (f *fixture) expectNothingLeft() {
	f.Helper()
	f.expectAnswer("SELECT (SELECT count(*) FROM pg_replication_slots WHERE database = current_database()) + count(*) FROM pg_publication", "0")
}

// stop closes the log. The next read opens it again.
func (r *follower) stop() {
	if r.log != nil {
		r.f.must(r.log.Close())
		r.log = nil
	}
}

func (r *follower) open() (err error) {
	if r.log == nil {
		r.log, err = r.f.conn.OpenLog(r.f.ctx, connectors.LogRequest{Consumer: consumer, From: r.position, Tables: r.tables})
	}
	return err
}

func (r *follower) read(maxChanges int) error {
	if err := r.open(); err != nil {
		return err
	}
	batch, err := r.log.Read(r.f.ctx, maxChanges)
	if err != nil {
		return err
	}
	r.position, r.changes = batch.Position, append(r.changes, batch.Changes...)
	for _, change := range batch.Changes {
		if change.Op == connectors.OpDelete {
			r.told = append(r.told, fmt.Sprintf("%s -%v", change.Table, change.Key))
		} else {
			r.told = append(r.told, fmt.Sprintf("%s %.30v", change.Table, change.Row.Values))
		}
	}
	for _, change := range batch.Altered {
		r.told = append(r.told, spellAltered(change))
		if i := slices.IndexFunc(r.tables, func(t connectors.LogTable) bool { return t.Table.Name == change.Table.Name }); !change.Dropped {
			r.tables[i].Table = change.Table
		}
	}
	return nil
}

func spellAltered(change connectors.TableChange) string {
	words := []string{change.Table.Name, "(" + strings.Join(connectors.ColumnNames(change.Table.Columns), " ") + ")"}
	if change.Renamed != nil {
		words = append(words, strings.TrimPrefix(fmt.Sprint(change.Renamed), "map"))
	}
	switch {
	case change.Dropped:
		return change.Table.Name + " dropped"
	case change.Truncated && change.Refresh:
		words = append(words, "truncated")
	case change.Refresh:
		words = append(words, "refresh")
	}
	return strings.Join(words, " ")
}

func (r *follower) catchUp() error {
	if err := r.open(); err != nil {
		return err
	}
	mark, err := r.log.Head(r.f.ctx)
	for err == nil && !r.log.Covers(r.position, mark) {
		err = r.read(1000)
	}
	return err
}

// expect reads to the end of the log, and compares all that it has told since the last call.
func (r *follower) expect(want ...string) {
	r.f.Helper()
	r.f.must(r.catchUp())
	if !slices.Equal(r.told, want) {
		r.f.Fatalf("the log told %q\n        want %q", r.told, want)
	}
	r.told = nil
}

// after runs statements, each in a transaction of its own, while the log is stopped.
func (r *follower) after(statements ...string) *follower {
	r.f.Helper()
	r.stop()
	for _, statement := range statements {
		r.f.exec(statement)
	}
	return r
}

func (r *follower) acknowledge() {
	r.f.Helper()
	r.f.must(r.log.Ack(r.f.ctx, r.position))
}

// scan reads a whole table in chunks.
func (f *fixture) scan(request connectors.ScanRequest) (rows []connectors.Record, err error) {
	for request.BatchRows = 100; ; {
		request.After, err = f.conn.Scan(f.ctx, request, func(batch []connectors.Record) error {
			rows = append(rows, batch...)
			return nil
		})
		if err != nil || request.After == nil {
			return rows, err
		}
	}
}

func (f *fixture) scanTable(name string, chunkRows int) []connectors.Record {
	f.Helper()
	rows, err := f.scan(connectors.ScanRequest{Table: f.describe(name), ChunkRows: chunkRows})
	f.must(err)
	return rows
}
