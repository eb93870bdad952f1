package cluster

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"tap/connectors"
	"tap/runtime/control"
)

// recordVersion covers all that passes through Temporal, and the order of the workflow's steps.
// Heartbeats and the result of a lease have the version of its assignment.
const recordVersion = 1

var (
	errNewer       = connectors.WithRemedy(errors.New("a newer tap has stored this flow"), "upgrade tap on this machine")
	errOlderWorker = connectors.WithRemedy(errors.New("a worker has an older tap than this machine"), "upgrade the workers first")
)

// decodeUpTo looks at the version first, since a newer one may have any shape.
func decodeUpTo[T any](newest int, stored []byte) (decoded T, err error) {
	var header struct{ Version int }
	if err := json.Unmarshal(stored, &header); err != nil {
		return decoded, err
	} else if header.Version > newest {
		return decoded, errNewer
	}
	err = json.Unmarshal(stored, &decoded)
	return decoded, err
}

// storedDefinition is JSON that the workflow passes on unread, so that an older
// worker cannot drop a part of it.
type storedDefinition = json.RawMessage

// decodeDefinition refuses a field that it does not know, since ignoring one could change what a flow writes.
func decodeDefinition(stored storedDefinition) (definition control.Definition, err error) {
	decoder := json.NewDecoder(bytes.NewReader(stored))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&definition); err != nil {
		return definition, fmt.Errorf("%w: %w", err, errNewer)
	}
	return definition, nil
}
