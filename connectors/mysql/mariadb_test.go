package mysql

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/testserver"
)

// The heart of the suite runs again in a process of its own, since its servers are
// chosen by the environment. make test-versions runs all of it.
func TestTheSuiteOnMariaDB(t *testing.T) {
	if testserver.Variant() != "" {
		t.Skip("this run is on a variant already")
	}
	t.Parallel()
	testserver.MariaDB(t) // skips the test where there is none
	suite := exec.CommandContext(t.Context(), os.Args[0], "-test.run=MariaDB|Contract|ValuesAreTheSame|FollowsDDL|EveryTypeOfKey")
	suite.Env = append(os.Environ(), testserver.VariantVariable+"="+testserver.VariantMariaDB)
	if output, err := suite.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

func requireMariaDB(t *testing.T) {
	t.Helper()
	if !tested().mariaDB {
		t.Skip("TestTheSuiteOnMariaDB runs this")
	}
}

func TestMariaDBsJSONIsALongTextWithItsOwnCheck(t *testing.T) {
	requireMariaDB(t)
	f := newFixture(t, "CREATE TABLE t (id INT PRIMARY KEY, `a``b` JSON, checked LONGTEXT CHECK (JSON_VALID(checked)), "+
		"plain LONGTEXT COMMENT 'CHECK (json_valid(`plain`))', other LONGTEXT CHECK (JSON_VALID(checked)))")
	user := f.db.Name
	f.exec("CREATE USER " + user + "; GRANT SELECT ON t TO " + user + "; GRANT REPLICATION SLAVE, BINLOG MONITOR ON *.* TO " + user)
	defer f.exec("DROP USER " + user)
	f.reconnect(connectors.Options{"username": user, "password": ""})
	log := f.follow("t")
	f.exec("INSERT INTO t VALUES (1, '[1]', '[2]', '[3]', '[4]'); SET check_constraint_checks = OFF; INSERT INTO t (id, checked) VALUES (2, '{oops')")
	rows := []string{`{"id":1,"a` + "`" + `b":[1],"checked":[2],"plain":"[3]","other":"[4]"}`, `{"id":2,"a` + "`" + `b":null,"checked":"{oops","plain":null,"other":null}`}
	log.Expect("insert "+rows[0], "insert "+rows[1])
	f.expect(f.scan("t"), fmt.Sprint(rows))
	f.expect(strings.Count(f.logged.String(), "t.checked holds invalid JSON"), "1")
}

func TestMariaDBsHiddenHashesAreLeftOut(t *testing.T) {
	requireMariaDB(t)
	f := newFixture(t, `CREATE TABLE t (id INT PRIMARY KEY, a TEXT UNIQUE, b BLOB UNIQUE, n INT);
		CREATE TABLE hashed (k TEXT NOT NULL UNIQUE)`)
	f.expect(f.describe("hashed").Key, "[]")
	log := f.follow("t")
	f.exec("INSERT INTO t VALUES (1, 'x', NULL, 0); UPDATE t SET a = 'y'")
	log.Expect(`insert {"id":1,"a":"x","b":null,"n":0}`, `update {"id":1,"a":"y","b":null,"n":0}`)
	f.exec("SET binlog_row_image = MINIMAL; UPDATE t SET n = 1")
	log.Expect(`update {"id":1,"a":"y","b":null,"n":1}`)
	f.exec("SET sql_log_bin = 0; ALTER TABLE t ADD big BIGINT; SET sql_log_bin = 1; UPDATE t SET big = 5")
	log.Expect("columns refresh")
}

func TestMariaDBsCompressedColumnsAreReadFromTheLog(t *testing.T) {
	requireMariaDB(t)
	f := newFixture(t, "CREATE TABLE t (id INT PRIMARY KEY, a VARCHAR(200) COMPRESSED, b TEXT COMPRESSED, price DECIMAL(5,2))")
	log, long := f.follow("t"), strings.Repeat("é", 150)
	f.exec(fmt.Sprintf("INSERT INTO t VALUES (1, '%s', '', 1.5); SET column_compression_zlib_wrap = ON; INSERT INTO t VALUES (2, 'short', '%[1]s', NULL); DELETE FROM t", long))
	log.Expect(`insert {"id":1,"a":"`+long+`","b":"","price":1.50}`, `insert {"id":2,"a":"short","b":"`+long+`","price":null}`, "delete [1]", "delete [2]")
}

func TestMariaDBsSequencesAreNotTables(t *testing.T) {
	requireMariaDB(t)
	f := newFixture(t, "CREATE SEQUENCE ids NOCACHE; CREATE TABLE t (id INT PRIMARY KEY DEFAULT NEXT VALUE FOR ids)")
	tables, err := f.conn.Tables(f.ctx)
	f.must(err)
	f.expect(tables, "[t]")
	log := f.follow("t")
	f.exec("INSERT INTO t VALUES (), (); ALTER SEQUENCE ids RESTART 7; INSERT INTO t VALUES ()")
	log.Expect(`insert {"id":1}`, `insert {"id":2}`, `insert {"id":7}`)
}

func TestMariaDBsVersionedTablesAreOnlyScanned(t *testing.T) {
	requireMariaDB(t)
	f := newFixture(t, twoColumns)
	log := f.follow("t")
	f.exec("ALTER TABLE t ADD SYSTEM VERSIONING; UPDATE t SET a = 11")
	f.expectRefusal(log.CatchUp(), "t is system-versioned", "full_sync()")
	f.expect(log.Told, "[]")
	f.expectProblems(f.checkLog("t"), "t is system-versioned")
	f.expect(f.scan("t"), `[{"id":1,"a":11,"b":20}]`)
}

func TestMariaDBsUnpaddedCharKeysLoseNoRow(t *testing.T) {
	requireMariaDB(t)
	f := newFixture(t, "")
	want := f.createKeyed("t", "CHAR(4) COLLATE utf8mb4_nopad_bin", "k", `'\0', '', 'a\t', 'a', 'b'`)
	table := f.describe("t")
	f.expect(len(f.scanFrom(table, nil, 1)), fmt.Sprint(len(want)))
	f.expect(len(f.split(table, 3)), "0")
}

// copyTable writes a table's rows to a new one in another database.
func (f *fixture) copyTable(name string, to *fixture) {
	f.Helper()
	table := f.describe(name)
	target, err := to.conn.OpenTarget(f.ctx, connectors.TargetSpec{Table: table})
	f.must(err)
	var writes []connectors.Write
	for _, row := range f.scan(name) {
		writes = append(writes, connectors.Write{Key: row.Key(table.Key), Row: row})
	}
	rejected, err := target.Write(f.ctx, slices.Concat(writes, writes))
	f.must(err)
	f.expect(rejected, "[]")
}

func TestTablesAreCopiedBetweenMariaDBAndMySQL(t *testing.T) {
	if tested().mariaDB {
		t.Skip("this needs both servers")
	}
	const shared = "doc JSON, shapes GEOMETRYCOLLECTION, y YEAR"
	maria := fixtureOn(t, testserver.MariaDB(t), "CREATE TABLE m (id UUID PRIMARY KEY, four INET4, six INET6, note TEXT COMPRESSED, "+shared+`);
		INSERT INTO m VALUES ('123e4567-e89b-12d3-a456-426614174000', '1.2.3.4', '1::2', 'n', '{"a": [1, 2.5]}', NULL, 2020)`)
	my := newFixture(t, "CREATE TABLE o (id CHAR(3) COLLATE utf8mb4_0900_bin PRIMARY KEY, name VARCHAR(5) CHARSET gb18030, "+shared+`);
		INSERT INTO o VALUES ('A', '订', '{"a": null}', NULL, 0), ('a', '', '1.5', NULL, NULL)`)
	second := fixtureOn(t, testserver.MariaDB(t), "")
	for _, pair := range []struct {
		name     string
		from, to *fixture
		key      string
	}{{"m", maria, my, "varchar(36)"}, {"m", maria, second, "uuid"}, {"o", my, maria, "char(3)"}} {
		pair.from.copyTable(pair.name, pair.to)
		pair.to.expect(pair.to.scan(pair.name), fmt.Sprint(pair.from.scan(pair.name)))
		pair.to.expect(pair.to.describe(pair.name).Columns[0].Native, pair.key)
	}
}
