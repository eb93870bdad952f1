package engine

import (
	"encoding/json"
	"strconv"

	"tap/connectors"
	"tap/runtime/incremental"
	"tap/runtime/masking"
	"tap/runtime/plan"
	"tap/runtime/removal"
	"tap/runtime/state"
)

// The spaces of the engine's own entries, which are JSON. The store's version
// covers their format.
const (
	flowSpace    = "flow"
	sourcesSpace = "sources"
	tablesSpace  = "tables"
	inputsSpace  = "inputs"
	targetsSpace = "targets"
	reloadsSpace = "reloads"
)

// flowProgress outlasts the passes of a full_sync flow.
type flowProgress struct {
	// Started means that a first session has committed its plan.
	Started bool `json:"started,omitempty"`
	// Incremental means that a pass goes on from the last one. Unbroken means
	// that one which is interrupted starts over, as its target only appends.
	Incremental bool  `json:"incremental,omitempty"`
	Unbroken    bool  `json:"unbroken,omitempty"`
	Complete    bool  `json:"complete,omitempty"`
	Repeat      bool  `json:"repeat,omitempty"`
	TotalRows   int64 `json:"total_rows,omitempty"`
	// Checkpoints counts those since the flow's first start or reset.
	Checkpoints int64 `json:"checkpoints,omitempty"`
	// Settled means that the last session has committed every write that it made.
	Settled bool `json:"settled,omitempty"`
}

type sourceProgress struct {
	Identity connectors.Identity `json:"identity"`
	Position connectors.Position `json:"position,omitempty"`
	Hold     *hold               `json:"hold,omitempty"`
}

// tableProgress is a source table as of its source's position.
type tableProgress struct {
	Name   plan.TableName      `json:"name"`
	Schema connectors.Table    `json:"schema"`
	Since  connectors.Position `json:"since,omitempty"`
	// Fields is what the flow sees of the table, once DDL has made that differ
	// from Schema.
	Fields []field `json:"fields,omitempty"`
}

// field is a column under the name that the flow knows it by. One whose Column
// is empty has been dropped, and reads as null.
type field = masking.Field

type inputProgress struct {
	// Loaded means that the first refresh is done, or that none was needed.
	Loaded  bool     `json:"loaded,omitempty"`
	Refresh *refresh `json:"refresh,omitempty"`
	// Rows counts the rows that the latest load has read.
	Rows int64 `json:"rows,omitempty"`
	// Key is the table's key, by which a lookup's rows are stored.
	Key []string `json:"key,omitempty"`
	// Lapsed means that the flow has run without the input, which so missed changes.
	Lapsed bool `json:"lapsed,omitempty"`
	// Version is that of the table when it was last read, where its source has one.
	Version string `json:"version,omitempty"`
	// Bookmark is where an incremental input goes on, and Marks says whose it is.
	Bookmark json.RawMessage `json:"bookmark,omitempty"`
	Marks    plan.TableName  `json:"marks,omitzero"`
	// Compared is how far a table that is read by key has been checked for late commits and deletes.
	Compared incremental.Progress `json:"compared,omitzero"`
	// Opaque means that the bookmark is a streamer's state.
	Opaque bool `json:"opaque,omitempty"`
	// Seeded means that the user has just set the bookmark.
	Seeded bool `json:"seeded,omitempty"`
}

// refresh is a read of a whole table that is due or under way.
type refresh struct {
	// Ranges is what a scan has yet to read, and nil before its first chunk.
	Ranges []keyRange `json:"ranges,omitempty"`
	// Cursor stands for one such range, in a store from before tables were split.
	Cursor connectors.Cursor `json:"cursor,omitempty"`
	// Silent means that rows go into the state, but not into the targets.
	Silent bool `json:"silent,omitempty"`
	// Again means that the flow may hold rows that are gone from the table.
	Again bool `json:"again,omitempty"`
	// Poll means that this is a routine pass over a table that has no log.
	Poll bool `json:"poll,omitempty"`
	// FromStart means that the pass began with no bookmark, and Sample has the rows that it has read.
	FromStart bool           `json:"from_start,omitempty"`
	Sample    removal.Sample `json:"sample,omitzero"`
	// Staged means that those rows wait in the state until the pass is believed.
	Staged bool `json:"staged,omitempty"`
}

type targetProgress struct {
	Identity connectors.Identity `json:"identity"`
	Key      []string            `json:"key,omitempty"`
	// Created is false while the table waits for rows to take its types from.
	Created    bool `json:"created,omitempty"`
	FoundEmpty bool `json:"found_empty,omitempty"`
	// Tracked means that the output keys of every source row are remembered.
	Tracked bool `json:"tracked,omitempty"`
	// Sweep means that the keys being written are marked, and that the others
	// are removed when the load is done.
	Sweep bool `json:"sweep,omitempty"`
	// Alterations is DDL that the next session applies.
	Alterations []connectors.ColumnChange `json:"alterations,omitempty"`
}

func entryName(name plan.TableName) string { return strconv.Quote(name.DataSource) + name.Table }

func load[T any](txn *state.Txn, space, name string) (entry T, found bool) {
	return state.Load[T](txn, state.Named(space), name)
}

// loadAll reads every entry of a space.
func loadAll[T any](txn *state.Txn, space string) []T {
	var entries []T
	for _, data := range txn.Scan(state.Named(space), "", "") {
		var entry T
		txn.Fail(json.Unmarshal(data, &entry))
		entries = append(entries, entry)
	}
	return entries
}

func save[T any](txn *state.Txn, space, name string, entry T) {
	state.Save(txn, state.Named(space), name, entry)
}

func forget(txn *state.Txn, space, name string) { txn.Delete(state.Named(space), "", name) }

func update(store *state.Store, change func(*state.Txn) error) error { return store.Update(change) }
