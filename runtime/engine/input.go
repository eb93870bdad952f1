package engine

import (
	"context"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"tap/connectors"
	"tap/internal/singer"
	"tap/runtime/incremental"
	"tap/runtime/node"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// unit is one source row and all that the stages so far have made of it. With
// no rows, it is a delete. Its id identifies it in every stage's state.
type unit struct {
	id    string
	key   connectors.Key
	rows  []node.Row
	event node.Event
	// changed names the fields that an update changed. Nil means all.
	changed []string
	// isNew hints that the targets do not have the row yet.
	isNew bool
	// scanned means that a refresh read the row, and silent that it is not to be written.
	scanned, silent bool
	// strikes counts the times that the row has been rejected.
	strikes int
	// failed takes the unit out of its batch.
	failed bool
}

// input is a table as one route or lookup reads it.
type input struct {
	plan.Input
	inputProgress
	source *source
	conn   connectors.Source
	table  *table
	route  *route
	// seen has the ids that have come by since a repeated refresh began.
	seen state.Space
	// scanned has the ids of the latest scan, where nothing else keeps them unique.
	scanned state.Space
	// indexes are the spaces that list the ids which the flow holds state for.
	indexes []state.Space
	// limiter is nil unless max_rows_per_second is set.
	limiter   *rate.Limiter
	chunkRows int
	// estimate is the source's count of the rows to load, or zero if it has none.
	estimate int64
	// position is the input's place in the order of loading.
	position int
	// pass is the pass by key that is under way.
	pass       *incremental.Pass
	echoes     echoFilter
	reconciler *incremental.Reconciler
	nextPoll   time.Time
	// notBefore puts off the refresh of a table that is still being written.
	notBefore time.Time
	// strikes is given to every row of a pass that stands in for a recheck.
	strikes int
}

func (s *session) newInput(r *route, spec plan.Input) *input {
	in := &input{
		Input: spec, route: r, conn: s.readers[spec.ID], table: s.catalog.tables[spec.Name], chunkRows: firstChunkRows,
		estimate: notEstimated, position: len(s.inputs),
		seen: state.Named(spec.ID + "/seen"), scanned: state.Named(spec.ID + "/scanned"),
	}
	in.source = s.sources[slices.IndexFunc(s.sources, func(source *source) bool { return source.name == spec.Name.DataSource })]
	if spec.Read.Query != "" {
		in.table = &table{tableProgress: tableProgress{Name: spec.Name, Schema: spec.Table}}
	}
	if perSecond := spec.Read.Tuning.MaxRowsPerSecond; perSecond > 0 {
		in.limiter = rate.NewLimiter(rate.Limit(perSecond), in.batchRows())
	}
	in.reconciler = newReconciler(in)
	s.inputs = append(s.inputs, in)
	return in
}

func (in *input) isRoot() bool { return in.route.root == in }

// isKeyless means that rows are known only by their place in a scan.
func (in *input) isKeyless() bool { return len(in.Table.Key) == 0 }

func (in *input) isLoadingSilently() bool {
	return in.Refresh != nil && in.Refresh.Silent && in.route.live
}

func (in *input) isLoading() bool { return in.Refresh != nil && !in.Refresh.Poll }

func (in *input) save(txn *state.Txn) {
	if in.Mode.IsIncremental() {
		in.Marks, in.Opaque = in.Name, in.Mode == plan.ByStream
	}
	save(txn, inputsSpace, in.ID, in.inputProgress)
	in.route.tally.update(in)
}

// schema is the table as this input asks its source for it.
func (in *input) schema() connectors.Table {
	schema := in.table.Schema
	if schema.Omit = in.Omit; in.Mode != plan.ByLog && in.Table.KeyDeclared {
		schema.Key, schema.KeyDeclared = in.Table.Key, true
	}
	return schema
}

// adapt fits a change from the log to what this input asked for.
func (in *input) adapt(u *unit) {
	if u.rows != nil && in.table.Fields != nil {
		u.rows, u.event.Before = []node.Row{{Record: in.table.view(u.rows[0].Record)}}, in.table.view(u.event.Before)
	}
	if !in.Read.PreImage {
		u.event.Before = connectors.Record{}
	} else if u.event.Before.Names != nil {
		u.event.Before = singer.OmitFields(u.event.Before, in.Stream.Unselected)
	}
	if !in.Read.ChangedOnly || in.table.Fields != nil {
		u.changed = nil
	}
}

// read makes units of rows that were read from the table.
func (in *input) read(records []connectors.Record) []unit {
	units, rows := make([]unit, len(records)), make([]node.Row, len(records))
	keyColumns := in.schema().Key
	for i, record := range records {
		key := record.Key(keyColumns)
		rows[i].Record = in.table.view(record)
		units[i] = unit{id: key.ID(), key: key, rows: rows[i : i+1 : i+1], event: node.Event{Op: connectors.OpRead, Table: in.Name.Table}}
	}
	return units
}

// process runs units of this input alone through its route.
func (in *input) process(ctx context.Context, b *batch, units []unit) error {
	return in.route.feed(ctx, b, func(other *input) []unit {
		if other != in {
			return nil
		}
		return units
	})
}
