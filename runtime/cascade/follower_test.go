package cascade_test

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"tap/connectors"
	"tap/connectors/connectortest"
	"tap/connectors/mysql"
	"tap/internal/expect"
	"tap/internal/testserver"
	"tap/runtime/cascade"
	"tap/runtime/state"
)

func TestMain(m *testing.M) { os.Exit(testserver.Main(m)) }

// meteredSource scans a few rows at a time, and counts the rows that it is asked for.
type meteredSource struct {
	connectors.Cascader
	chunkRows, rowsRead int
}

func (s *meteredSource) Scan(ctx context.Context, request connectors.ScanRequest, emit func([]connectors.Record) error) (connectors.Cursor, error) {
	request.ChunkRows = s.chunkRows
	return s.Cascader.Scan(ctx, request, func(rows []connectors.Record) error {
		s.rowsRead += len(rows)
		return emit(rows)
	})
}

func (s *meteredSource) Fetch(ctx context.Context, table connectors.Table, keys []connectors.Key) ([]connectors.Record, error) {
	s.rowsRead += len(keys)
	return s.Cascader.Fetch(ctx, table, keys)
}

// follower copies tables into memory as a flow would, one move at a time.
type follower struct {
	*testing.T
	db      *testserver.MySQLDatabase
	source  *meteredSource
	store   *state.Store
	request connectors.LogRequest
	tracker *cascade.Tracker
	log     connectors.Log
	// copies has each table's rows by key, and loads the cursor of each that is still to be read.
	copies map[string]map[string]connectors.Record
	loads  map[string]connectors.Cursor
}

func follow(t *testing.T, db *testserver.MySQLDatabase, chunkRows int, tables ...string) *follower {
	conn, err := connectortest.Connect(t.Context(), t, mysql.Driver(), new(strings.Builder), db.Options, nil)
	expect.NoError(t, err)
	f := &follower{
		T: t, db: db, source: &meteredSource{Cascader: conn.(connectors.Cascader), chunkRows: chunkRows},
		copies: map[string]map[string]connectors.Record{}, loads: map[string]connectors.Cursor{},
	}
	f.store, err = state.Open(t.TempDir())
	expect.NoError(t, err)
	t.Cleanup(func() { expect.NoError(t, errors.Join(f.log.Close(), f.store.Close())) })
	f.request.From, err = f.source.Capture(t.Context(), "", nil)
	expect.NoError(t, err)
	for _, name := range tables {
		schema, err := conn.Describe(t.Context(), name)
		expect.NoError(t, err)
		f.request.Tables = append(f.request.Tables, connectors.LogTable{Table: schema, Since: f.request.From})
		f.reload(name)
	}
	f.restart()
	return f
}

func (f *follower) reload(table string) {
	f.copies[table], f.loads[table] = map[string]connectors.Record{}, nil
}

// restart keeps only what is committed.
func (f *follower) restart() {
	if f.log != nil {
		expect.NoError(f, f.log.Close())
	}
	request := f.request
	request.Tables = slices.Clone(request.Tables)
	expect.NoError(f, f.store.Update(func(txn *state.Txn) (err error) {
		f.tracker, err = cascade.Open(f.Context(), txn, "Shop", f.source, request, nil)
		return err
	}))
	for table := range f.copies {
		if f.tracker.NeedsReload(table) {
			f.reload(table)
		}
	}
	var err error
	f.log, err = f.source.OpenLog(f.Context(), f.tracker.Request(request))
	expect.NoError(f, err)
}

func (f *follower) apply(changes []connectors.Change) {
	for _, change := range changes {
		switch rows := f.copies[change.Table]; {
		case change.Op == connectors.OpDelete:
			delete(rows, change.Key.ID())
		case rows != nil && !f.tracker.IsSettling(change.Table):
			rows[change.Key.ID()] = change.Row
		}
	}
}

// advance takes a step of the agenda, or else some changes from the log. It reports whether there was any to take.
func (f *follower) advance(head connectors.Position, maxChanges int) bool {
	if f.tracker.IsPending() {
		f.step()
		return true
	}
	if f.log.Covers(f.request.From, head) {
		return false
	}
	batch, err := f.log.Read(f.Context(), maxChanges)
	expect.NoError(f, err)
	f.apply(batch.Changes)
	f.tracker.Take(batch)
	f.request.From = batch.Position
	expect.NoError(f, f.store.Update(func(txn *state.Txn) error {
		defer f.tracker.Save(txn)
		for _, change := range batch.Altered {
			f.tracker.Alter(txn, change)
			f.alter(change)
		}
		if batch.Altered != nil {
			return nil
		}
		return f.tracker.Absorb(f.Context(), txn)
	}))
	if batch.Altered != nil {
		f.restart()
	}
	return true
}

func (f *follower) alter(change connectors.TableChange) {
	for i, read := range f.request.Tables {
		if read.Table.Name == change.Table.Name && !change.Dropped {
			f.request.Tables[i].Table = change.Table
			if change.Refresh || !read.Table.Equal(change.Table) {
				f.reload(read.Table.Name)
			}
		}
	}
}

func (f *follower) step() {
	restart := false
	expect.NoError(f, f.store.Update(func(txn *state.Txn) error {
		step, err := f.tracker.Step(f.Context(), txn)
		changes, lost := step.Changes, step.Lost
		f.apply(changes)
		restart = lost
		return err
	}))
	if restart {
		f.restart()
	}
}

func (f *follower) head() connectors.Position {
	head, err := f.log.Head(f.Context())
	expect.NoError(f, err)
	return head
}

var errRestarted = errors.New("another tracker has taken over")

// readToHead calls between after each move.
func (f *follower) readToHead(maxChanges int, between func()) error {
	tracker := f.tracker
	for head := f.head(); f.advance(head, maxChanges); {
		between()
	}
	if tracker != f.tracker {
		return errRestarted
	}
	return nil
}

// load reads one chunk, for the tracker and then for the copies. It reports whether there was any to read.
func (f *follower) load(between func()) bool {
	var err error
	switch {
	case f.tracker.Unscanned() != "":
		err = f.tracker.Scan(f.Context(), f.store.Update)
	case !f.tracker.IsSettled():
		err = f.tracker.Settle(func() error { return f.readToHead(3, between) }, f.store.Update)
	case len(f.loads) > 0:
		err = f.loadChunk(slices.Min(slices.Collect(maps.Keys(f.loads))))
	default:
		return false
	}
	if errors.Is(err, connectors.ErrSchemaChanged) || errors.Is(err, connectors.ErrNoTable) {
		err = f.readToHead(1000, between)
	}
	if !errors.Is(err, errRestarted) {
		expect.NoError(f, err)
	}
	return true
}

func (f *follower) loadChunk(table string) error {
	schema := f.schemaOf(table)
	next, err := f.source.Scan(f.Context(), connectors.ScanRequest{Table: schema, After: f.loads[table], BatchRows: 1000}, func(rows []connectors.Record) error {
		for _, row := range rows {
			f.copies[table][row.Key(schema.Key).ID()] = row
		}
		return nil
	})
	f.loads[table] = next
	if next == nil && err == nil {
		delete(f.loads, table)
	}
	return err
}

func (f *follower) schemaOf(table string) connectors.Table {
	return f.request.Tables[slices.IndexFunc(f.request.Tables, func(t connectors.LogTable) bool { return t.Table.Name == table })].Table
}

// expectCopies catches up, and compares each copy with what the server's own driver reads.
func (f *follower) expectCopies() {
	f.Helper()
	for f.readToHead(1000, func() {}) != nil || f.load(func() {}) {
		continue
	}
	for table, rows := range f.copies {
		var got []string
		for _, row := range rows {
			var cells []string
			for _, v := range row.Values {
				cells = append(cells, v.String())
			}
			got = append(got, strings.Join(cells, "|"))
		}
		want := f.stored(table)
		slices.Sort(got)
		slices.Sort(want)
		if !slices.Equal(got, want) {
			f.Fatalf("%s:\n got %q\nwant %q", table, got, want)
		}
	}
}

func (f *follower) stored(table string) (lines []string) {
	var cells []string
	for _, column := range f.schemaOf(table).Columns {
		cells = append(cells, "IFNULL(CONVERT(`"+column.Name+"` USING utf8mb4), 'null')")
	}
	rows, err := f.db.DB.Query("SELECT CONCAT_WS('|', " + strings.Join(cells, ", ") + ") FROM " + table)
	expect.NoError(f, err)
	defer rows.Close()
	for rows.Next() {
		var line string
		expect.NoError(f, rows.Scan(&line))
		lines = append(lines, line)
	}
	expect.NoError(f, rows.Err())
	return lines
}
