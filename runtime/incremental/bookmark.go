package incremental

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"tap/connectors"
	"tap/runtime/node/convert"
)

// bookmark is Singer's stored form. Other taps add members, which are ignored.
type bookmark struct {
	Key   string          `json:"replication_key"`
	Value json.RawMessage `json:"replication_key_value"`
	// IsText keeps text from being read back as a date or an ObjectId, where the
	// server orders those apart and the schema does not say which the field holds.
	IsText bool `json:"replication_key_is_text,omitempty"`
}

func (f field) encode(m mark) json.RawMessage {
	v := m.value
	switch {
	case m.spelling != "" && !f.kind.IsDate():
		v = connectors.Text(m.spelling)
	case v.Kind() == connectors.KindDateTime:
		v = f.withOffset(v)
	}
	isText := m.family == texts && f.kind == connectors.KindAny && !f.readsDateText()
	encoded, _ := json.Marshal(bookmark{f.name, connectors.AppendJSON(nil, v), isText}) // plain data always encodes
	return encoded
}

// withOffset spells a zoneless date-time in RFC 3339, unless that would read back
// as another: the clocks may skip it, or its offset may have seconds.
func (f field) withOffset(v connectors.Value) connectors.Value {
	text := v.Time().Format(time.RFC3339Nano)
	if again, ok := connectors.ParseMoment(text, f.zone); ok && connectors.DateTime(again.In(f.zone), f.zone).Equal(v) {
		return connectors.Text(text)
	}
	return v
}

// decode gives no mark for a bookmark that is empty, or of another replication key.
func (f field) decode(stored json.RawMessage) (m mark, otherKey string, err error) {
	var b bookmark
	if len(stored) == 0 {
		return mark{}, "", nil
	}
	if json.Unmarshal(stored, &b) != nil {
		return mark{}, "", f.malformed(stored, errors.New(`want {"replication_key": NAME, "replication_key_value": VALUE}`))
	}
	if len(b.Value) == 0 || string(b.Value) == "null" {
		return mark{}, "", nil
	}
	if b.Key != "" && b.Key != f.name {
		return mark{}, b.Key, nil
	}
	m = f.readValue(b)
	if !f.holds(m.family) {
		return mark{}, "", f.malformed(b.Value, fmt.Errorf("want %s, as %s holds", f.wanted(), f.name))
	}
	return m, "", nil
}

func (f field) malformed(text json.RawMessage, cause error) error {
	return connectors.WithRemedy(fmt.Errorf("the bookmark of %s is %.100s: %w", f.table, text, cause),
		"correct the state, or reset it to read the table from the beginning")
}

func (f field) wanted() string {
	return [families]string{
		unordered: "a number, a date or text", numbers: "a number", texts: "text",
		objectIDs: "the 24 hex digits of an ObjectId", dates: "an ISO 8601 date or date-time",
	}[familyOf(f.kind)]
}

func (f field) readValue(b bookmark) mark {
	var text string
	if json.Unmarshal(b.Value, &text) != nil {
		return f.readNumber(string(b.Value))
	}
	if date, ok := connectors.ParseMoment(text, f.zone); ok && f.holds(dates) && !b.IsText {
		return f.dateMark(date)
	}
	if worded, ok := f.readWordedDate(text); ok && f.holds(dates) {
		return worded
	}
	id, err := hex.DecodeString(text)
	mayBeID := f.kind == connectors.KindObjectID || f.kind == connectors.KindAny && !f.readsDateText() && !b.IsText
	switch {
	case mayBeID && err == nil && len(id) == 12:
		return mark{family: objectIDs, value: connectors.ObjectID([12]byte(id))}
	case f.kind.IsNumber():
		return f.readNumber(text) // some taps quote their decimals
	default:
		return mark{family: texts, value: connectors.Text(text)}
	}
}

// readNumber gives a float only where the text is just how that float is written.
func (f field) readNumber(text string) mark {
	exact, err := convert.Exact(connectors.Text(text))
	if err != nil {
		return mark{}
	}
	v, err := connectors.ParseJSON(text)
	if err != nil || v.Kind() == connectors.KindDecimal ||
		v.Kind() == connectors.KindFloat && f.kind != connectors.KindFloat && (f.kind.IsNumber() || v.String() != text) {
		v = convert.FromExact(exact)
	}
	return mark{family: numbers, value: v}
}
