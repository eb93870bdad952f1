package deliver

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/state"
)

var (
	footprintSpace = state.Lasting("footprints")
	// sentSpace counts the rows sent to each shared table with no key, ahead of their writes.
	sentSpace = state.Lasting("sent")
)

// footprint is stored for each table that a flow has written.
type footprint struct {
	// DataSource and Keys, which has only the key's columns, say how to list the table's keys.
	DataSource string           `json:"data_source"`
	Keys       connectors.Table `json:"keys"`
	Shared     bool             `json:"shared,omitempty"`
	// Listed means that the flow's keys in a shared table are all in its [keyList].
	// Listing means that they will be once its sources have been read.
	Listed  bool `json:"listed,omitempty"`
	Listing bool `json:"listing,omitempty"`
}

// nameOf names a table's entries in the store.
func nameOf(table graph.TableRef) string {
	return fmt.Sprintf("%q %q %q", table.Database.Server, table.Database.Database, table.Table)
}

// Terms say on what footing a flow comes to a table.
type Terms struct {
	DataSource string
	Sink       connectors.Sink
	// Spec is the plan's, whose Shared is the user's word.
	Spec connectors.TargetSpec
	// Resumes means that the flow has progress in the table.
	Resumes bool
	// Cleans means that the user has asked for clean_data() or clean_table().
	Cleans bool
	// Others means that another flow writes the table.
	Others bool
	// Portable means that the store may be a new one, which lacks what the last one knew.
	Portable bool
	// ChangesOnly means that the flow has not written every row of its sources, as under only_cdc().
	ChangesOnly bool
}

// Custody is a flow's part of one target table. In a table that it owns, that is
// every row. In a shared one it is the rows whose keys it has listed. In both, it
// is only the fields that it has written.
type Custody struct {
	// Probe is nil for a sink that cannot be read back.
	Probe *Probe
	// Relist means that the flow must read its sources again to learn which rows are its own.
	// Reload means that it must write them too, as the table may be another one.
	Relist, Reload bool
	// MayHaveOrphans means that an earlier version owned the table, and that its rows cannot be told from others' now.
	MayHaveOrphans bool

	terms     Terms
	store     *state.Store
	entry     *Entry
	footprint footprint
	keys      keyList
	fields    fieldSet
	sent      int64
}

// Claim decides whether the flow owns a table, which must already be cleaned if
// it is to be. The caller saves the ledger, and then commits txn.
func Claim(ctx context.Context, store *state.Store, txn *state.Txn, entry *Entry, terms Terms) (*Custody, error) {
	c := &Custody{terms: terms, store: store, entry: entry, keys: keysOf(entry.Table)}
	last, known := state.Load[footprint](txn, footprintSpace, nameOf(entry.Table))
	if known && !last.Shared && !entry.Owned && entry.Memo == nil {
		entry.Owned, entry.Unlisted = true, true // the ledger was lost before the flow's reset
	}
	if sink, reads := terms.Sink.(connectors.ReadBackSink); reads {
		c.Probe = newProbe(txn, sink, nameOf(entry.Table), c.Spec)
	}
	c.sent, _ = state.Load[int64](txn, sentSpace, nameOf(entry.Table))
	c.listFields()
	unlisted := entry.Unlisted && c.Probe != nil
	if unlisted && c.isKeyless() {
		if err := c.Probe.adoptRows(ctx); err != nil && !errors.Is(err, connectors.ErrNoTable) {
			return nil, err
		}
	}
	same, err := c.isSameTable(ctx, known)
	if err != nil {
		return nil, err
	}
	if !same && terms.Resumes && c.Probe.hasEvidence() {
		return nil, fmt.Errorf("%s was dropped or replaced: %w", entry.Table.Table, connectors.ErrNoTable)
	}
	entry.Owned = entry.Owned && (same || terms.Cleans) && !terms.Spec.Shared && !terms.Others
	if c.isKeyless() && (terms.Spec.Shared || terms.Others || c.Probe == nil && !entry.Owned) {
		return nil, errNoKey()
	}
	if unlisted {
		if err := c.listStoredFields(ctx); err != nil && !errors.Is(err, connectors.ErrNoTable) {
			return nil, err
		}
	}
	entry.Unlisted, c.MayHaveOrphans = false, unlisted && !entry.Owned && !terms.Resumes

	c.footprint = footprint{DataSource: terms.DataSource, Keys: keyColumns(terms.Spec.Table), Shared: !entry.Owned}
	if !terms.Resumes && (entry.Owned || !same || !slices.Equal(last.Keys.Key, terms.Spec.Table.Key)) {
		c.keys.clear(txn)
	}
	if c.listsKeys() {
		c.footprint.Listed = last.Listed || !terms.Resumes
		c.footprint.Listing = !c.footprint.Listed && !terms.Portable && !terms.ChangesOnly
		c.Relist = c.footprint.Listing && !last.Listing
	}
	if c.Probe != nil && !terms.Resumes && !c.isKeyless() {
		c.Probe.Forget()
	}
	c.save(txn)
	return c, nil
}

// isSameTable reports whether the table is the one that the flow has written, as
// far as that matters. Its mark may have gone with its comment, or with a
// restore, so the rows that the probe remembers are evidence too.
func (c *Custody) isSameTable(ctx context.Context, known bool) (bool, error) {
	if c.Probe == nil {
		return true, nil
	}
	if !c.terms.Resumes {
		found, err := c.terms.Sink.Inspect(ctx, c.entry.Table.Table)
		if !found.Exists || err != nil {
			return c.entry.Owned, err
		}
		if !c.entry.Owned && (found.Empty || !c.Probe.hasEvidence()) {
			return !found.Empty, nil
		}
	} else if !c.entry.Owned || c.terms.Cleans || c.terms.Portable && !known && !c.Probe.hasEvidence() {
		return true, nil
	}
	if marked, err := c.entry.IsMarked(ctx, c.terms.Sink); marked || err != nil {
		return marked, err
	}
	// A table for rows with no schema is made only when the first of them comes.
	if found, err := c.terms.Sink.Inspect(ctx, c.entry.Table.Table); !found.Exists || err != nil {
		return !c.Probe.hasEvidence(), err
	}
	return c.Probe.recognises(ctx, c.sent)
}

func keyColumns(table connectors.Table) connectors.Table {
	columns := slices.DeleteFunc(slices.Clone(table.Columns), func(c connectors.Column) bool { return !slices.Contains(table.Key, c.Name) })
	return connectors.Table{Name: table.Name, Key: table.Key, Columns: columns}
}

func (c *Custody) save(txn *state.Txn) {
	state.Save(txn, footprintSpace, nameOf(c.entry.Table), c.footprint)
}

func (c *Custody) isKeyless() bool { return len(c.terms.Spec.Table.Key) == 0 }

func (c *Custody) listsKeys() bool { return c.Shared() && c.Probe != nil && !c.isKeyless() }

// Shared reports whether the table may hold rows that are not the flow's.
func (c *Custody) Shared() bool { return c.footprint.Shared }

// KnowsItsRows reports whether [Custody.Keys] gives every row that the flow has written.
func (c *Custody) KnowsItsRows() bool { return !c.Shared() || c.footprint.Listed }

// Spec is the plan's spec, with what the flow knows of the table.
func (c *Custody) Spec() connectors.TargetSpec { return c.entry.Complete(c.terms.Spec, c.Shared()) }

// Complete adds to a plan's spec what the flow knows of the table.
func (e *Entry) Complete(spec connectors.TargetSpec, shared bool) connectors.TargetSpec {
	spec.Shared, spec.Memo, spec.Written, spec.Replace = shared, e.Memo, e.Fields, e.Replace && !shared
	return spec
}

// Opened notes the choices that the sink has made for the table.
func (c *Custody) Opened(target connectors.Target) {
	memo := target.Memo()
	c.Reload = c.Relist && !bytes.Equal(memo, c.entry.Memo)
	c.entry.Memo = memo
	if rows, reads := target.(connectors.ReadBack); reads && c.Probe != nil {
		c.Probe.rows = rows // which saves describing the table again
	}
}

// IsListing reports whether the flow is still learning which rows are its own.
func (c *Custody) IsListing() bool { return c.footprint.Listing }

// CaughtUp is called once the table's sources have been read, and their logs too,
// which may delete rows that the reads no longer found.
func (c *Custody) CaughtUp(txn *state.Txn) {
	if c.footprint.Listing {
		c.footprint.Listed, c.footprint.Listing = true, false
		c.save(txn)
	}
}

// Clear empties the table. A shared one, which has no key, must have just as many
// rows as the flow has put there.
func (c *Custody) Clear(ctx context.Context) error {
	table := c.entry.Table.Table
	if c.Probe == nil {
		return c.terms.Sink.Clear(ctx, table)
	}
	if c.Shared() {
		found, err := c.terms.Sink.Inspect(ctx, table)
		if err != nil {
			return err
		}
		if found.Empty {
			return c.forgetRows()
		}
		if ours, err := c.Probe.recognises(ctx, c.sent); !ours || err != nil {
			return cmp.Or(err, errNoKey())
		}
	}
	if err := c.terms.Sink.Clear(ctx, table); err != nil {
		return err
	}
	return c.forgetRows()
}

func (c *Custody) forgetRows() error {
	c.sent = 0
	c.Probe.Forget()
	return c.store.Update(func(txn *state.Txn) error {
		txn.Delete(sentSpace, "", nameOf(c.entry.Table))
		c.Probe.Save(txn.Set)
		return nil
	})
}

func errNoKey() error {
	return connectors.WithRemedy(errors.New("the rows have no key, so they cannot be told from those that others wrote"),
		"name a key with pk=[...], call clean_data() on the Sink, or write to a new table")
}
