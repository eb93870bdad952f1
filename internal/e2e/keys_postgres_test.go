package e2e

import (
	"fmt"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/internal/expect"
)

func TestAKeyThatChangesToAnEqualOneIsRespelledInPostgres(t *testing.T) {
	t.Parallel()
	s, source, target := pair(t, "postgres", "postgres")
	keys := []struct{ native, old, now string }{
		{"numeric", "1.0", "1.00"}, {"float8", "0", "-0"}, {"real", "-0", "0"}, {"numeric[]", "{1.0}", "{1.00}"}, {"jsonb", "[1]", "[1.0]"},
		{"interval", "1 day", "24:00:00"}, {"numrange", "[1.0,2)", "[1.00,2)"}, {"bpchar", "a", "a "},
	}
	for i, key := range keys {
		source.exec(fmt.Sprintf("CREATE TABLE t%d (k %s PRIMARY KEY, v int); INSERT INTO t%[1]d VALUES ('%[3]s', 1)", i, key.native, key.old))
	}
	source.exec("CREATE TABLE t_bare (a int, k numeric, PRIMARY KEY (a, k)); INSERT INTO t_bare VALUES (1, 1.0)")
	s.eval(`Flow("f").read_from(Source("Shop", table_re="t.*")).write_to("Views").save().start().wait_synced()`)
	for i, key := range keys {
		source.exec(fmt.Sprintf("UPDATE t%d SET k = '%s'", i, key.now))
	}
	source.exec("UPDATE t_bare SET k = 1.00")
	s.eval("wait f")
	for i, key := range keys {
		target.expectSpelled(fmt.Sprintf("SELECT concat(k) FROM t%d", i), key.now)
	}
	target.expectSpelled("SELECT k::text FROM t_bare", "1.00")
}

func TestARespelledKeyLeavesNoSecondRowWhereKeysAreText(t *testing.T) {
	p := newPostgresSource(t, "CREATE TABLE lists (k numeric[] PRIMARY KEY); INSERT INTO lists VALUES ('{1.0}'), ('{2.0}')")
	p.eval(`Flow("f").read_from("From.lists").write_to("To.lists").save()` + "\nstart f\nwait f")
	p.from.Exec(t, "UPDATE lists SET k = ARRAY[round(k[1], 2)]; UPDATE lists SET k = '{2.000}' WHERE k = '{2}'")
	p.eval("wait f")
	p.to.expectSpelled("SELECT k FROM lists ORDER BY k", "[1.00]", "[2.000]")
}

// expectDocuments compares a collection in the order of _id, as relaxed Extended JSON.
func (d *database) expectDocuments(collection string, want ...string) {
	d.t.Helper()
	cursor, err := d.mongo.Collection(collection).Aggregate(d.t.Context(), bson.A{bson.M{"$sort": bson.M{"_id": 1}}})
	expect.NoError(d.t, err)
	var got []string
	for cursor.Next(d.t.Context()) {
		text, err := bson.MarshalExtJSON(cursor.Current, false, false)
		expect.NoError(d.t, err)
		got = append(got, string(text))
	}
	expect.NoError(d.t, cursor.Err())
	expect.Equal(d.t, got, want)
}

func TestPostgresKeysThatAreNoPlainIDsReachMongoDB(t *testing.T) {
	t.Parallel()
	s, source, target := pair(t, "postgres", "mongodb")
	source.exec(`CREATE TABLE t_list (k int[] PRIMARY KEY, v int); INSERT INTO t_list VALUES ('{}', 0), ('{1}', 0), ('{1,2}', 0), ('{2,1}', 0);
		CREATE TABLE t_two (a int[], b text[], PRIMARY KEY (a, b)); INSERT INTO t_two VALUES ('{1}', '{x}'), ('{2}', '{y}');
		CREATE TABLE t_json (k jsonb PRIMARY KEY); INSERT INTO t_json VALUES ('1'), ('[1]'), ('{"a": 1}'), ('{"_array": [1]}');
		CREATE TABLE t_null (k jsonb[] PRIMARY KEY); INSERT INTO t_null VALUES ('{"null"}');
		CREATE TABLE t_number (k numeric PRIMARY KEY); INSERT INTO t_number VALUES (1.0)`)
	s.eval(`Flow("f").read_from(Source("Shop", table_re="t_.*")).write_to("Views").save().start().wait_synced()`)
	source.exec(`UPDATE t_list SET v = 1 WHERE k = '{1,2}'; DELETE FROM t_list WHERE k = '{1}'; UPDATE t_two SET a = '{3,4}' WHERE a = '{2}';
		DELETE FROM t_json WHERE k = '1'; UPDATE t_number SET k = 1.00`)
	s.eval("wait f")
	target.expectDocuments("t_list", `{"_id":{"_array":[]},"k":[],"v":0}`, `{"_id":{"_array":[1,2]},"k":[1,2],"v":1}`, `{"_id":{"_array":[2,1]},"k":[2,1],"v":0}`)
	target.expectDocuments("t_two", `{"_id":{"a":[1],"b":["x"]},"a":[1],"b":["x"]}`, `{"_id":{"a":[3,4],"b":["y"]},"a":[3,4],"b":["y"]}`)
	target.expectDocuments("t_json", `{"_id":{"a":1},"k":{"a":1}}`, `{"_id":{"_array":{"_array":[1]}},"k":{"_array":[1]}}`, `{"_id":{"_array":[1]},"k":[1]}`)
	target.expectDocuments("t_number", `{"_id":{"$numberDecimal":"1.00"},"k":{"$numberDecimal":"1.00"}}`)
	s.verify("f")
	s.fails(`Flow("id").read_from("Shop.t_list").rename("k", "_id").write_to("Views.id").save()`, "the key _id is an array", "rename the field")

	s.eval("stop f\nreset f")
	source.exec("DELETE FROM t_list WHERE v = 0")
	s.eval("start f\nwait f")
	target.expectDocuments("t_list", `{"_id":{"_array":[1,2]},"k":[1,2],"v":1}`)
	target.expectDocuments("t_null", `{"_id":{"_array":[null]},"k":[null]}`)

	source.exec("INSERT INTO t_json VALUES ('null')")
	s.fails("wait f", `the key field "k" is null`)
}
