package postgres

import (
	"encoding/json"
	"errors"
	"hash/crc32"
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
	// Labels has a checksum for each label of the columns' enums.
	Labels map[uint32]uint32 `json:"labels,omitempty"`
	// PrintedBy has a version of each enum label and each composite type that the
	// columns use, at any depth, and the locale of money. When one changes, stored values print otherwise.
	// Notes that are older than this field have only Labels to go by.
	PrintedBy map[string]string `json:"printed_by,omitempty"`
	WithHeirs bool              `json:"with_heirs,omitempty"`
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
	note := storageNote{Version: storageNoteVersion, Labels: map[uint32]uint32{}, PrintedBy: d.PrintedBy, WithHeirs: d.withHeirs}
	for _, a := range d.Attributes {
		note.Columns = append(note.Columns, a.storedColumn)
		for oid, label := range a.Type.Labels {
			note.Labels[oid] = crc32.ChecksumIEEE([]byte(label))
		}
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
