package e2e

import (
	"fmt"
	"testing"
)

// Two UUIDs, as Extended JSON and as text.
const (
	firstUUID, firstText   = `{"$uuid": "00112233-4455-6677-8899-aabbccddeeff"}`, "00112233-4455-6677-8899-aabbccddeeff"
	secondUUID, secondText = `{"$uuid": "ffeeddcc-bbaa-9988-7766-554433221100"}`, "ffeeddcc-bbaa-9988-7766-554433221100"
)

func TestAUUIDReachesSQLAsItsText(t *testing.T) {
	for _, to := range []string{"mysql", "sqlite"} {
		t.Run(to, func(t *testing.T) {
			t.Parallel()
			s, source, target := pair(t, "mongodb", to)
			source.command(fmt.Sprintf(`{"insert": "t", "documents": [{"_id": %[1]s, "refs": [%[2]s]}, {"_id": %[2]s, "refs": []}]}`, firstUUID, secondUUID))
			s.eval(`Flow("f").read_from("Shop.t").write_to("Views.t").filter("_id = '` + secondText + `'").write_to("Views.second")
				.save().start().wait_synced()`)
			target.expect("second", fmt.Sprintf(`[{"_id": %q, "refs": []}]`, secondText))
			source.command(`{"delete": "t", "deletes": [{"q": {"_id": ` + secondUUID + `}, "limit": 1}]}`)
			s.eval("wait f\nreset f --table t\nwait f")
			target.expect("t", fmt.Sprintf(`[{"_id": %q, "refs": [%q]}]`, firstText, secondText))
			target.expect("second", `[]`)
		})
	}
}

func TestAUUIDGetsACharColumnAndFitsABinaryOne(t *testing.T) {
	t.Parallel()
	s, source, target := pair(t, "mongodb", "mysql")
	source.command(`{"insert": "t", "documents": [{"_id": ` + firstUUID + `}, {"_id": ` + secondUUID + `}]}`)
	target.exec("CREATE TABLE packed (_id BINARY(16) PRIMARY KEY)")
	s.eval(`Flow("f").read_from("Shop.t").write_to("Views.packed").write_to("Views.made").save().start().wait_synced()`)
	source.command(`{"delete": "t", "deletes": [{"q": {"_id": ` + secondUUID + `}, "limit": 1}]}`)
	s.eval("wait f\nreset f --table t\nwait f")
	expectRows(t, target.query("SELECT BIN_TO_UUID(_id) AS id FROM packed"), []row{{"id": firstText}})
	const madeType = "SELECT COLUMN_TYPE AS type FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = 'made'"
	expectRows(t, target.query(madeType), []row{{"type": "char(36)"}})
}

// The first row fits the source's types, and the second outgrows each that the script writes.
func TestAFieldThatAScriptWritesOutgrowsItsSourceType(t *testing.T) {
	for name, node := range map[string]string{
		"js assigns": `js('''record.code += record.code; record["n"] *= 100; record.price = record.price / 2
			record.size = record.id == 1 ? "s" : "xl"; record.at = new Date(record.id * 1500 - 1500); return record''')`,
		"js builds": `js('''return {id: record.id, kept: record.kept, code: record.code + record.code, n: record.n * 100,
			price: record.price / 2, size: record.id == 1 ? "s" : "xl", at: new Date(record.id * 1500 - 1500)}''')`,
		"py": `py('''def change(r):
			r["code"] += r["code"]; r["n"] *= 100; r["price"] = r["price"] / 2
			return r | {"kept": r["kept"], "size": "s" if r["id"] == 1 else "xl", "at": r["at"] + timedelta(milliseconds=r["id"] * 1500 - 1500)}''')`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, source, target := pair(t, "mysql", "mysql")
			source.exec(`CREATE TABLE t (id INT PRIMARY KEY, kept VARCHAR(3), code VARCHAR(2), n TINYINT, price DECIMAL(4,2), size ENUM('s'), at DATETIME);
				INSERT INTO t VALUES (1, 'k', 'a', 1, 1, 's', '1970-01-01')`)
			s.eval(`Flow("f").read_from("Shop.t").` + node + `.write_to("Views.t").save().start().wait_synced()`)
			source.exec("INSERT INTO t VALUES (2, 'k', 'ab', 9, 0.25, 's', '1970-01-01'); DELETE FROM t WHERE id = 1")
			s.eval("wait f")
			target.expect("t", `[{"id": 2, "kept": "k", "code": "abab", "n": 900, "price": 0.125, "size": "xl", "at": "1970-01-01 00:00:01.5"}]`)
			const keptType = "SELECT COLUMN_TYPE AS type FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = DATABASE() AND COLUMN_NAME = 'kept'"
			expectRows(t, target.query(keptType), []row{{"type": "varchar(3)"}})
		})
	}
}
