package postgres

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"tap/connectors"
)

const storageNoteVersion = 1

// storageNote is a table's [connectors.Table.Storage]. Two of them show what DDL
// has come between, which the log itself does not tell.
type storageNote struct {
	Version int `json:"v"`
	// Columns are in the order of the table's, and Parts start with the table itself.
	Columns []storedColumn `json:"columns"`
	Parts   []storedPart   `json:"parts"`
	// TypeVersions has a version of each enum label and each composite type that the
	// columns use, at any depth, and the locale of money. When one changes, stored values print otherwise.
	TypeVersions map[string]string `json:"printed_by,omitempty"`
	WithChildren bool              `json:"with_heirs,omitempty"`
}

type storedColumn struct {
	// Number stays the same through a rename.
	Number   int    `json:"number"`
	TypeOID  uint32 `json:"type_oid"`
	Modifier int32  `json:"modifier"`
	// Version changes whenever the column is altered.
	Version string `json:"version"`
	// Expression identifies what a generated column is computed by, and is zero for any other.
	Expression uint32 `json:"expression,omitempty"`
}

func (c storedColumn) isGenerated() bool { return c.Expression != 0 }

type storedPart struct {
	OID uint32 `json:"oid"`
	// Link changes when a partition is attached anew, and File when it is rewritten or truncated.
	Link string `json:"link,omitempty"`
	File uint32 `json:"file"`
}

func (d *definition) storageNote() storageNote {
	note := storageNote{Version: storageNoteVersion, TypeVersions: d.TypeVersions, WithChildren: d.withChildren}
	for _, a := range d.Attributes {
		note.Columns = append(note.Columns, a.storedColumn)
	}
	for _, p := range d.Parts {
		note.Parts = append(note.Parts, p.storedPart)
	}
	return note
}

func (n storageNote) encode() string {
	encoded, _ := json.Marshal(n) // plain data always encodes
	return string(encoded)
}

func storageNoteOf(table connectors.Table) (note storageNote, err error) {
	if json.Unmarshal([]byte(table.Storage), &note) != nil || note.Version != storageNoteVersion || len(note.Parts) == 0 || len(note.Columns) != len(table.Columns) {
		return note, connectors.WithRemedy(errors.New("the saved description of "+table.Name+" is damaged, or from a newer version"), resetRemedy)
	}
	return note, nil
}

func (n storageNote) oid() uint32 { return n.Parts[0].OID }

// isPartitioned goes by a partitioned table's having no file of its own.
func (n storageNote) isPartitioned() bool { return n.Parts[0].File == 0 }

func (n storageNote) holds(oid uint32) bool {
	return slices.ContainsFunc(n.Parts, func(p storedPart) bool { return p.OID == oid })
}

// compareColumns works out what DDL did to the values of a table that is still the same one.
func compareColumns(old connectors.Table, oldNote storageNote, now connectors.Table, note storageNote) connectors.TableChange {
	change := connectors.TableChange{Table: now, Refresh: hasChangedEntry(oldNote.TypeVersions, note.TypeVersions)}
	rewritten := isRewritten(oldNote, note)
	for i, after := range note.Columns {
		name := now.Columns[i].Name
		was := slices.IndexFunc(oldNote.Columns, func(c storedColumn) bool { return c.Number == after.Number })
		// A name that has passed to another column makes old rows look like new ones.
		if namesake := connectors.ColumnIndex(old.Columns, name); namesake >= 0 && namesake != was {
			change.Refresh = true
		}
		if was < 0 {
			continue
		}
		if oldName := old.Columns[was].Name; oldName != name {
			change.Renamed = withEntry(change.Renamed, oldName, name)
		}
		// VACUUM FULL rewrites a table too, but alters no column. A wider limit alters one with no rewrite.
		before := oldNote.Columns[was]
		change.Refresh = change.Refresh || before.TypeOID != after.TypeOID || rewritten && before.Version != after.Version ||
			after.isGenerated() && before.Expression != after.Expression
	}
	return change
}

// hasChangedEntry passes over the entries that only one of the maps has.
func hasChangedEntry(old, now map[string]string) bool {
	for key, was := range old {
		if present, exists := now[key]; exists && present != was {
			return true
		}
	}
	return false
}

func isRewritten(old, now storageNote) bool {
	files := make(map[uint32]uint32, len(old.Parts))
	for _, p := range old.Parts {
		files[p.OID] = p.File
	}
	return slices.ContainsFunc(now.Parts, func(p storedPart) bool {
		file, known := files[p.OID]
		return known && file != p.File
	})
}

// hasLostParts reports whether a partition has been detached or dropped, if only
// for a while. Where the log does not tell of truncated partitions, any rewrite may be one.
func hasLostParts(old, now storageNote, viaRoot bool) bool {
	links := make(map[uint32]string, len(now.Parts))
	for _, p := range now.Parts {
		links[p.OID] = p.Link
	}
	return viaRoot && old.isPartitioned() && isRewritten(old, now) || slices.ContainsFunc(old.Parts, func(p storedPart) bool {
		link, remains := links[p.OID]
		return !remains || link != p.Link
	})
}

// mayHaveBeenUnlogged reports whether rows may have been written between SET
// UNLOGGED and SET LOGGED. Those leave only a new file behind, as VACUUM FULL does,
// but the server refuses them on a table that a publication lists by itself. A
// table's first file has its own number.
func mayHaveBeenUnlogged(old, now storageNote, published publication) bool {
	files := make(map[uint32]uint32, len(old.Parts))
	for _, p := range old.Parts {
		files[p.OID] = p.File
	}
	return slices.ContainsFunc(now.Parts, func(p storedPart) bool {
		_, isListed := published.Tables[p.OID]
		return !isListed && p.File != 0 && p.File != cmp.Or(files[p.OID], p.OID)
	})
}

// hasGainedRows reports whether a table has been attached that may have had rows already.
func hasGainedRows(ctx context.Context, db *pool, known storageNote, now definition) (bool, error) {
	added := slices.DeleteFunc(slices.Clone(now.Parts), func(p part) bool { return known.holds(p.OID) })
	if !slices.ContainsFunc(added, func(p part) bool { return !p.CreatedAsPartition }) {
		return false, nil
	}
	pages, err := pagesOf(ctx, db.queryRow, added)
	return pages > 0, err
}
