package postgres

import (
	"fmt"
	"strings"

	"tap/connectors"
	"tap/connectors/connectortest"
	"tap/internal/testserver"
)

const (
	consumer   = "test"
	notesTable = "CREATE TABLE t (id int PRIMARY KEY, note text)"
)

type follower struct {
	connectortest.Follower
	f *fixture
}

func (f *fixture) wanted(names ...string) (tables []connectors.LogTable) {
	f.Helper()
	for _, name := range names {
		tables = append(tables, connectors.LogTable{Table: f.describe(name)})
	}
	return tables
}

func (f *fixture) checkLog(tables ...connectors.LogTable) error {
	testserver.NeedPostgres(f, oldestVersion)
	findings := f.conn.CheckLog(f.ctx, connectors.LogRequest{Consumer: consumer, Tables: tables})
	return findings.Err()
}

func (f *fixture) capture(names ...string) (connectors.Position, error) {
	testserver.NeedPostgres(f, oldestVersion)
	var tables []connectors.Table
	for _, name := range names {
		tables = append(tables, f.describe(name))
	}
	return f.conn.Capture(f.ctx, consumer, tables)
}

func (f *fixture) follow(names ...string) *follower {
	f.Helper()
	r := &follower{connectortest.Follower{T: f, Ctx: f.ctx, Consumer: consumer, Tables: f.wanted(names...), SpellChange: spellChange, SpellAltered: spellAltered}, f}
	r.Source = func() connectors.LogSource { return f.conn }
	f.must(f.checkLog(r.Tables...))
	var err error
	r.Position, err = f.capture(names...)
	f.must(err)
	f.Cleanup(r.Stop)
	return r
}

// expectNothingLeft wants no slot and no publication in the database.
func (f *fixture) expectNothingLeft() {
	f.Helper()
	f.expectAnswer("SELECT (SELECT count(*) FROM pg_replication_slots WHERE database = current_database()) + count(*) FROM pg_publication", "0")
}

func spellChange(change connectors.Change) string {
	if change.Op == connectors.OpDelete {
		return fmt.Sprintf("%s -%v", change.Table, change.Key)
	}
	return fmt.Sprintf("%s %.30v", change.Table, change.Row.Values)
}

func spellAltered(_ connectors.Table, change connectors.TableChange) string {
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

// after runs statements, each in a transaction of its own, while the log is stopped.
func (r *follower) after(statements ...string) *follower {
	r.f.Helper()
	r.Stop()
	for _, statement := range statements {
		r.f.exec(statement)
	}
	return r
}

func (r *follower) acknowledge() {
	r.f.Helper()
	r.f.must(r.Log.Ack(r.f.ctx, r.Position))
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
