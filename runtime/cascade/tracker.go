// Package cascade finds the rows that foreign keys change with no word in the log.
//
// By the time that a parent's delete is read, its children are gone from the
// source. So a [Tracker] keeps a version of each row of every table on the way
// to one that a flow reads: its key, and the columns that the foreign keys name.
// It applies the log's edits to those, and repeats each cascade as the server
// made it. The rows that one reaches are read again by key, so what a flow
// writes comes from the source. A flow that records every version cannot use such
// a row, which may have changed again. Its tracker keeps whole rows, and gives those.
//
// The versions begin with a scan, which is ahead of the log and can miss a row
// whose key a cascade moves. Until the log has caught up with it, a table is
// settling: moved rows are searched for, and what is read overrules what was
// worked out. From then on its versions are exactly those at the log's position.
// A flow loads a table only after that, so no row of it can vanish unnoticed.
package cascade

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/state"
)

// A chunk is one query of a scan, and a batch is one transaction.
const (
	chunkRows = 100_000
	batchRows = 10_000
)

// Tracker follows the cascades of one data source, for one goroutine. It must
// be dropped with any transaction that it has changed and that does not commit.
type Tracker struct {
	*graph
	// space has what is stored of each table, and agendaSpace the agenda.
	space, agendaSpace state.Space
	agenda             agenda
	// readAhead means that a version has come from the source since the last call of Settle.
	readAhead bool
}

// Open finds the foreign keys that lead to the tables of a request, whose Since
// must be set. It discards the versions that no longer hold, and those of the
// tables to reload. name sets its state apart from that of other data sources.
func Open(ctx context.Context, txn *state.Txn, name string, source connectors.Cascader, request connectors.LogRequest, reload []string) (*Tracker, error) {
	// The number is that of the format. A tracker that finds no state rebuilds it.
	prefix := fmt.Sprintf("cascades 1/%q/", name)
	t := &Tracker{space: state.Named(prefix + "tables"), agendaSpace: state.Named(prefix + "agenda")}
	place := func(table *table) {
		table.versions, table.references = state.Named(prefix+"versions/"+table.name), state.Named(prefix+"references/"+table.name)
	}
	known := map[string]stored{}
	for name, data := range txn.Scan(t.space, "", "") {
		var entry stored
		txn.Fail(json.Unmarshal(data, &entry))
		known[name] = entry
	}
	var err error
	if t.graph, err = discover(ctx, source, request, known); err != nil {
		return nil, err
	}
	for name := range known {
		if t.byName[name] == nil {
			left := &table{name: name}
			place(left)
			left.clear(txn)
			txn.Delete(t.space, "", name)
		}
	}
	for _, table := range t.tables {
		place(table)
		if table.Lost || table.Shape != table.shape() || slices.Contains(reload, table.name) {
			for _, stale := range table.withDescendants() {
				stale.rebuilt = true
			}
		}
	}
	for _, table := range t.tables {
		if table.rebuilt {
			table.rebuild(txn)
		}
		t.save(txn, table)
	}
	t.agenda.load(txn, t.agendaSpace, t.byName)
	return t, nil
}

func (t *table) clear(txn *state.Txn) {
	txn.Clear(t.versions)
	txn.Clear(t.references)
}

func (t *table) rebuild(txn *state.Txn) {
	if t.Shape != "" {
		t.clear(txn)
	}
	t.wasChild, t.IsChild = t.IsChild, len(t.parents) > 0
	t.Shape, t.Lost, t.Stage, t.Cursor = t.shape(), false, exact, nil
	if t.keepsVersions() {
		t.Stage = scanning
	}
}

func (t *Tracker) save(txn *state.Txn, table *table) {
	state.Save(txn, t.space, table.name, table.stored)
}

// Request adds to a request what the tracker needs from the log.
func (t *Tracker) Request(request connectors.LogRequest) connectors.LogRequest {
	for i, read := range request.Tables {
		request.Tables[i].Edits = len(t.byName[read.Table.Name].Keys) > 0 || t.byName[read.Table.Name].isLinked()
	}
	for _, table := range t.tables {
		if table.Unread != nil {
			request.Tables = append(request.Tables, connectors.LogTable{Table: table.schema, Since: table.since, Edits: true})
		}
	}
	return request
}

// IsChild reports whether changes cascade into a table that the flow reads.
func (t *Tracker) IsChild(name string) bool { return t.byName[name].IsChild }

// IsLinked reports whether changes cascade into a table or out of it.
func (t *Tracker) IsLinked(name string) bool { return t.byName[name].isLinked() }

// NeedsReload reports whether cascades into such a table may have been missed
// before Open. Its reload must start over, once the tracker has settled.
func (t *Tracker) NeedsReload(name string) bool {
	table := t.byName[name]
	return table.rebuilt && (table.IsChild || table.wasChild)
}

// IsSettling reports whether a row of a table might still vanish unnoticed.
func (t *Tracker) IsSettling(name string) bool {
	table := t.byName[name]
	return table.IsChild && table.Stage != exact
}

// IsSettled reports whether the versions of every table are exact.
func (t *Tracker) IsSettled() bool {
	return !slices.ContainsFunc(t.tables, func(table *table) bool { return table.Stage != exact })
}

// Unscanned names the table that Scan reads next, and is empty once all are scanned.
// Parents come first, so a change to one that a child's scan is too early to see shows as a change.
func (t *Tracker) Unscanned() string {
	if i := slices.IndexFunc(t.tables, func(table *table) bool { return table.Stage == scanning }); i >= 0 {
		return t.tables[i].name
	}
	return ""
}

// Scan reads the next chunk of versions. commit runs a function in a transaction of its own.
func (t *Tracker) Scan(ctx context.Context, commit func(func(*state.Txn) error) error) error {
	table := t.byName[t.Unscanned()]
	request := connectors.ScanRequest{Table: table.narrow(), After: table.Cursor, ChunkRows: chunkRows, BatchRows: batchRows}
	next, err := t.source.Scan(ctx, request, func(rows []connectors.Record) error {
		return commit(func(txn *state.Txn) error { return table.putRows(ctx, txn, rows) })
	})
	if err != nil {
		return err
	}
	table.Cursor = next
	if next == nil {
		table.Stage = settling
	}
	return commit(func(txn *state.Txn) error {
		t.save(txn, table)
		return nil
	})
}

// Settle is called once every table is scanned. catchUp must follow the log to
// its present end. That may call for another round, if it has the tracker read the source.
func (t *Tracker) Settle(catchUp func() error, commit func(func(*state.Txn) error) error) error {
	t.readAhead = false
	if err := catchUp(); err != nil || t.readAhead {
		return err
	}
	return commit(func(txn *state.Txn) error {
		for _, table := range t.tables {
			if table.Stage == settling {
				table.Stage = exact
				t.save(txn, table)
			}
		}
		return nil
	})
}

// Alter notes DDL on any table of the data source, for the next tracker to act on.
func (t *Tracker) Alter(txn *state.Txn, change connectors.TableChange) {
	table := t.byName[change.Table.Name]
	if table == nil {
		return
	}
	table.Lost = table.Lost || change.Refresh || change.Dropped
	if table.Unread != nil {
		table.Unread = &connectors.LogTable{Table: change.Table, Since: table.since}
	}
	// A key follows its parent through a change of name.
	for _, other := range t.tables {
		if other == table || slices.ContainsFunc(other.Keys, func(key connectors.ForeignKey) bool { return key.Parent == table.name }) {
			other.KeysSince = nil
			t.save(txn, other)
		}
	}
}

// isChangedAhead reports whether a read failed for DDL that the log has yet to tell of.
func isChangedAhead(err error) bool {
	return errors.Is(err, connectors.ErrSchemaChanged) || errors.Is(err, connectors.ErrNoTable)
}
