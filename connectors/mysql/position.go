package mysql

import (
	"encoding/json"
	"errors"

	"tap/connectors"
	"tap/connectors/mysql/internal/binlog"
)

const (
	positionVersion = 1
	resetRemedy     = "reset the flow, to load its tables again"
)

// position is all that a log needs, beside the schemas, to read on.
type position struct {
	Version int `json:"v"`
	binlog.Point
	// Delivered is how far the transaction that starts at Point has been delivered.
	Delivered rowPlace `json:"delivered,omitzero"`
	// Split means that part of a transaction came from another server, and that its end may be still to come.
	Split bool `json:"split,omitempty"`
	// Skips holds, by table, the point before which a refresh stands in for its events.
	Skips   map[string]binlog.Point `json:"skips,omitempty"`
	Dropped []string                `json:"dropped,omitempty"`
	// Prepared holds the XA transactions that await their outcome, by id.
	Prepared map[string]*preparedChanges `json:"prepared,omitempty"`
	// IDs and Inspections are those of the [watch], where the log is filtered.
	IDs         map[string]innoDBIDs `json:"innodb_ids,omitempty"`
	Inspections int64                `json:"inspections,omitempty"`
	// Asked is the inspection that a mark of Head waits for.
	Asked int64 `json:"asked,omitempty"`
}

// rowPlace counts a transaction's events, and the rows of the last of them. Unlike
// a count of changes, it means the same after the list of tables has changed.
type rowPlace struct {
	Event int `json:"event"`
	Row   int `json:"row"`
}

func (p rowPlace) isInside() bool { return p.Event > 0 }

func (p rowPlace) after(other rowPlace) bool {
	return p.Event > other.Event || p.Event == other.Event && p.Row > other.Row
}

func (p position) encode() connectors.Position {
	p.Version = positionVersion
	encoded, _ := json.Marshal(p) // plain data always encodes
	return encoded
}

func decodePosition(encoded connectors.Position) (position, error) {
	var p position
	if json.Unmarshal(encoded, &p) != nil || p.Version != positionVersion || p.File == "" {
		return p, connectors.WithRemedy(errors.New("the saved binlog position is damaged, or from a newer version"), resetRemedy)
	}
	return p, nil
}
