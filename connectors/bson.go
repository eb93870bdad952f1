package connectors

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strings"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// UUIDLength is the length of a UUID's text, and the [Column.Length] of a
// KindBSON column that holds only UUIDs.
const UUIDLength = 36

// uuidHeader starts a BSON binary of 16 bytes and subtype 4.
const uuidHeader = "\x10\x00\x00\x00\x04"

// UUID makes MongoDB's standard UUID.
func UUID(id [16]byte) Value {
	return BSON(byte(bsoncore.TypeBinary), append([]byte(uuidHeader), id[:]...))
}

// UUID gives the 16 bytes of v, if it is MongoDB's standard UUID. The legacy
// subtype is not one, since each driver gave its bytes another order.
func (v Value) UUID() (id string, ok bool) {
	if v.kind != KindBSON || bsoncore.Type(v.number) != bsoncore.TypeBinary {
		return "", false
	}
	id, ok = strings.CutPrefix(v.text, uuidHeader)
	return id, ok && len(id) == 16
}

// bsonText is a UUID's usual text, and Extended JSON for any other value. What
// that would not spell exactly, such as a string that is not UTF-8, is in base64.
func (v Value) bsonText() string {
	if id, ok := v.UUID(); ok {
		digits := hex.EncodeToString([]byte(id))
		return fmt.Sprintf("%s-%s-%s-%s-%s", digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:])
	}
	raw := bsoncore.Value{Type: bsoncore.Type(v.number), Data: []byte(v.text)}
	if text := raw.String(); strings.HasPrefix(text, `{"$`) && !strings.Contains(text, `\ufffd`) {
		return text
	}
	return base64.StdEncoding.EncodeToString(raw.Data)
}
