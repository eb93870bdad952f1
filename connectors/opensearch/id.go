package opensearch

import (
	"fmt"
	"strings"

	"tap/connectors"
	"tap/connectors/internal/astext"
)

const maxIDBytes = 512

// keying has the kind of each field of a key, and turns keys into ids and back.
//
// The id of one field is its text, if that reads back as the same value. Any other is a
// JSON array, in which a value that its field's kind would misread is an object, as in {"text":"7"}.
type keying []connectors.Kind

func (k keying) id(key connectors.Key) (id string, err error) {
	if len(key) == 1 {
		v := key[0]
		id = astext.KeyText(v)
		// A shorter key is the id of a document that somebody else wrote.
		if len(k) > 1 || id != "" && astext.IsReadAs(k[0], id, v) && k.parseArray(id) == nil {
			return id, checkLength(id)
		}
	}
	parts := make([]connectors.Value, len(key))
	for i, v := range key {
		if parts[i], err = astext.ToPart(k[i], v); err != nil {
			return "", err
		}
	}
	id = connectors.Array(parts).String()
	return id, checkLength(id)
}

func checkLength(id string) error {
	if len(id) > maxIDBytes {
		return connectors.WithRemedy(fmt.Errorf("the key takes %d bytes, and an _id at most %d", len(id), maxIDBytes), "name a shorter key with pk=[...]")
	}
	return nil
}

func (k keying) key(id string) connectors.Key {
	if key := k.parseArray(id); key != nil {
		return key
	}
	if len(k) == 1 {
		return connectors.Key{astext.ReadKey(k[0], id)}
	}
	return connectors.Key{connectors.Text(id)}
}

// parseArray is nil unless id is just as an array of a key's parts is written.
func (k keying) parseArray(id string) connectors.Key {
	if !strings.HasPrefix(id, "[") {
		return nil
	}
	parts, err := astext.ParseJSON([]byte(id))
	if err != nil || len(parts.Array()) != len(k) {
		return nil
	}
	key, again := make(connectors.Key, len(k)), make([]connectors.Value, len(k))
	for i, part := range parts.Array() {
		key[i] = astext.FromPart(k[i], part)
		again[i], _ = astext.ToPart(k[i], key[i]) // a failure makes the text differ
	}
	if connectors.Array(again).String() != id {
		return nil
	}
	return key
}
