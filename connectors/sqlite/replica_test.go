package sqlite_test

import (
	"maps"
	"slices"
	"strings"

	"tap/connectors"
)

// replica follows one table as a flow does, and keeps a copy of it.
type replica struct {
	f        *file
	consumer string
	table    connectors.Table
	at       connectors.Position
	log      connectors.Log
	rows     map[string]connectors.Record
	altered  []connectors.TableChange
}

func (f *file) follow(consumer string, table connectors.Table) *replica {
	f.Helper()
	r := &replica{f: f, consumer: consumer, table: table}
	var err error
	r.at, err = f.conn.Capture(f.Context(), consumer, []connectors.Table{table})
	f.must(err)
	f.must(r.start())
	f.Cleanup(r.stop)
	r.load()
	return r
}

func (r *replica) start() (err error) {
	r.log, err = r.f.conn.OpenLog(r.f.Context(), connectors.LogRequest{Consumer: r.consumer, From: r.at, Tables: []connectors.LogTable{{Table: r.table}}})
	return err
}

func (r *replica) stop() {
	if r.log != nil {
		r.f.must(r.log.Close())
		r.log = nil
	}
}

func (r *replica) load() {
	r.rows = map[string]connectors.Record{}
	for _, row := range r.f.scan(r.table) {
		r.rows[row.Key(r.table.Key).ID()] = row
	}
}

// catchUp applies all that has been committed, and notes the DDL among it.
func (r *replica) catchUp() {
	r.f.Helper()
	mark, err := r.log.Head(r.f.Context())
	r.f.must(err)
	for r.altered = nil; !r.log.Covers(r.at, mark); {
		batch, err := r.log.Read(r.f.Context(), 3)
		r.f.must(err)
		for _, change := range batch.Changes {
			r.rows[change.Key.ID()] = change.Row
			if change.Op == connectors.OpDelete {
				delete(r.rows, change.Key.ID())
			}
		}
		for _, change := range batch.Altered {
			r.altered = append(r.altered, change)
			if !change.Dropped {
				r.table = change.Table
			}
			if change.Refresh {
				r.load()
			}
		}
		r.at = batch.Position
	}
}

// expectRows compares the copy with a query that gives each row as JSON.
func (r *replica) expectRows(query string) {
	r.f.Helper()
	var rows []string
	for row := range maps.Values(r.rows) {
		rows = append(rows, connectors.Array(row.Values).String())
	}
	slices.Sort(rows)
	r.f.expect(query+" ORDER BY 1", strings.Join(rows, "; "))
}
