package opensearch

import (
	"strings"
	"testing"
	"time"

	"tap/connectors"
	"tap/internal/expect"
)

func TestTheIDsThatTheManualShows(t *testing.T) {
	const number, text = connectors.KindInt, connectors.KindText
	for want, c := range map[string]struct {
		keying
		connectors.Key
	}{
		`7`:              {keying{number}, connectors.Key{connectors.Int(7)}},
		`ada`:            {keying{text}, connectors.Key{connectors.Text("ada")}},
		`1.5`:            {keying{connectors.KindDecimal}, connectors.Key{connectors.Decimal("1.50")}},
		`["eu",7]`:       {keying{text, number}, connectors.Key{connectors.Text("eu"), connectors.Int(7)}},
		`[null]`:         {keying{text}, connectors.Key{{}}},
		`[""]`:           {keying{text}, connectors.Key{connectors.Text("")}},
		`[{"text":"7"}]`: {keying{number}, connectors.Key{connectors.Text("7")}},
	} {
		id, err := c.id(c.Key)
		expect.NoError(t, err)
		expect.Equal(t, id, want)
	}
	_, err := keying{text}.id(connectors.Key{connectors.Text(strings.Repeat("é", 257))})
	expect.Error(t, err, "514 bytes", "pk=")
}

func TestAKeyComesBackFromItsIDWhateverItsFieldsKind(t *testing.T) {
	noon := time.Date(2025, 3, 1, 12, 0, 0, 1000, time.UTC)
	values := []connectors.Value{
		{}, connectors.Bool(true), connectors.Int(7), connectors.Float(0.5), connectors.Decimal("18446744073709551616.25"),
		connectors.Bytes([]byte{0, 255}), connectors.ObjectID([12]byte{1}), connectors.UUID([16]byte{2}),
		connectors.Date(noon), connectors.Instant(noon), connectors.Time("12:00:00"),
		connectors.Array([]connectors.Value{connectors.Int(7)}), connectors.Object(connectors.Record{Names: []string{"text"}, Values: []connectors.Value{connectors.Text("7")}}),
	}
	kinds := []connectors.Kind{connectors.KindAny, connectors.KindText}
	for _, v := range values {
		kinds = append(kinds, v.Kind())
		values = append(values, connectors.Text(v.String()), connectors.Text("["+v.String()+"]"))
	}
	for _, kind := range kinds {
		for _, v := range values {
			for _, key := range []connectors.Key{{v}, {v, v}} {
				k := keying{kind, kind}[:len(key)]
				id, err := k.id(key)
				expect.NoError(t, err)
				if got := k.key(id); got.ID() != key.ID() {
					t.Errorf("in a field of %v, the %v key %v has the id %s, which gives %v", kind, v.Kind(), key, id, got)
				}
			}
		}
	}
}
