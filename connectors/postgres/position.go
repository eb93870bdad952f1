package postgres

import (
	"encoding/json"
	"errors"

	"tap/connectors"
	"tap/connectors/postgres/internal/wal"
)

const positionVersion = 1

// position is all that a log needs, beside the tables' descriptions, to read on.
type position struct {
	Version     int    `json:"v"`
	System      string `json:"system"`
	Timeline    int32  `json:"timeline"`
	Slot        string `json:"slot"`
	Publication string `json:"publication"`
	// LSN says that every transaction whose commit record starts before it has
	// been delivered. It is never the place of a row, since rows of transactions
	// that commit later may come before it.
	LSN wal.LSN `json:"lsn"`
	// Last is the latest transaction. It is under way if its Commit is LSN.
	Last transaction `json:"last,omitzero"`
	// Inspections counts the calls of Head after which the catalog was found unchanged.
	Inspections int `json:"inspections,omitempty"`
	// Asked is the count of Inspections that a mark of Head waits for.
	Asked int `json:"asked,omitempty"`
	// Entry is the publication's newest entry when the position was made, and
	// Republished has the later ones of tables that have been reloaded since.
	Entry         uint32                  `json:"entry"`
	Republished   map[string]uint32       `json:"reentered,omitempty"`
	RereadWindows map[string]rereadWindow `json:"doubts,omitempty"`
}

// transaction is enough to know a transaction again, and so the server's history.
type transaction struct {
	Commit wal.LSN `json:"commit"`
	Micros int64   `json:"micros"`
	// Events counts its rows and truncations that are behind, of any table.
	Events int `json:"events"`
	// Partial means that it is under way, and that some of those gave changes.
	Partial bool `json:"partial,omitempty"`
}

// rereadWindow is a stretch of the log in which a table's rows may predate its
// description. Only their keys are used, and the rows are read from the table.
type rereadWindow struct {
	Until wal.LSN `json:"until"`
	// Reloaded means that a refresh stands in for the rows that have no usable key.
	Reloaded bool `json:"reloaded,omitempty"`
}

func (p position) encode() connectors.Position {
	p.Version = positionVersion
	encoded, _ := json.Marshal(p) // plain data always encodes
	return encoded
}

func decodePosition(encoded connectors.Position) (position, error) {
	var p position
	if json.Unmarshal(encoded, &p) != nil || p.Version != positionVersion || p.LSN == 0 {
		return p, connectors.WithRemedy(errors.New("the saved log position is damaged, or from a newer version"), resetRemedy)
	}
	return p, nil
}
