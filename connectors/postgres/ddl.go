package postgres

import (
	"cmp"
	"slices"

	"tap/connectors"
)

// compareColumns works out what DDL did to the values of a table that is still the same one.
func compareColumns(old connectors.Table, oldNote storageNote, now connectors.Table, note storageNote) connectors.TableChange {
	change := connectors.TableChange{Table: now, Refresh: hasChangedEntry(oldNote.Labels, note.Labels) || hasChangedEntry(oldNote.PrintedBy, note.PrintedBy)}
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
func hasChangedEntry[K, V comparable](old, now map[K]V) bool {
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
