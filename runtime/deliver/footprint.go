package deliver

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/state"
)

var (
	footprintSpace = state.Lasting("footprints")
	// sentSpace counts the rows sent to each shared table with no key, ahead of their writes.
	sentSpace = state.Lasting("sent")
)

// footprintRecord is stored for each table that a flow has written.
type footprintRecord struct {
	// DataSource and Keys, which has only the key's columns, say how to list the table's keys.
	DataSource string           `json:"data_source"`
	Keys       connectors.Table `json:"keys"`
	Shared     bool             `json:"shared,omitempty"`
	// Listed means that the flow's keys in a shared table are all in its list; see [keysOf].
	// Listing means that they will be once its sources have been read.
	Listed  bool `json:"listed,omitempty"`
	Listing bool `json:"listing,omitempty"`
}

// nameOf names a table's entries in the store.
func nameOf(table graph.TableRef) string {
	return fmt.Sprintf("%q %q %q", table.Database.Server, table.Database.Database, table.Table)
}

// terms say on what footing a flow comes to a table.
type terms struct {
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
	// Unprobed means that to read a few of the table's rows is to read them all.
	Unprobed bool
}

// footprint is a flow's part of one target table. In a table that it owns, that is
// every row. In a shared one it is the rows whose keys it has listed. In both, it
// is only the fields that it has written.
type footprint struct {
	// Probe is nil for a sink that cannot be read back.
	Probe *probe
	// Relist means that the flow must read its sources again to learn which rows are its own.
	// Reload means that it must write them too, as the table may be another one.
	Relist, Reload bool
	// MayHaveOrphans means that an earlier version owned the table, and that its rows cannot be told from others' now.
	MayHaveOrphans bool

	terms  terms
	store  *state.Store
	entry  *Entry
	record footprintRecord
	keys   state.Space
	// fields finds the names of the entry's Fields.
	fields map[string]bool
	sent   int64
	// table names the one that has the flow's rows, which may be a stand-in.
	table string
}

// openFootprint decides whether the flow owns a table, which must already be cleaned if
// it is to be. The caller saves the ledger, and then commits txn.
func openFootprint(ctx context.Context, store *state.Store, txn *state.Txn, entry *Entry, terms terms) (*footprint, error) {
	f := &footprint{terms: terms, store: store, entry: entry, keys: keysOf(entry.Table), table: entry.Table.Table}
	last, known := state.Load[footprintRecord](txn, footprintSpace, nameOf(entry.Table))
	if known && !last.Shared && !entry.Owned && entry.Memo == nil {
		entry.Owned, entry.Unlisted = true, true // the ledger was lost before the flow's reset
	}
	if entry.Key == nil {
		entry.Key = last.Keys.Key
	}
	if sink, reads := terms.Sink.(connectors.ReadBackSink); reads && !terms.Unprobed {
		f.Probe = newProbe(txn, sink, nameOf(entry.Table), f.Spec)
	}
	f.sent, _ = state.Load[int64](txn, sentSpace, nameOf(entry.Table))
	f.listFields()
	unlisted := entry.Unlisted && f.Probe != nil
	if unlisted && f.isKeyless() {
		if err := f.Probe.adoptRows(ctx); err != nil && !errors.Is(err, connectors.ErrNoTable) {
			return nil, err
		}
	}
	same, err := f.isSameTable(ctx, known)
	if err != nil {
		return nil, err
	}
	if !same && terms.Resumes && f.Probe.hasEvidence() {
		return nil, fmt.Errorf("%s was dropped or replaced: %w", entry.Table.Table, connectors.ErrNoTable)
	}
	entry.Owned = entry.Owned && (same || terms.Cleans) && !terms.Spec.Shared && !terms.Others
	if f.isKeyless() && (terms.Spec.Shared || terms.Others || f.Probe == nil && !entry.Owned) {
		return nil, errNoKey()
	}
	if unlisted {
		if err := f.listStoredFields(ctx); err != nil && !errors.Is(err, connectors.ErrNoTable) {
			return nil, err
		}
	}
	entry.Unlisted, f.MayHaveOrphans = false, unlisted && !entry.Owned && !terms.Resumes

	f.record = footprintRecord{DataSource: terms.DataSource, Keys: keyColumns(terms.Spec.Table), Shared: !entry.Owned}
	if !terms.Resumes && (entry.Owned || !same || !slices.Equal(last.Keys.Key, terms.Spec.Table.Key)) {
		txn.ClearIfUsed(f.keys)
	}
	if f.listsKeys() {
		f.record.Listed = last.Listed || !terms.Resumes
		f.record.Listing = !f.record.Listed && !terms.Portable && !terms.ChangesOnly
		f.Relist = f.record.Listing && !last.Listing
	}
	if f.Probe != nil && !terms.Resumes && !f.isKeyless() {
		f.Probe.Forget()
	}
	f.save(txn)
	return f, nil
}

// isSameTable reports whether the table is the one that the flow has written, as
// far as that matters. Its mark may have gone with its comment, or with a
// restore, so the rows that the probe remembers are evidence too.
func (f *footprint) isSameTable(ctx context.Context, known bool) (bool, error) {
	if connectors.HasTopics(f.terms.Sink) && !f.terms.Resumes && f.entry.Memo != nil {
		return f.entry.isMarked(ctx, f.terms.Sink)
	}
	if f.Probe == nil {
		return true, nil
	}
	if !f.terms.Resumes {
		found, err := connectors.Inspect(ctx, f.terms.Sink, f.entry.Table.Table)
		if !found.Exists || err != nil {
			return f.entry.Owned, err
		}
		if !f.entry.Owned && (found.Empty || !f.Probe.hasEvidence()) {
			return !found.Empty, nil
		}
	} else if !f.entry.Owned || f.terms.Cleans || f.terms.Portable && !known && !f.Probe.hasEvidence() {
		return true, nil
	}
	if marked, err := f.entry.isMarked(ctx, f.terms.Sink); marked || err != nil {
		return marked, err
	}
	// A table for rows with no schema is made only when the first of them comes.
	if found, err := connectors.Inspect(ctx, f.terms.Sink, f.entry.Table.Table); !found.Exists || err != nil {
		return !f.Probe.hasEvidence(), err
	}
	return f.Probe.recognises(ctx, f.sent)
}

func keyColumns(table connectors.Table) connectors.Table {
	columns := slices.DeleteFunc(slices.Clone(table.Columns), func(c connectors.Column) bool { return !slices.Contains(table.Key, c.Name) })
	return connectors.Table{Name: table.Name, Key: table.Key, Columns: columns}
}

func (f *footprint) save(txn *state.Txn) {
	state.Save(txn, footprintSpace, nameOf(f.entry.Table), f.record)
}

func (f *footprint) isKeyless() bool { return len(f.terms.Spec.Table.Key) == 0 }

func (f *footprint) listsKeys() bool {
	_, appends := f.terms.Sink.(connectors.AppendOnlySink)
	return f.Shared() && !appends && !f.isKeyless() && !f.terms.Spec.Journal
}

// Shared reports whether the table may hold rows that are not the flow's.
func (f *footprint) Shared() bool { return f.record.Shared }

// KnowsItsRows reports whether [footprint.Keys] gives every row that the flow has written.
func (f *footprint) KnowsItsRows() bool {
	return !f.Shared() || f.record.Listed || f.terms.Spec.Journal
}

// Spec is the plan's spec, with what the flow knows of the table.
func (f *footprint) Spec() connectors.TargetSpec { return f.entry.Complete(f.terms.Spec, f.Shared()) }

// Complete adds to a plan's spec what the flow knows of the table.
func (e *Entry) Complete(spec connectors.TargetSpec, shared bool) connectors.TargetSpec {
	spec.Shared, spec.Memo, spec.Written, spec.Replace = shared, e.Memo, e.Fields, e.Replace && !shared
	return spec
}

// Opened notes the choices that the sink has made for the table.
func (f *footprint) Opened(target connectors.Target) {
	memo := connectors.Memo(target)
	f.Reload = f.Relist && !bytes.Equal(memo, f.entry.Memo)
	f.entry.Memo = memo
	if rows, reads := target.(connectors.ReadBack); reads && f.Probe != nil {
		f.Probe.rows = rows // which saves describing the table again
	}
}

// standIn has another table take the flow's rows. Nothing is probed until those are in the table itself.
func (f *footprint) standIn(txn *state.Txn, table string) {
	f.table, f.Probe = table, nil
	txn.Delete(ProbeSpace, "", nameOf(f.entry.Table))
}

// IsListing reports whether the flow is still learning which rows are its own.
func (f *footprint) IsListing() bool { return f.record.Listing }

// CaughtUp is called once the table's sources have been read, and their logs too,
// which may delete rows that the reads no longer found.
func (f *footprint) CaughtUp(txn *state.Txn) {
	if f.record.Listing {
		f.record.Listed, f.record.Listing = true, false
		f.save(txn)
	}
}

// Clear empties the table. A shared one, which has no key, must have just as many
// rows as the flow has put there.
func (f *footprint) Clear(ctx context.Context) error {
	table := f.table
	if f.Probe == nil {
		return connectors.Clear(ctx, f.terms.Sink, table)
	}
	if f.Shared() {
		found, err := connectors.Inspect(ctx, f.terms.Sink, table)
		if err != nil {
			return err
		}
		if found.Empty {
			return f.forgetRows()
		}
		if ours, err := f.Probe.recognises(ctx, f.sent); !ours || err != nil {
			return cmp.Or(err, errNoKey())
		}
	}
	if err := connectors.Clear(ctx, f.terms.Sink, table); err != nil {
		return err
	}
	return f.forgetRows()
}

func (f *footprint) forgetRows() error {
	f.sent = 0
	f.Probe.Forget()
	return f.store.Update(func(txn *state.Txn) error {
		txn.Delete(sentSpace, "", nameOf(f.entry.Table))
		f.Probe.Save(txn.Set)
		return nil
	})
}

func errNoKey() error {
	return connectors.WithRemedy(errors.New("the rows have no key, so they cannot be told from those that others wrote"),
		"name a key with pk=[...], call clean_data() on the Sink, or write to a new table")
}

// keyBatch is the most keys that one transaction reads or lists.
const keyBatch = 5_000

// keysOf is the space with the stored key of each row that a flow has written to a shared
// table. A key is listed before its row is written, and unlisted only after its
// row is deleted, so no crash leaves a row of the flow's off the list.
func keysOf(table graph.TableRef) state.Space { return state.Lasting(nameOf(table) + " keys") }

// List notes in txn the keys that a batch writes to a shared table. kept has
// those of rows that are the flow's, but are not written now.
func (f *footprint) List(txn *state.Txn, target connectors.Target, writes []connectors.Write, kept []connectors.Key) {
	if f.Shared() && f.isKeyless() {
		f.sent += int64(len(writes))
		txn.SetEarly(sentSpace, "", nameOf(f.entry.Table), strconv.AppendInt(nil, f.sent, 10))
	}
	if !f.listsKeys() {
		return
	}
	if f.terms.ChangesOnly {
		kept = nil // those were read only for the flow's state
	}
	for _, key := range kept {
		stored := connectors.StoredKey(target, key)
		txn.Set(f.keys, "", stored.ID(), txn.Pack(stored...))
	}
	for i := range writes {
		if writes[i].Delete {
			continue
		}
		stored := connectors.StoredKey(target, writes[i].Key)
		if id := stored.ID(); writes[i].New || !txn.Has(f.keys, "", id) {
			txn.SetEarly(f.keys, "", id, txn.Pack(stored...))
		}
	}
}

// Unlist takes off the list, once txn commits, the keys that writes delete.
func (f *footprint) Unlist(txn *state.Txn, target connectors.Target, writes []connectors.Write) {
	for i := 0; i < len(writes) && f.listsKeys(); i++ {
		if writes[i].Delete {
			txn.Delete(f.keys, "", connectors.StoredKey(target, writes[i].Key).ID())
		}
	}
}

// IsForeign reports whether the row with this key, if there is one, is surely not the flow's.
func (f *footprint) IsForeign(txn *state.Txn, target connectors.Target, key connectors.Key) bool {
	return f.record.Listed && !txn.Has(f.keys, "", connectors.StoredKey(target, key).ID())
}

// Keys is [connectors.Target.Keys] for the flow's own rows. Every batch so far must have committed.
func (f *footprint) Keys(ctx context.Context, target connectors.Target, emit func([]connectors.Key) error) error {
	if !f.Shared() {
		return connectors.Keys(ctx, target, emit)
	}
	for pages := new(state.Pager); pages.More(); {
		var keys []connectors.Key
		err := f.store.Update(func(txn *state.Txn) error {
			for _, packed := range pages.Next(txn, f.keys, keyBatch) {
				key, _ := txn.Unpack(packed)
				keys = append(keys, key)
			}
			return nil
		})
		if err == nil && keys != nil {
			err = emit(keys)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// errFound ends a search of a table.
var errFound = errors.New("found")

// HasForeignRows reports whether a shared table has a row that is not on the flow's list.
func (f *footprint) HasForeignRows(ctx context.Context, txn *state.Txn, target connectors.Target) (bool, error) {
	if !f.Shared() || f.terms.Spec.Journal {
		return false, nil
	}
	err := connectors.Keys(ctx, target, func(keys []connectors.Key) error {
		if slices.ContainsFunc(keys, func(key connectors.Key) bool { return !txn.Has(f.keys, "", key.ID()) }) {
			return errFound
		}
		return nil
	})
	if errors.Is(err, errFound) {
		return true, nil
	}
	return false, err
}

// Share gives up a table that the flow owns, before another flow first writes it.
// Every row there is still this flow's, so it lists them all. The flow must not
// be writing meanwhile. sinkOf opens one of its data sources.
func (o *Ownership) Share(ctx context.Context, store *state.Store, table graph.TableRef, sinkOf func(dataSource string) (connectors.Sink, error)) error {
	entry := o.Find(table)
	if entry == nil || !entry.Owned {
		return nil
	}
	err := store.Update(func(txn *state.Txn) error {
		last, known := state.Load[footprintRecord](txn, footprintSpace, nameOf(table))
		if !known || last.Shared || last.Keys.Key == nil {
			return nil
		}
		sink, err := sinkOf(last.DataSource)
		if err != nil {
			return err
		}
		last.Shared, last.Listed = true, true
		state.Save(txn, footprintSpace, nameOf(table), last)
		return listAll(ctx, store, sink, table, connectors.TargetSpec{Table: last.Keys, Memo: entry.Memo})
	})
	if err != nil {
		return err
	}
	entry.Owned = false
	return o.Save()
}

func listAll(ctx context.Context, store *state.Store, sink connectors.Sink, table graph.TableRef, spec connectors.TargetSpec) error {
	readable, reads := sink.(connectors.ReadBackSink)
	if !reads {
		return nil
	}
	rows, err := readable.OpenReadBack(ctx, spec)
	if errors.Is(err, connectors.ErrNoTable) {
		return nil
	} else if err != nil {
		return err
	}
	space := keysOf(table)
	return rows.Keys(ctx, func(keys []connectors.Key) error {
		return store.Update(func(txn *state.Txn) error {
			for _, key := range keys {
				txn.Set(space, "", key.ID(), txn.Pack(key...))
			}
			return nil
		})
	})
}

// maxFields is the most top-level fields that a flow lists for a table. Past
// that the names are data, and documents are replaced whole, which only the table's owner may do.
const maxFields = 2_000

func (f *footprint) addFields(names []string) {
	for _, name := range names {
		switch {
		case f.fields[name]:
		case len(f.entry.Fields) >= maxFields:
			f.entry.Replace = true
		default:
			f.fields[name] = true
			f.entry.Fields = append(f.entry.Fields, name)
		}
	}
}

// listFields notes the fields that the flow is known to write.
func (f *footprint) listFields() {
	f.fields = map[string]bool{}
	for _, name := range f.entry.Fields {
		f.fields[name] = true
	}
	if table := f.terms.Spec.Table; !table.Open && f.Probe != nil {
		f.addFields(connectors.ColumnNames(table.Columns))
	}
}

// listStoredFields is for a table that the flow has owned with no list of its
// fields. It replaced whole rows there, so whatever they hold is its own. A schema
// tells better, unless the flow has been reset and may have another by now.
func (f *footprint) listStoredFields(ctx context.Context) error {
	if !f.terms.Spec.Table.Open && (f.terms.Resumes || !f.entry.Owned) {
		return nil
	}
	if connectors.IsTabular(f.terms.Sink) {
		table, err := f.terms.Sink.Describe(ctx, f.entry.Table.Table)
		f.addFields(connectors.ColumnNames(table.Columns))
		return err
	}
	return f.Probe.read(ctx, nil, func(_ connectors.Key, row connectors.Record) error {
		f.addFields(row.Names)
		return nil
	})
}

// LacksFields reports whether writes have a field that the flow has not written before.
func (f *footprint) LacksFields(writes []connectors.Write) bool {
	if !f.terms.Spec.Table.Open || f.Probe == nil || f.entry.Replace && !f.sharesDocuments() {
		return false
	}
	var last []string
	for i := range writes {
		names := writes[i].Row.Names
		if !slices.Equal(names, last) && slices.ContainsFunc(names, func(name string) bool { return !f.fields[name] }) {
			return true
		}
		last = names
	}
	return false
}

// NoteFields is called while no write is under way. The caller then saves the
// ledger and opens the table again, before it makes these writes.
func (f *footprint) NoteFields(writes []connectors.Write) error {
	for i := range writes {
		f.addFields(writes[i].Row.Names)
	}
	if f.entry.Replace && f.sharesDocuments() {
		return connectors.WithRemedy(
			fmt.Errorf("the rows have had more than %d names of top-level fields, which is too many to tell from those of the table's other writers", maxFields),
			"move the varying names into one object field, or let the flow own the table with clean_data(); then reset the flow")
	}
	return nil
}

func (f *footprint) sharesDocuments() bool { return f.Shared() && !connectors.IsTabular(f.terms.Sink) }

// Rewritten says that every row has been written again, so the fields that the
// flow no longer produces are gone, and their names are free for others to use.
func (f *footprint) Rewritten() {
	if table := f.terms.Spec.Table; !table.Open && f.Probe != nil {
		f.entry.Fields, f.entry.Replace = connectors.ColumnNames(table.Columns), false
	}
}
