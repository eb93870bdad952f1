package valkey_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"tap/connectors"
	"tap/connectors/connectortest"
	"tap/internal/expect"
)

func (f fixture) keysOf(target connectors.Target) (keys []connectors.Key) {
	expect.NoError(f, connectors.Keys(f.ctx, target, func(page []connectors.Key) error {
		keys = append(keys, page...)
		return nil
	}))
	return keys
}

func TestIDsAreSpelledAsTheManualSays(t *testing.T) {
	f := newFixture(t)
	cache := f.connect()
	text, number := connectors.KindText, connectors.KindInt
	for want, c := range map[string]struct {
		kinds []connectors.Kind
		key   connectors.Key
	}{
		"t:7":            {[]connectors.Kind{number}, connectors.Key{connectors.Int(7)}},
		"t:1.5":          {[]connectors.Kind{connectors.KindDecimal}, connectors.Key{connectors.Decimal("1.50")}},
		"t:Doe, J%3A%25": {[]connectors.Kind{text}, connectors.Key{connectors.Text("Doe, J:%")}},
		"t:e%2Cu,%null":  {[]connectors.Kind{text, number}, connectors.Key{connectors.Text("e,u"), connectors.Null()}},
		"t:%is-text=7":   {[]connectors.Kind{number}, connectors.Key{connectors.Text("7")}},
	} {
		expect.NoError(t, f.put(f.open(cache, specOf("t", c.kinds...)), want, c.key...))
		expect.Printed(t, f.server.Do(t, "GET", want), `{"v":"`+want+`"}`)
	}
}

func TestKeysThatDifferNeverShareAnID(t *testing.T) {
	f := newFixture(t)
	cache, noon := f.connect(), time.Date(2024, 2, 29, 12, 0, 0, 1000, time.UTC)
	values := []connectors.Value{
		connectors.Null(), connectors.Int(1), connectors.Float(2.5), connectors.Uint(math.MaxUint64), connectors.Float(1e23), connectors.Bool(true),
		connectors.Bytes([]byte{0xff}), connectors.ObjectID([12]byte{0xab}), connectors.UUID([16]byte{1}), connectors.Date(noon),
		connectors.Instant(noon), connectors.DateTime(noon.Add(time.Hour), time.UTC), connectors.Object(connectortest.Row("x", connectors.Decimal("1.50"))),
	}
	for _, v := range slices.Clone(values) {
		values = append(values, connectors.Text(v.String()))
	}
	for _, v := range slices.Clone(values) {
		values = append(values, connectors.Object(connectortest.Row("in", v)), connectors.Array([]connectors.Value{v}))
	}
	for _, text := range []string{"", "%tap", "%null", "%is-text=1", "a:b", "a%3Ab", "a,b", "*"} {
		values = append(values, connectors.Text(text))
	}
	for kind := range connectors.KindUnreadable {
		target := f.open(cache, specOf(kind.String(), kind))
		var want, got []string
		for _, v := range values {
			expect.NoError(t, f.put(target, "", v))
			want = append(want, connectors.Key{v}.ID())
		}
		for _, key := range f.keysOf(target) {
			got = append(got, key.ID())
		}
		slices.Sort(want)
		slices.Sort(got)
		if !slices.Equal(got, want) {
			t.Errorf("a key of kind %s lists %v", kind, f.keysOf(target))
		}
	}
}

func TestATableTouchesNoKeyOfAnother(t *testing.T) {
	f := newFixture(t)
	f.server.Do(t, "MSET", "a", "theirs", "ab:1", "theirs", "a:x:y", "theirs")
	cache, names := f.connect(), []string{"a", "a:b", "a*", "?", "[a]", `a\`, "a:"}
	for _, name := range names {
		target := f.open(cache, specOf(name, connectors.KindText))
		expect.NoError(t, f.put(target, name, connectors.Text("1")))
		expect.NoError(t, f.put(target, name, connectors.Text("b:1")))
	}
	for i, name := range names {
		expect.Equal(t, len(f.keysOf(f.open(cache, specOf(name, connectors.KindText)))), 2)
		expect.NoError(t, cache.Drop(f.ctx, name))
		expect.Equal(t, f.server.Do(t, "DBSIZE").(int64), int64(3+3*(len(names)-i-1)))
	}
	expect.Printed(t, f.server.Strings(t, ""), "map[a:theirs a:x:y:theirs ab:1:theirs]")
}

func TestIDsOfAnEarlierKeyCanBeSwept(t *testing.T) {
	f := newFixture(t)
	f.server.Do(t, "MSET", "t:1", "{}", "t:01,x", "{}", "t:1,2,3", "{}", "t:%zz", "{}")
	target := f.open(f.connect(), specOf("t", connectors.KindInt, connectors.KindInt))
	for _, key := range f.keysOf(target) {
		_, err := target.Write(f.ctx, []connectors.Write{{Key: key, Delete: true, Stored: true}})
		expect.NoError(t, err)
	}
	expect.Printed(t, f.server.Strings(t, ""), "map[]")
}

func TestAKeyOfAnotherTypeIsARowError(t *testing.T) {
	f := newFixture(t)
	f.server.Do(t, "HSET", "t:1", "their", "field")
	spec := specOf("t", connectors.KindInt)
	spec.Shared = true
	rejections, err := f.open(f.connect(), spec).Write(f.ctx, []connectors.Write{
		{Key: connectors.Key{connectors.Int(2)}, Row: connectortest.Row("a", 2)},
		{Key: connectors.Key{connectors.Int(1)}, Row: connectortest.Row("a", 1), New: true},
	})
	if err != nil || len(rejections) != 1 || rejections[0].Index != 1 {
		t.Fatalf("Write = %v, %v", rejections, err)
	}
	expect.Printed(t, f.server.Do(t, "HGET", "t:1", "their"), "field")
	expect.Printed(t, f.server.Strings(t, ""), `map[t:2:{"a":2}]`)
}

func TestAKeyWithNoIDIsARowErrorButCanBeDeleted(t *testing.T) {
	f := newFixture(t)
	const timestampType = 0x11
	target, key := f.open(f.connect(), specOf("t", connectors.KindAny)), connectors.Key{connectors.BSON(timestampType, make([]byte, 8))}
	for deletes, want := range map[bool]int{false: 1, true: 0} {
		rejections, err := target.Write(f.ctx, []connectors.Write{{Key: key, Delete: deletes}})
		expect.NoError(t, err)
		expect.Equal(t, len(rejections), want)
	}
}
