package pipe_test

import (
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/internal/expect"
	"tap/internal/testserver"
	"tap/runtime/pipe"
)

const everyType = `
CREATE TABLE t (id BIGINT UNSIGNED PRIMARY KEY, wide DECIMAL(65,30), price DECIMAL(10,2), single FLOAT, twice DOUBLE,
	at DATETIME(6), stamp TIMESTAMP(6) NULL, day DATE, span TIME(6), yr YEAR, flag TINYINT(1), bits BIT(16),
	word VARCHAR(20), latin VARCHAR(5) CHARACTER SET latin1, raw VARBINARY(8), size ENUM('s','it''s'), rights SET('r','w'), doc JSON);
INSERT INTO t VALUES
	(18446744073709551614, -12345678901234567890123456789012345.123456789012345678901234567891, 10.50, 1.1, 0.30000000000000004e0,
		'2025-03-30 02:30:00.000001', '2025-03-01 08:00:00.999999', '2024-02-29', '-800:10:05.500001', 2155, 2, 0x0A01,
		'größe "\n 订单', 'é€', 0xCAFE00, 'it''s', 'r,w', '{"big": 9007199254740993, "f": 1.5, "n": null, "day": "2025-01-01", "list": [1, "x"]}'),
	(1, 0, 0, 0, 1e300, '1000-01-01', '1970-01-02', '9999-12-31', '00:00:00', 1901, 0, 0, '', '', '', 's', '', '"text"');
INSERT INTO t (id) VALUES (2);
CREATE TABLE empty_one (id INT PRIMARY KEY);
CREATE TABLE keyless (n INT); INSERT INTO keyless VALUES (7), (7)`

func TestAMySQLTableIsReproducedExactly(t *testing.T) {
	const columns = `SELECT table_name, column_name, column_type, column_key, character_set_name FROM information_schema.columns
		WHERE table_schema = DATABASE() ORDER BY table_name, ordinal_position`
	for _, zone := range []string{"UTC", "+05:30"} {
		source, target := newDatabase(t, "mysql"), newDatabase(t, "mysql")
		source.config.Options["timezone"], target.config.Options["timezone"] = zone, zone
		source.exec(everyType)
		sent := source.sync("")
		if state := target.load(sent.text); state != sent.state() {
			t.Errorf("the target printed %s, want %s", state, sent.state())
		}
		for _, query := range []string{columns, "SELECT * FROM t ORDER BY id", "SELECT * FROM keyless"} {
			target.expect(query, source.query(query))
		}
		for _, want := range []string{`"price":10.50,`, `"wide":-12345678901234567890123456789012345.123456789012345678901234567891,`, `"stamp":"2025-03-01T08:00:00.999999Z"`} {
			if !strings.Contains(sent.text, want) {
				t.Errorf("%s is not in\n%s", want, sent.records)
			}
		}
	}
}

func TestACollectionIsFollowedWithItsTypes(t *testing.T) {
	from, to := testserver.MongoDB(t), testserver.MongoDB(t)
	source := &database{t: t, config: pipe.Config{Type: "mongodb", Options: from.Options}}
	target := &database{t: t, config: pipe.Config{Type: "mongodb", Options: to.Options}}
	price, err := bson.ParseDecimal128("19.90")
	expect.NoError(t, err)
	first, second, people := bson.NewObjectID(), bson.NewObjectID(), from.DB.Collection("people")
	document := func(id bson.ObjectID, more ...bson.E) bson.D {
		return append(bson.D{{Key: "_id", Value: id}, {Key: "price", Value: price}, {Key: "tags", Value: bson.A{"a"}}}, more...)
	}
	secret, later := bson.E{Key: "secret", Value: "hidden"}, bson.E{Key: "later", Value: time.UnixMilli(1e12)}
	_, err = people.InsertOne(t.Context(), document(first, secret))
	expect.NoError(t, err)
	state := target.load(source.sync("", entry("people", byLog, "secret")).text)

	_, err = people.InsertOne(t.Context(), document(second, secret, later))
	expect.NoError(t, err)
	_, err = people.DeleteOne(t.Context(), bson.M{"_id": first})
	expect.NoError(t, err)
	sent := source.sync(state, entry("people", byLog, "secret"))
	target.load(sent.text)

	cursor, err := to.DB.Collection("people").Find(t.Context(), bson.D{})
	expect.NoError(t, err)
	var got []bson.Raw
	expect.NoError(t, cursor.All(t.Context(), &got))
	want, err := bson.Marshal(document(second, later))
	expect.NoError(t, err)
	if len(sent.records) != 2 || len(got) != 1 || got[0].String() != bson.Raw(want).String() {
		t.Errorf("%s gave %v, want %v", sent.records, got, bson.Raw(want))
	}
}
