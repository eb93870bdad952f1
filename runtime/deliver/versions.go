package deliver

import (
	"context"
	"slices"
	"strings"
	"time"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// Versions reads a journal's table as the plain table of its keys' last versions.
// It is a [connectors.ReadBack] of what the last Load has found.
type Versions struct {
	target *plan.Target
	table  connectors.ReadBack
	// hasOwnIDs means that the table gives each row a [connectors.IDField].
	hasOwnIDs bool
	store     *state.Store
	// space has a [journalEntry] under the ID of each stored key.
	space state.Space
	// last is the highest time or sequence that has been read.
	last int64
}

// OpenVersions reads nothing yet. It keeps what it reads in a space of the store.
func OpenVersions(ctx context.Context, conns *plan.Connections, target *plan.Target, spec connectors.TargetSpec, store *state.Store, space state.Space) (*Versions, error) {
	sink, err := conns.SinkOf(ctx, target)
	if err != nil {
		return nil, err
	}
	table, err := sink.(connectors.ReadBackSink).OpenReadBack(ctx, spec)
	if err != nil {
		return nil, err
	}
	hasOwnIDs := !connectors.IsTabular(sink) && !connectors.HasTopics(sink) && !conns.KeepsJournalFiles(ctx, target.Name.DataSource)
	return &Versions{target: target, table: table, hasOwnIDs: hasOwnIDs, store: store, space: space}, nil
}

// Load reads the whole table.
func (v *Versions) Load(ctx context.Context) error {
	err := v.store.Update(func(txn *state.Txn) error {
		txn.ClearIfUsed(v.space)
		return nil
	})
	if err != nil {
		return err
	}
	var page []connectors.Record
	size := 0
	err = v.table.Rows(ctx, nil, func(_ connectors.Key, row connectors.Record) (err error) {
		page, size = append(page, row), size+row.Size()
		if len(page) == pageRows || size >= connectors.MaxBatchBytes {
			err = v.add(page)
			page, size = nil, 0
		}
		return err
	})
	if err != nil {
		return err
	}
	return v.add(page)
}

// add keeps those of the table's rows that are the last of their keys so far.
func (v *Versions) add(rows []connectors.Record) error {
	return v.store.Update(func(txn *state.Txn) error {
		spec := v.target.Spec()
		for _, stored := range rows {
			key, row := v.plain(stored)
			version := rowVersion{row: connectors.Object(row), since: field(stored, connectors.SequenceField).Int(), isStored: true}
			gone := field(stored, connectors.OpField).Text() == connectors.OpDelete.String()
			if v.target.Write.Mode == graph.ModeHistory {
				version.since, gone = microsOf(field(stored, connectors.ValidFromField)), !field(stored, connectors.ValidToField).IsNull()
			}
			if gone {
				version.row = connectors.Null()
			}
			v.last = max(v.last, version.since)
			packed, known := txn.Get(v.space, "", key.ID())
			if spec.ForbiddenNull(v.target.RowKey, key) < 0 && (!known || unpackEntry(txn, packed).current.since <= version.since) {
				txn.Set(v.space, "", key.ID(), journalEntry{key: key, current: version}.pack(txn))
			}
		}
		return nil
	})
}

// microsOf allows for a table of JSON, which holds an instant as text.
func microsOf(instant connectors.Value) int64 {
	if instant.Kind() != connectors.KindText {
		return instant.UnixMicro()
	}
	at, _ := time.Parse(time.RFC3339, instant.Text()) // other text is before every version
	return at.UnixMicro()
}

// field allows for a table that spells its columns in another case.
func field(stored connectors.Record, name string) connectors.Value {
	i := stored.Index(name)
	if i < 0 {
		i = slices.IndexFunc(stored.Names, func(other string) bool { return strings.EqualFold(name, other) })
	}
	if i < 0 {
		return connectors.Null()
	}
	return stored.Values[i]
}

// plain takes the journal's own fields from a stored row.
func (v *Versions) plain(stored connectors.Record) (key connectors.Key, row connectors.Record) {
	for _, column := range plan.JournalColumns(v.target.Write.Mode, nil) {
		stored = stored.Without(column.Name)
	}
	if v.hasOwnIDs {
		stored = alteredRow(stored.Without(connectors.IDField), connectors.ColumnChange{From: connectors.SourceIDField, To: connectors.Column{Name: connectors.IDField}})
	}
	for _, name := range v.target.RowKey {
		key = append(key, field(stored, name))
	}
	return key, stored
}

func (v *Versions) storedForm(write connectors.Write) (connectors.Key, connectors.Record, error) {
	if v.target.Write.Mode == graph.ModeHistory {
		write = versionWrite(write, 0)
	} else {
		write = changeWrite(write.Row, change{op: connectors.OpInsert})
	}
	stored, err := v.table.StoredRow(write)
	key, row := v.plain(stored)
	return key, row, err
}

// StoredRow implements [connectors.ReadBack].
func (v *Versions) StoredRow(write connectors.Write) (connectors.Record, error) {
	_, row, err := v.storedForm(write)
	return row, err
}

// StoredKey implements [connectors.KeyLister].
func (v *Versions) StoredKey(key connectors.Key) connectors.Key {
	if v.target.Write.Mode == graph.ModeHistory {
		return v.table.StoredKey(versionKey(key, 0))[:len(key)]
	}
	stored, _, err := v.storedForm(connectors.Write{Row: connectors.Record{Names: v.target.RowKey, Values: key}})
	if err != nil {
		return key
	}
	return stored
}

// Keys implements [connectors.KeyLister].
func (v *Versions) Keys(_ context.Context, emit func([]connectors.Key) error) error {
	return eachCurrent(v.store, v.space, func(entries []journalEntry) error { return emit(keysIn(entries)) })
}

// Rows implements [connectors.ReadBack].
func (v *Versions) Rows(_ context.Context, keys []connectors.Key, emit func(connectors.Key, connectors.Record) error) error {
	emitAll := func(entries []journalEntry) (err error) {
		for i := 0; i < len(entries) && err == nil; i++ {
			err = emit(entries[i].key, entries[i].current.row.Object())
		}
		return err
	}
	if keys == nil {
		return eachCurrent(v.store, v.space, emitAll)
	}
	return v.store.Update(func(txn *state.Txn) error {
		var entries []journalEntry
		for _, key := range keys {
			if packed, known := txn.Get(v.space, "", key.ID()); known {
				entries = append(entries, unpackEntry(txn, packed))
			}
		}
		return emitAll(slices.DeleteFunc(entries, func(e journalEntry) bool { return !e.current.exists() }))
	})
}

// eachCurrent lists, in batches, the committed entries of a space whose keys have a row.
func eachCurrent(store *state.Store, space state.Space, visit func([]journalEntry) error) error {
	for pages := new(state.Pager); pages.More(); {
		var entries []journalEntry
		err := store.Update(func(txn *state.Txn) error {
			bytes := 0
			for _, packed := range pages.Next(txn, space, keyBatch) {
				if bytes >= connectors.MaxBatchBytes {
					break
				}
				bytes += len(packed)
				if e := unpackEntry(txn, packed); e.current.exists() {
					entries = append(entries, e)
				}
			}
			return nil
		})
		if err == nil && entries != nil {
			err = visit(entries)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func keysIn(entries []journalEntry) []connectors.Key {
	keys := make([]connectors.Key, len(entries))
	for i, e := range entries {
		keys[i] = e.key
	}
	return keys
}
