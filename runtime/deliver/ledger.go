package deliver

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/masking"
	"tap/runtime/node/mask"
)

// Ledger stores a flow's [Ownership]. Unlike its progress, that outlasts a reset.
type Ledger interface {
	// Load gives nil before the first Save.
	Load() ([]byte, error)
	// Save replaces the content atomically and durably.
	Save(content []byte) error
}

// MemoryLedger is a [Ledger] that is its own content.
type MemoryLedger []byte

// Load implements [Ledger].
func (l *MemoryLedger) Load() ([]byte, error) { return *l, nil }

// Save implements [Ledger].
func (l *MemoryLedger) Save(content []byte) error {
	*l = content
	return nil
}

// Changes gives the entries in which a later version of the ledger differs, so
// that engines which write different tables can start from one ledger.
func (l MemoryLedger) Changes(later MemoryLedger) (MemoryLedger, error) {
	return combine(l, later, func(before, after *Ownership) {
		before.Tables = slices.DeleteFunc(after.Tables, func(e *Entry) bool { return reflect.DeepEqual(e, before.Find(e.Table)) })
		before.Baselines = after.Baselines.Since(before.Baselines)
	})
}

// With gives the ledger after some [MemoryLedger.Changes].
func (l MemoryLedger) With(changes MemoryLedger) (MemoryLedger, error) {
	return combine(l, changes, func(all, changed *Ownership) {
		for _, entry := range changed.Tables {
			*all.Enter(entry.Table) = *entry
		}
		all.Baselines = all.Baselines.With(changed.Baselines)
	})
}

// combine gives what edit makes of the first ledger.
func combine(a, b MemoryLedger, edit func(first, second *Ownership)) (MemoryLedger, error) {
	first, err := LoadOwnership(&a)
	if err != nil {
		return nil, err
	}
	second, err := LoadOwnership(&b)
	if err != nil {
		return nil, err
	}
	edit(first, second)
	err = first.Save()
	return a, err
}

const ledgerVersion = 2

// Ownership is the content of a [Ledger].
type Ownership struct {
	Version int      `json:"version"`
	Tables  []*Entry `json:"tables"`
	// Baselines are kept here so that they outlast a reset too.
	Baselines masking.Baselines `json:"baselines,omitempty"`

	ledger Ledger
}

// Entry is what a flow knows of one target table.
type Entry struct {
	Table graph.TableRef `json:"table"`
	// Owned means that the flow created the table or was told to clean it, and
	// that no other flow has written there since. Every row is then the flow's to remove.
	Owned bool   `json:"owned"`
	Memo  []byte `json:"memo,omitempty"`
	// Fields and Replace are [connectors.TargetSpec.Written] and Replace.
	Fields  []string `json:"fields,omitempty"`
	Replace bool     `json:"replace,omitempty"`
	// Unlisted means that the flow has written fields that Fields does not have yet.
	Unlisted bool `json:"unlisted,omitempty"`
	// Key is the one that the table was last made to have, if that is known.
	Key []string `json:"key,omitempty"`
	// HasStandIn means that there may be a table under its [connectors.StandInName].
	HasStandIn bool `json:"has_stand_in,omitempty"`
	// Renamed has the source's present name for each column that the flow writes under an older one.
	Renamed map[string]string `json:"renamed,omitempty"`
	// Masks says how the flow's rows in the table are masked.
	Masks []mask.Stamp `json:"masks,omitempty"`
	// Schema is nil until copy_schema() has set out to build a part of the table.
	Schema *BuiltSchema `json:"schema,omitempty"`
}

// LoadOwnership reads a ledger of any version so far.
func LoadOwnership(ledger Ledger) (*Ownership, error) {
	content, err := ledger.Load()
	if err != nil {
		return nil, fmt.Errorf("read the list of owned tables: %w", err)
	}
	o := &Ownership{ledger: ledger}
	if content == nil {
		o.Version = ledgerVersion
		return o, nil
	}
	// The version is decoded even if the rest is of another shape.
	err = json.Unmarshal(content, o)
	if o.Version > ledgerVersion {
		return nil, fmt.Errorf("the list of owned tables has format %d, and this tap reads format %d\n  use a newer tap", o.Version, ledgerVersion)
	}
	if err != nil || o.Version < 1 || slices.Contains(o.Tables, nil) {
		return nil, errors.New("the list of owned tables is damaged\n  restore the flow's ledger.json from a backup, or remove it and reset the flow")
	}
	if o.Version == 1 {
		for _, entry := range o.Tables {
			entry.Unlisted = entry.Owned
		}
	}
	o.Version = ledgerVersion
	return o, nil
}

// Save writes the ledger, unless it already has this content.
func (o *Ownership) Save() error {
	content, err := json.Marshal(o)
	if stored, _ := o.ledger.Load(); err == nil && !bytes.Equal(content, stored) { // one that cannot be read is replaced
		err = o.ledger.Save(content)
	}
	if err != nil {
		return fmt.Errorf("write the list of owned tables: %w", err)
	}
	return nil
}

// Find is nil for a table that the flow has never set out to write.
func (o *Ownership) Find(table graph.TableRef) *Entry {
	if i := slices.IndexFunc(o.Tables, func(e *Entry) bool { return e.Table == table }); i >= 0 {
		return o.Tables[i]
	}
	return nil
}

// Owns reports whether a table is the flow's own, and so one that it may fit to a new definition.
func (o *Ownership) Owns(table graph.TableRef) bool {
	entry := o.Find(table)
	return entry != nil && entry.Owned
}

// Enter gives a table's entry, which is added if it is missing.
func (o *Ownership) Enter(table graph.TableRef) *Entry {
	entry := o.Find(table)
	if entry == nil {
		entry = &Entry{Table: table}
		o.Tables = append(o.Tables, entry)
	}
	return entry
}

// Begin is called before a flow with no progress in a table first changes it. An
// empty table is somebody else's, who may be about to fill it, but an empty file is not.
func (e *Entry) Begin(found connectors.TableState, cleans, isFile bool) {
	e.Owned = e.Owned || !found.Exists || cleans || isFile && found.Empty
	if !found.Exists {
		e.Memo = nil
	}
}

// isMarked reports whether the table of this name has the mark of the one that
// the flow has written. A sink that marks no table is believed.
func (e *Entry) isMarked(ctx context.Context, sink connectors.Sink) (bool, error) {
	marking, marks := sink.(connectors.MarkingSink)
	if !marks {
		return true, nil
	}
	mark, err := marking.Mark(ctx, e.Table.Table)
	if mark == "" || err != nil {
		return false, err
	}
	if e.Memo != nil {
		return bytes.Contains(e.Memo, []byte(mark)), nil
	}
	// The flow may have crashed between creating the table and noting its mark.
	found, err := connectors.Inspect(ctx, sink, e.Table.Table)
	return found.Empty, err
}
