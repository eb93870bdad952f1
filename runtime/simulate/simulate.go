// Package simulate runs a flow over rows in memory.
//
// It is the real engine, with a connector of its own in the place of every data
// source. Each step starts the engine on the state that the last one left, waits
// until it has caught up, and stops it. So nothing runs between two steps, and a
// [Run] needs no closing.
package simulate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"tap/connectors"
	"tap/internal/spell"
	"tap/runtime/deliver"
	"tap/runtime/engine"
	"tap/runtime/graph"
	"tap/runtime/node/mask"
	"tap/runtime/preflight"
	"tap/runtime/state"
)

// Options are what a run starts from. Tables are named as "DB.table".
type Options struct {
	// Tables has the first rows of each table. It may have tables that the flow does not read.
	Tables map[string][]connectors.Record
	// Keys has the fields of a table's key, where that is neither id nor _id.
	Keys map[string][]string
	// Log takes the engine's messages, and ScriptLog what the flow's scripts print.
	Log, ScriptLog *slog.Logger
}

// Run is a flow that has caught up with its tables. It is not safe for concurrent use.
type Run struct {
	flow           graph.Flow
	log, scriptLog *slog.Logger
	state          state.Memory
	ledger         deliver.MemoryLedger
	databases      map[string]*database
	// sources and targets have the tables by their names as "DB.table".
	sources map[string]*sourceTable
	targets map[string]*targetTable
}

// Start checks a flow against the tables, and loads them.
func Start(ctx context.Context, flow graph.Flow, options Options) (*Run, error) {
	if err := flow.Validate(); err != nil {
		return nil, err
	}
	r := &Run{
		flow: inMemory(flow), log: options.Log, scriptLog: options.ScriptLog, state: state.NewMemory(),
		databases: map[string]*database{}, sources: map[string]*sourceTable{}, targets: map[string]*targetTable{},
	}
	for _, name := range slices.Concat(flow.Reads(), flow.Writes()) {
		r.databases[name] = newDatabase(name)
	}
	if err := r.addSources(options); err != nil {
		return nil, err
	}
	report := preflight.Check(ctx, r.flow, r.connect)
	if err := report.Err(); err != nil {
		return nil, err
	}
	for _, written := range report.Writes {
		dataSource := written.Database.Database
		name := dataSource + "." + written.Table
		if _, given := options.Tables[name]; given {
			return nil, connectors.WithRemedy(fmt.Errorf("%s is a target, which starts empty", name), "give only the tables that the flow reads")
		}
		r.targets[name] = r.databases[dataSource].target(written.Table)
	}
	return r, r.catchUp(ctx)
}

// standInKey is that of a mask whose own cannot be read, so that a test needs no secret.
const standInKey = "the key of a test"

// inMemory leaves out the settings that only a server could honour, and those that only set a pace.
func inMemory(flow graph.Flow) graph.Flow {
	flow.ID, flow.CDCStart = "0", time.Time{}
	flow.Steps = graph.Rewrite(flow.Steps, func(step graph.Step) (graph.Step, bool) {
		switch {
		case step.Read != nil:
			step.Read = new(*step.Read)
			step.Read.Query, step.Read.Tuning = "", graph.ReadTuning{}
		case step.Lookup != nil:
			step.Lookup = new(*step.Lookup)
			step.Lookup.Tuning = graph.ReadTuning{}
		case step.Mask != nil && mask.ReadKey(*step.Mask).Check().Problems != nil:
			step.Mask = new(*step.Mask)
			step.Mask.Key = graph.Setting{Text: standInKey}
		case step.Write != nil:
			step.Write = new(*step.Write)
			step.Write.Atomic, step.Write.Tuning, step.Write.CopySchema = false, graph.WriteTuning{}, nil
		}
		return step, true
	})
	return flow
}

// addSources makes each table that a step reads, and reports all that are missing.
func (r *Run) addSources(options Options) error {
	var findings connectors.Findings
	given := slices.Sorted(maps.Keys(options.Tables))
	for _, name := range slices.Sorted(maps.Keys(options.Keys)) {
		if !slices.Contains(given, name) {
			findings.Refuse(fmt.Errorf("keys: %s is not among the tables%s", name, spell.Hint(name, given)))
		}
	}
	for _, step := range r.flow.AllSteps() {
		read := step.Read
		if lookup := step.Lookup; lookup != nil && lookup.Chain == nil {
			read = &graph.Read{DataSource: lookup.DataSource, Tables: []string{lookup.Table}, Stream: lookup.Stream}
		}
		if read == nil {
			continue
		}
		tables, err := tablesOf(*read, given)
		findings.Refuse(err)
		for _, table := range tables {
			findings.Refuse(r.addSource(*read, table, options))
		}
	}
	return findings.Err()
}

// tablesOf lists the tables of a read, by their names within its data source.
func tablesOf(read graph.Read, given []string) ([]string, error) {
	if read.Pattern == "" {
		return read.Tables, nil
	}
	var tables []string
	for _, name := range given {
		if table, ok := strings.CutPrefix(name, read.DataSource+"."); ok && read.Takes(table) {
			tables = append(tables, table)
		}
	}
	if tables == nil {
		return nil, connectors.WithRemedy(fmt.Errorf("no table of %s that was given matches %q", read.DataSource, read.Pattern),
			`name each table as "%s.table"`, read.DataSource)
	}
	return tables, nil
}

func (r *Run) addSource(read graph.Read, table string, options Options) error {
	name := read.DataSource + "." + table
	if _, seen := r.sources[name]; seen {
		return nil
	}
	r.sources[name] = nil // so that a table which is read twice has its fault told once
	rows, given := options.Tables[name]
	if !given {
		return errNotGiven(name, slices.DeleteFunc(slices.Sorted(maps.Keys(options.Tables)), r.reads))
	}
	key := options.Keys[name]
	if declared := read.StreamOf(table).KeyProperties; key == nil {
		key = declared
	} else if declared != nil && !slices.Equal(key, declared) {
		return connectors.WithRemedy(fmt.Errorf("keys: the flow reads %s by its key_properties, %q", name, declared), "leave it out of keys")
	}
	source, err := newSourceTable(r.databases[read.DataSource], table, key, rows)
	r.sources[name] = source
	return err
}

// reads reports whether some step reads a table.
func (r *Run) reads(name string) bool {
	dataSource, table, _ := strings.Cut(name, ".")
	return slices.ContainsFunc(r.flow.AllSteps(), func(s graph.Step) bool {
		return s.Read != nil && s.Read.DataSource == dataSource && s.Read.Takes(table) || s.Lookup != nil && s.Lookup.DataSource == dataSource && s.Lookup.Table == table
	})
}

func errNotGiven(name string, unread []string) error {
	missing := fmt.Errorf("the flow reads %s, which is not among the tables", name)
	for _, other := range unread {
		if spell.Hint(other, []string{name}) != "" || strings.HasSuffix(name, "."+other) {
			return connectors.WithRemedy(missing, "write %q in the place of %q", name, other)
		}
	}
	return connectors.WithRemedy(missing, "add its rows, or %q: [] for none", name)
}

func (r *Run) connect(_ context.Context, dataSource string, _ int) (connectors.Conn, error) {
	if db, ok := r.databases[dataSource]; ok {
		return db, nil
	}
	return nil, fmt.Errorf("a simulation has no connection to %s", dataSource)
}

// catchUp runs the engine until the targets have every change so far.
func (r *Run) catchUp(ctx context.Context) (err error) {
	store, err := r.state.Open()
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, store.Close()) }()
	running := engine.New(engine.Config{
		Flow: r.flow, Store: store, Log: r.log, ScriptLog: r.scriptLog, Connect: r.connect, Ledger: &r.ledger,
		ConfirmPeriod: time.Nanosecond, // a table in memory is never caught half written
	})
	working, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- running.Run(working) }()
	waited := running.Wait(ctx)
	stop()
	return cmp.Or(<-ended, context.Cause(ctx), waited)
}

// Upsert inserts rows, or replaces those that have their keys, in one transaction.
func (r *Run) Upsert(ctx context.Context, table string, rows []connectors.Record) error {
	source, err := find(r.sources, table, "read")
	if err == nil {
		err = source.upsert(rows)
	}
	if err != nil {
		return err
	}
	return r.catchUp(ctx)
}

// Delete removes a row. key is its key's value, an array of those, or an object that has its key's fields.
func (r *Run) Delete(ctx context.Context, table string, key connectors.Value) error {
	source, err := find(r.sources, table, "read")
	if err == nil {
		err = source.delete(key)
	}
	if err != nil {
		return err
	}
	return r.catchUp(ctx)
}

// Rows gives a target's rows in the order of its key.
func (r *Run) Rows(table string) ([]connectors.Record, error) {
	target, err := find(r.targets, table, "write")
	if err != nil {
		return nil, err
	}
	var rows []connectors.Record
	for _, stored := range target.sorted() {
		rows = append(rows, stored.row)
	}
	return rows, nil
}

func find[T any](tables map[string]*T, name, verb string) (*T, error) {
	if table, ok := tables[name]; ok {
		return table, nil
	}
	names := slices.Sorted(maps.Keys(tables))
	unknown := errors.New("the flow does not " + verb + " " + name + spell.Hint(name, names))
	return nil, connectors.WithRemedy(unknown, "it %ss %s", verb, strings.Join(names, ", "))
}
