package mongodb

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/connectors"
)

const positionVersion = 1

// clusterTime orders the oplog: seconds in the high half, a counter in the low.
// The changes of one transaction share a time.
type clusterTime uint64

func timeOf(t bson.Timestamp) clusterTime { return clusterTime(t.T)<<32 | clusterTime(t.I) }

func (t clusterTime) timestamp() *bson.Timestamp {
	return &bson.Timestamp{T: uint32(t >> 32), I: uint32(t)}
}

// place is a point in the oplog. Everything before Time lies behind it. So do
// the events at Time up to the one with Token, or all of them if there is none.
//
// A stream is reopened at Time, not at Token, so the event that gave the token
// need not be among the collections followed now.
type place struct {
	Time  clusterTime `json:"time,string"`
	Token string      `json:"token,omitempty"`
}

// covers relies on resume tokens sorting in the order of their events.
func (p place) covers(other place) bool {
	if p.Time != other.Time {
		return p.Time > other.Time
	}
	return p.Token == "" || other.Token != "" && p.Token >= other.Token
}

// placeOfToken reads the time that a resume token starts with, in hex after a type byte.
func placeOfToken(token bson.Raw) (place, error) {
	const timestampType, timeDigits = "82", 16
	data, _ := token.Lookup("_data").StringValueOK()
	if digits, ok := strings.CutPrefix(data, timestampType); ok && len(digits) >= timeDigits {
		if t, err := strconv.ParseUint(digits[:timeDigits], 16, 64); err == nil {
			return place{clusterTime(t), data}, nil
		}
	}
	return place{}, fmt.Errorf("the server's resume token %s is of an unknown form", token)
}

// position is the stored form of a place.
type position struct {
	Version int    `json:"version"`
	Server  string `json:"server"`
	place
	// Witness is 0 where none is known; see oplog.go.
	Witness clusterTime `json:"witness,string,omitempty"`
	// Partial is that of the batch.
	Partial bool `json:"partial,omitempty"`
}

func (p place) position(server string, witness clusterTime) connectors.Position {
	return position{Server: server, place: p, Witness: witness}.encode()
}

func (p position) encode() connectors.Position {
	p.Version = positionVersion
	stored, _ := json.Marshal(p) // plain fields always encode
	return stored
}

func parsePosition(stored connectors.Position) (position, error) {
	var p position
	if json.Unmarshal(stored, &p) != nil || p.Version != positionVersion {
		return p, connectors.WithRemedy(errors.New("the saved log position is damaged, or from a newer tap"), "upgrade tap, or reset the flow")
	}
	return p, nil
}
