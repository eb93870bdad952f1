package postgres

import (
	"slices"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/testserver"
)

func TestDDLIsNoticedWithNoLaterRow(t *testing.T) {
	f := newFixture(t, "CREATE TYPE mood AS ENUM ('low'); CREATE TABLE t (id int PRIMARY KEY, a varchar(5), b mood); INSERT INTO t VALUES (1, 'x', 'low')")
	log := f.follow("t")
	log.Expect()
	for _, c := range []struct{ statement, want string }{
		{"CREATE INDEX ON t (a); ANALYZE t; COMMENT ON TABLE t IS 'x'", ""},
		{"VACUUM FULL t", "t (id a b)"},
		{"ALTER TABLE t ADD c int DEFAULT 7", "t (id a b c)"},
		{"ALTER TABLE t RENAME c TO d", "t (id a b d) [c:d]"},
		{"ALTER TABLE t ALTER a TYPE varchar(9)", "t (id a b d)"},
		{"ALTER TABLE t ALTER d TYPE int USING d + 1", "t (id a b d) refresh"},
		{"ALTER TABLE t ALTER d TYPE bigint", "t (id a b d) refresh"},
		{"ALTER TABLE t DROP d, ADD d bigint", "t (id a b d) refresh"},
		{"ALTER TABLE t DROP d", "t (id a b)"},
		{"ALTER TYPE mood ADD VALUE 'high'", "t (id a b)"},
		{"ALTER TYPE mood RENAME VALUE 'high' TO 'up'", "t (id a b) refresh"},
		{"ALTER TABLE t RENAME a TO x; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME x TO b", "t (id b a) [a:b b:a] refresh"},
		{"TRUNCATE t", "t (id b a) truncated"},
		{"ALTER TABLE t RENAME TO away", "t dropped"},
		{"ALTER TABLE away RENAME TO t", "t (id b a) refresh"},
		{"DROP TABLE t", "t dropped"},
		{notesTable, "t (id note) refresh"},
		{"INSERT INTO t VALUES (1, 'new')", "t [1 new]"},
	} {
		f.exec(c.statement)
		log.Expect(slices.DeleteFunc([]string{c.want}, func(s string) bool { return s == "" })...)
	}
}

func TestDDLOnATypeReloadsTheTablesWhoseTextItChanges(t *testing.T) {
	testserver.NeedPostgres(t, oldestVersion)
	f := newFixture(t, `CREATE TYPE mood AS ENUM ('low'); CREATE TYPE size AS ENUM ('s'); CREATE TYPE grade AS ENUM ('a'); CREATE TYPE tone AS ENUM ('dark');
		CREATE TYPE core AS (m mood); CREATE TYPE shell AS (n int, cores core[]); CREATE TABLE lender (x int); CREATE TYPE unused AS (n int);
		CREATE TYPE sizes AS RANGE (subtype = size, multirange_type_name = many_sizes); CREATE DOMAIN grades AS grade[]; CREATE DOMAIN wrapped AS shell;
		CREATE TABLE t (id int PRIMARY KEY, a wrapped, b lender, c many_sizes, d grades[], e tone)`)
	log := f.follow("t")
	log.Expect()
	const same, reloaded = "t (id a b c d e)", "t (id a b c d e) refresh"
	for _, c := range []struct{ statement, want string }{
		{"ALTER TYPE unused ADD ATTRIBUTE more int; ALTER TYPE shell RENAME ATTRIBUTE n TO number; TRUNCATE lender", ""},
		{"ALTER DOMAIN grades SET DEFAULT '{}'; ALTER DOMAIN wrapped ADD CHECK (true); ALTER DOMAIN grades RENAME TO marks; ALTER DOMAIN marks RENAME TO grades", ""},
		{"ALTER TYPE mood ADD VALUE 'high' BEFORE 'low'", same},
		{"ALTER TYPE shell ADD ATTRIBUTE extra int", reloaded},
		{"ALTER TYPE shell DROP ATTRIBUTE extra", reloaded},
		{"ALTER TYPE core ADD ATTRIBUTE brief int; ALTER TYPE core DROP ATTRIBUTE brief", reloaded},
		{"ALTER TABLE lender ADD y int", reloaded},
		{"ALTER TYPE mood RENAME VALUE 'low' TO 'down'", reloaded},
		{"ALTER TYPE size RENAME VALUE 's' TO 'small'", reloaded},
		{"ALTER TYPE grade RENAME VALUE 'a' TO 'A'", reloaded},
		{"ALTER TYPE tone RENAME VALUE 'dark' TO 'dim'; ALTER TYPE tone RENAME VALUE 'dim' TO 'dark'", reloaded},
	} {
		f.exec(c.statement)
		log.Expect(slices.DeleteFunc([]string{c.want}, func(s string) bool { return s == "" })...)
	}
}

func TestDDLIsNoticedUnasked(t *testing.T) {
	f := newFixture(t, notesTable)
	log := f.follow("t")
	log.Expect()
	for f.exec("ALTER TABLE t ADD n int DEFAULT 1"); log.Told == nil; {
		f.must(log.Read(10))
	}
	log.Expect("t (id note n)")
}

func TestOldRowsAreNeverReadByANewDescription(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (id int PRIMARY KEY, a int, b int)")
	log := f.follow("t")
	log.after("INSERT INTO t VALUES (1, 10, 20)", "ALTER TABLE t DROP a", "INSERT INTO t VALUES (2, 21)").
		Expect("t [1 10 20]", "t (id b)", "t [2 21]")
	// Row 3 is of a layout that the log never learns of, and row 4 of one that only looks like the last.
	log.after("ALTER TABLE t ADD c int", "INSERT INTO t VALUES (3, 22, 1)", "ALTER TABLE t ADD d int", "INSERT INTO t VALUES (4, 23, 1, 1)",
		"ALTER TABLE t DROP d, ADD d int DEFAULT 9").Expect("t (id b c d)", "t [3 22 1 9]", "t [4 23 1 9]")
	log.after("ALTER TABLE t ADD brief int; UPDATE t SET b = 0 WHERE id = 1; ALTER TABLE t DROP brief").Expect("t [1 0 null 9]")
	log.after("ALTER TABLE t RENAME id TO old; DELETE FROM t WHERE old = 1; ALTER TABLE t RENAME old TO id").
		Expect("t (id b c d) refresh")
}

func TestARowToReadAgainWaitsForItsTablesNewDescription(t *testing.T) {
	log := newFixture(t, toastedTable).follow("t")
	log.after("INSERT INTO t VALUES (2); UPDATE t SET id = 3 WHERE id = 1", "ALTER TABLE t DROP n").
		Expect("t [2 null null]", "t (id body)", "t -[1]", "t [3 "+strings.Repeat("x", 30)+"]")
}

func TestATableSwappedInByRenameIsPublishedAndReloaded(t *testing.T) {
	f := newFixture(t, notesTable+"; CREATE TABLE shadow (id int PRIMARY KEY, note text, n int)")
	log := f.follow("t")
	log.after("INSERT INTO t VALUES (1, 'old')", "ALTER TABLE t RENAME TO old; ALTER TABLE shadow RENAME TO t", "INSERT INTO old VALUES (9)").
		Expect("t [1 old]", "t (id note n) refresh")
	log.after("INSERT INTO t VALUES (2, 'new', 0)", "DROP TABLE old").Expect("t [2 new 0]")

	// A table with no key may be one that is being restored.
	log.after("CREATE TABLE keyless (id int); DROP TABLE t; ALTER TABLE keyless RENAME TO t").Expect("t dropped")
	f.exec("UPDATE t SET id = 1")
	log.after("ALTER TABLE t REPLICA IDENTITY NOTHING, ADD PRIMARY KEY (id)")
	f.expectRefusal(log.CatchUp(), "no replica identity")
	f.exec("UPDATE t SET id = 1")
}

func TestATableThatWasOutOfThePublicationIsReloaded(t *testing.T) {
	f := newFixture(t, notesTable)
	log, alter := f.follow("t"), "ALTER PUBLICATION "+f.conn.ownName(consumer)
	log.after(alter+" DROP TABLE t", "INSERT INTO t VALUES (1)", alter+" ADD TABLE t").Expect("t (id note) refresh")
	log.after(alter+" DROP TABLE t", "INSERT INTO t VALUES (2)").Expect("t (id note) refresh")
	log.after("INSERT INTO t VALUES (3)").Expect("t [3 null]")
	f.expectRefusal(log.after("DROP PUBLICATION "+f.conn.ownName(consumer)).CatchUp(), "has been dropped", "reset")
}

const partitionedTable = `CREATE TABLE t (id int PRIMARY KEY, note text) PARTITION BY RANGE (id);
	CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
	CREATE TABLE high (note text, id int NOT NULL); ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (10) TO (20)`

func TestPartitionsComeAndGo(t *testing.T) {
	for name, publication := range map[string]string{"own": "", "via the root": "given"} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, partitionedTable+"; CREATE PUBLICATION given FOR TABLE t WITH (publish_via_partition_root)")
			f.conn = f.connect(connectors.Options{"publication": publication})
			log := f.follow("t")
			log.after("INSERT INTO t VALUES (1, 'a')", "UPDATE t SET id = 11").Expect("t [1 a]", "t -[1]", "t [11 a]")
			log.after("CREATE TABLE born PARTITION OF t FOR VALUES FROM (20) TO (30); INSERT INTO t VALUES (21, 'b')")
			if publication == "" {
				log.Expect("t (id note)", "t [21 b]")
			} else {
				log.Expect("t [21 b]", "t (id note)")
			}
			log.after("CREATE TABLE bare (LIKE t); ALTER TABLE t ATTACH PARTITION bare FOR VALUES FROM (30) TO (40)").Expect("t (id note)")
			log.after("CREATE TABLE filled (LIKE t); INSERT INTO filled VALUES (41); ALTER TABLE t ATTACH PARTITION filled FOR VALUES FROM (40) TO (50)").
				Expect("t (id note) refresh")
			log.after("TRUNCATE born").Expect("t (id note) truncated")
			log.after("ALTER TABLE t DETACH PARTITION high", "DELETE FROM high", "ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (10) TO (20)").
				Expect("t (id note) truncated")
			log.after("DROP TABLE filled").Expect("t (id note) truncated")
		})
	}
}

func TestAPartitionIsFollowedBesideItsParent(t *testing.T) {
	log := newFixture(t, partitionedTable).follow("t", "high")
	log.after("INSERT INTO t VALUES (11, 'a')").Expect("t [11 a]", "high [a 11]")
}

func TestATableThatWasUnloggedForAWhileIsReloaded(t *testing.T) {
	const born = "CREATE TABLE born PARTITION OF t FOR VALUES FROM (20) TO (30)"
	for name, c := range map[string]struct{ setup, publication, before, table string }{
		"all tables":      {notesTable + "; CREATE PUBLICATION given FOR ALL TABLES", "given", "SELECT", "t"},
		"a schema":        {notesTable + "; CREATE PUBLICATION given FOR TABLES IN SCHEMA public", "given", "SELECT", "t"},
		"a partition":     {partitionedTable + "; " + born, "", "SELECT", "born"},
		"a new partition": {partitionedTable, "", born, "born"},
	} {
		t.Run(name, func(t *testing.T) {
			testserver.NeedPostgres(t, oldestVersion)
			f := newFixture(t, c.setup)
			f.conn = f.connect(connectors.Options{"publication": c.publication})
			log := f.follow("t")
			log.after(c.before, "ALTER TABLE "+c.table+" SET UNLOGGED", "INSERT INTO t VALUES (21)", "ALTER TABLE "+c.table+" SET LOGGED")
			log.Expect("t (id note) refresh")
		})
	}
}

func TestAnotherLocaleForMoneyBringsARefresh(t *testing.T) {
	f := newFixture(t, notesTable+"; CREATE TABLE prices (id int PRIMARY KEY, amounts money[])")
	log := f.follow("t", "prices").after("ALTER DATABASE " + f.db.Name + " SET lc_monetary = 'POSIX'")
	f.conn = f.connect(nil)
	log.Expect("prices (id amounts) refresh")
}
