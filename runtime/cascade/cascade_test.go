package cascade_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
	"tap/internal/testserver"
	"tap/runtime/cascade"
)

var seeds = flag.Int("seeds", 8, "how many random histories to follow")

// world has keys that carry their parent's, a parent by a column that is not
// its key, a table with two ways to one ancestor, and one that refers to itself.
const world = `
	CREATE TABLE country (code VARCHAR(8) PRIMARY KEY) CHARSET utf8mb4 COLLATE utf8mb4_unicode_ci;
	CREATE TABLE region (country VARCHAR(8), n INT, PRIMARY KEY (country, n),
		FOREIGN KEY (country) REFERENCES country (code) ON DELETE CASCADE ON UPDATE CASCADE) CHARSET utf8mb4 COLLATE utf8mb4_unicode_ci;
	CREATE TABLE city (country VARCHAR(8), region INT, n INT, note INT, PRIMARY KEY (country, region, n),
		FOREIGN KEY (country, region) REFERENCES region (country, n) ON DELETE CASCADE ON UPDATE CASCADE) CHARSET utf8mb4 COLLATE utf8mb4_unicode_ci;
	CREATE TABLE brand (id INT PRIMARY KEY, label INT UNIQUE, country VARCHAR(8),
		FOREIGN KEY (country) REFERENCES country (code) ON DELETE CASCADE ON UPDATE SET NULL) CHARSET utf8mb4 COLLATE utf8mb4_unicode_ci;
	CREATE TABLE shop (id INT PRIMARY KEY, country VARCHAR(8), region INT, brand INT, note INT,
		FOREIGN KEY (country, region) REFERENCES region (country, n) ON DELETE SET NULL ON UPDATE CASCADE,
		FOREIGN KEY (brand) REFERENCES brand (label) ON DELETE CASCADE ON UPDATE CASCADE) CHARSET utf8mb4 COLLATE utf8mb4_unicode_ci;
	CREATE TABLE clerk (id INT PRIMARY KEY, shop INT, boss INT, note INT,
		FOREIGN KEY (shop) REFERENCES shop (id) ON DELETE CASCADE ON UPDATE CASCADE,
		FOREIGN KEY (boss) REFERENCES clerk (id) ON DELETE CASCADE)`

// In a statement, $ stands for a country's code and # for a small number.
func additions() []string {
	return []string{
		"INSERT INTO country VALUES ($)",
		"INSERT INTO region SELECT code, # FROM country", "INSERT INTO region VALUES ($, #)",
		"INSERT INTO city (country, region, n) SELECT UPPER(country), n, # FROM region",
		"INSERT INTO brand VALUES (#, #, $)", "INSERT INTO brand (id, label) VALUES (#, #)",
		"INSERT INTO shop SELECT n * 10 + #, country, n, (SELECT MAX(label) FROM brand WHERE label <= #), 0 FROM region WHERE country = $",
		"INSERT INTO clerk (id, shop) SELECT id * 10 + #, id FROM shop",
		"INSERT INTO clerk (id, boss) SELECT id + 1000, id FROM clerk WHERE id < 2000",
	}
}

func changes() []string {
	return []string{
		"DELETE FROM country WHERE code = $", "REPLACE INTO country VALUES ($)",
		"UPDATE country SET code = $ WHERE code = $", "UPDATE country SET code = $ WHERE code = $",
		"UPDATE country SET code = 'tmp' WHERE code = 'se'; UPDATE country SET code = 'se' WHERE code = 'no'; UPDATE country SET code = 'no' WHERE code = 'tmp'",
		"DELETE FROM region WHERE country = $ AND n = #", "UPDATE region SET n = # WHERE n = #", "UPDATE region SET country = $ WHERE n = #",
		"UPDATE city SET note = # WHERE n = #",
		"DELETE FROM brand WHERE id = #", "UPDATE brand SET label = # WHERE id = #", "UPDATE brand SET country = $ WHERE id = #", "UPDATE brand SET id = # WHERE id = #",
		"UPDATE shop SET brand = # WHERE id % 5 = #", "UPDATE shop SET note = #", "UPDATE shop SET id = id + 100 WHERE id % 5 = # AND id < 100",
		"UPDATE clerk SET boss = id WHERE id % 5 = #", "UPDATE clerk SET note = #", "DELETE FROM clerk WHERE id % 7 = # AND id < 1000",
	}
}

// run ignores a statement that a constraint refuses.
func run(t *testing.T, db *testserver.MySQLDatabase, random *rand.Rand, statements []string) {
	codes := []string{"'se'", "'SE'", "'no'", "'nó'", "'fi '", "'ю'", "'Ю'", "'dk'"}
	statement := regexp.MustCompile(`[$#]`).ReplaceAllStringFunc(statements[random.IntN(len(statements))], func(mark string) string {
		if mark == "$" {
			return codes[random.IntN(len(codes))]
		}
		return strconv.Itoa(1 + random.IntN(4))
	})
	_, err := db.DB.Exec(statement)
	if err == nil {
		t.Log(statement)
	} else if !strings.Contains(err.Error(), "(23000)") {
		t.Fatal(statement, err)
	}
}

func TestCopiesFollowRandomCascadesThroughLoadsAndRestarts(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			db, random := testserver.MySQL(t), rand.New(rand.NewPCG(seed, 0))
			db.DB.SetMaxOpenConns(1)
			db.Exec(t, world+"; SET binlog_row_image = "+[]string{"FULL", "MINIMAL"}[seed%2])
			for range 60 {
				run(t, db, random, additions())
			}
			read := [][]string{{"city", "clerk"}, {"clerk", "city", "shop", "region", "brand"}}[seed/2%2]
			f, budget := follow(t, db, 4, read...), 0
			if seed/4%2 == 1 {
				f.request.EveryVersion = true
				f.restart()
			}
			write := func() {
				for ; budget > 0 && random.IntN(3) > 0; budget-- {
					run(t, db, random, [][]string{additions(), additions(), changes()}[random.IntN(3)])
				}
			}
			for range 3 {
				for budget = 100; budget > 0; write() {
					switch move := random.IntN(20); {
					case move == 0:
						f.restart()
					case move < 12 && f.load(write):
					default:
						f.advance(f.head(), 1+random.IntN(6))
					}
				}
				f.expectCopies()
			}
		})
	}
}

func TestRowsThatACascadeMovesBehindAScanAreFoundAtEveryStepOfALoad(t *testing.T) {
	t.Parallel()
	db := testserver.MySQL(t)
	db.Exec(t, world)
	for steps, loading := 0, true; loading; steps++ {
		db.Exec(t, `DELETE FROM country; INSERT INTO country VALUES ('no'), ('se'); INSERT INTO region SELECT code, 1 FROM country;
			INSERT INTO city SELECT country, n, 1, 0 FROM region`)
		f := follow(t, db, 1, "city")
		for range steps {
			loading = f.load(func() {})
		}
		db.Exec(t, "UPDATE country SET code = 'dk' WHERE code = 'se'")
		f.expectCopies()
		db.Exec(t, "DELETE FROM country WHERE code = 'dk'")
		f.expectCopies()
	}
}

const family = `
	CREATE TABLE parent (id INT PRIMARY KEY); INSERT INTO parent VALUES (1), (2), (3);
	CREATE TABLE child (id INT PRIMARY KEY, parent INT, CONSTRAINT follows FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE);
	INSERT INTO child VALUES (1, 1), (2, 2), (3, 3);
	CREATE TABLE toy (id INT PRIMARY KEY, child INT); INSERT INTO toy VALUES (1, 1), (2, 2), (3, 3)`

func TestCopiesFollowDDL(t *testing.T) {
	const ownToys = "ALTER TABLE toy ADD CONSTRAINT owned FOREIGN KEY (child) REFERENCES child (id) ON DELETE CASCADE; "
	for name, steps := range map[string][]string{
		"a key is added":                     {ownToys + "DELETE FROM parent WHERE id = 1", "DELETE FROM parent WHERE id = 2"},
		"a key comes and goes unseen":        {ownToys + "DELETE FROM parent WHERE id = 1; ALTER TABLE toy DROP FOREIGN KEY owned"},
		"a key is dropped after its cascade": {ownToys, "DELETE FROM parent WHERE id = 1; ALTER TABLE child DROP FOREIGN KEY follows", "DELETE FROM parent", "DELETE FROM child WHERE id = 2"},
		"the parent is renamed":              {ownToys, "RENAME TABLE parent TO mother; DELETE FROM mother WHERE id = 1", "DELETE FROM mother WHERE id = 2"},
		"columns are renamed":                {ownToys, "DELETE FROM parent WHERE id = 1; ALTER TABLE child RENAME COLUMN id TO number", "DELETE FROM parent WHERE id = 2"},
		"a column is added after a cascade":  {ownToys, "DELETE FROM parent WHERE id = 1; ALTER TABLE toy ADD name TEXT", "DELETE FROM parent WHERE id = 2"},
		"checks are off":                     {ownToys, "SET foreign_key_checks = 0; DELETE FROM parent WHERE id = 1; SET foreign_key_checks = 1", "DELETE FROM child WHERE id = 1"},
		"the parent is restored": {
			ownToys, "SET foreign_key_checks = 0; DROP TABLE parent",
			"CREATE TABLE parent (id INT PRIMARY KEY); INSERT INTO parent VALUES (1), (2), (3); SET foreign_key_checks = 1", "DELETE FROM parent WHERE id = 1",
		},
		"the parent has no key": {
			`CREATE TABLE box (child INT UNIQUE, FOREIGN KEY (child) REFERENCES child (id) ON DELETE CASCADE); INSERT INTO box VALUES (1), (2), (3), (NULL);
			ALTER TABLE toy ADD FOREIGN KEY (child) REFERENCES box (child) ON DELETE SET NULL`, "DELETE FROM parent WHERE id = 1", "DELETE FROM box WHERE child = 2",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := testserver.MySQL(t)
			db.DB.SetMaxOpenConns(1)
			db.Exec(t, family)
			f := follow(t, db, 100, "toy")
			f.expectCopies()
			for _, step := range steps {
				db.Exec(t, strings.TrimSuffix(step, "; "))
				f.expectCopies()
			}
		})
	}
}

func TestACascadeReadsOnlyItsOwnRowsAndOutlastsARestart(t *testing.T) {
	t.Parallel()
	db := testserver.MySQL(t)
	db.Exec(t, family+`; CREATE TABLE digit (n INT); INSERT INTO digit VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
		INSERT INTO child SELECT 10 + a.n + 10 * b.n + 100 * c.n + 1000 * d.n, IF(d.n < 1, 1, 2) FROM digit a, digit b, digit c, digit d WHERE d.n < 3`)
	f := follow(t, db, 5000, "child")
	f.expectCopies()
	db.Exec(t, "DELETE FROM parent WHERE id = 1; ALTER TABLE parent ADD name TEXT")
	f.source.rowsRead = 0
	for head := f.head(); f.advance(head, 10); {
		if f.tracker.IsPending() {
			f.restart()
		}
	}
	f.expectCopies()
	want := 1001
	if testserver.Variant() == testserver.Variant9 { // it logs the children itself
		want = 0
	}
	expect.Equal(t, f.source.rowsRead, want)
}

func TestACascadeFromAnotherDatabaseIsRefused(t *testing.T) {
	t.Parallel()
	other, db := testserver.MySQL(t), testserver.MySQL(t)
	other.Exec(t, "CREATE TABLE parent (id INT PRIMARY KEY)")
	db.Exec(t, "CREATE TABLE t (id INT PRIMARY KEY)")
	f := follow(t, db, 100, "t")
	db.Exec(t, "ALTER TABLE t ADD CONSTRAINT afar FOREIGN KEY (id) REFERENCES "+other.Name+".parent (id) ON DELETE CASCADE")
	request := connectors.LogRequest{Tables: []connectors.LogTable{{Table: f.schemaOf("t")}}}
	expect.Error(t, cascade.Check(t.Context(), f.source, request), "afar", other.Name+".parent", "full_sync()")
}

// unpaddedDatabase has a default collation in which trailing spaces count.
func unpaddedDatabase(t *testing.T) *testserver.MySQLDatabase {
	db, collation := testserver.MySQL(t), "utf8mb4_0900_ai_ci"
	if testserver.Variant() == testserver.VariantMariaDB {
		collation = "utf8mb4_general_nopad_ci"
	}
	db.Exec(t, "ALTER DATABASE COLLATE "+collation)
	return db
}

func TestAKeyBetweenColumnsOfTwoTypesIsFollowedAsItIsStored(t *testing.T) {
	t.Parallel()
	if testserver.Variant() == testserver.Variant9 {
		t.Skip("MySQL 9.6 converts such keys by value, and refuses these")
	}
	db := unpaddedDatabase(t)
	var children, changes []string
	for i, c := range []struct{ parent, child, parentRows, childRows, moved string }{
		{"ENUM('a', 'b', 'c')", "ENUM('b', 'c', 'x')", "('a'), ('b')", "('b'), ('c')", "'c'"},
		{"SET('a', 'b')", "SET('y', 'x')", "('a'), ('b')", "('x'), ('y')", "'a,b'"},
		{"TINYINT UNSIGNED", "ENUM('x', 'y', 'z')", "(1), (2)", "('x'), ('y')", "3"},
		{"ENUM('a', 'b', 'c')", "TINYINT UNSIGNED", "('a'), ('b')", "(1), (2)", "'c'"},
		{"CHAR(4)", "VARCHAR(8)", "('a'), ('é')", "('A   '), ('é  ')", "'ö'"},
		{"VARCHAR(8)", "CHAR(4)", "('a   '), ('b   ')", "('a'), ('b')", "'z   '"},
	} {
		db.Exec(t, fmt.Sprintf(`CREATE TABLE p%d (k %s PRIMARY KEY); INSERT INTO p%[1]d VALUES %[3]s;
			CREATE TABLE c%[1]d (k %[4]s PRIMARY KEY, FOREIGN KEY (k) REFERENCES p%[1]d (k) ON DELETE CASCADE ON UPDATE CASCADE);
			INSERT INTO c%[1]d VALUES %[5]s`, i, c.parent, c.parentRows, c.child, c.childRows))
		children = append(children, fmt.Sprint("c", i))
		changes = append(changes, fmt.Sprintf("DELETE FROM p%d ORDER BY k LIMIT 1; UPDATE p%[1]d SET k = %s", i, c.moved))
	}
	f := follow(t, db, 100, children...)
	f.expectCopies()
	db.Exec(t, strings.Join(changes, "; "))
	f.expectCopies()
}

// InnoDB ignores trailing spaces if the parent is a CHAR. If only the child is one, its padding counts.
func TestPaddingCountsAsTheParentsTypeHasIt(t *testing.T) {
	for name, types := range map[string][2]string{"a CHAR parent": {"CHAR(4)", "VARCHAR(8)"}, "a CHAR child": {"VARCHAR(8)", "CHAR(4)"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := unpaddedDatabase(t)
			db.Exec(t, fmt.Sprintf(`SET foreign_key_checks = 0;
				CREATE TABLE parent (k %s PRIMARY KEY); INSERT INTO parent VALUES ('a'), ('b');
				CREATE TABLE child (id INT PRIMARY KEY, k %s, FOREIGN KEY (k) REFERENCES parent (k) ON DELETE CASCADE ON UPDATE CASCADE);
				INSERT INTO child VALUES (1, 'a'), (2, 'a '), (3, 'b'), (4, 'b     ');
				CREATE TABLE toy (id INT PRIMARY KEY, child INT, FOREIGN KEY (child) REFERENCES child (id) ON DELETE SET NULL);
				INSERT INTO toy SELECT id, id FROM child; SET foreign_key_checks = 1`, types[0], types[1]))
			f := follow(t, db, 100, "child", "toy")
			f.expectCopies()
			for _, step := range []string{"DELETE FROM parent WHERE k = 'a'", "UPDATE parent SET k = 'z'", "DELETE FROM parent", "DELETE FROM child"} {
				db.Exec(t, step)
				f.expectCopies()
			}
		})
	}
}

// A key keeps these values apart from others that read alike, and another column does not.
func TestValuesThatReadOtherwiseInAKeyAreFollowed(t *testing.T) {
	const japanese = "VARCHAR(4) CHARSET cp932"
	for name, c := range map[string]struct{ column, parentKey, childKey, odd, plain string }{
		"a zero date":                 {"DATE", "k", "id", "'0000-00-00'", "'2026-03-01'"},
		"a second code in the parent": {japanese, "k", "id", "_cp932 x'ED40'", "'a'"},
		"a second code in the child":  {japanese, "id", "id, k", "_cp932 x'ED40'", "'a'"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := testserver.MySQL(t)
			db.DB.SetMaxOpenConns(1)
			db.Exec(t, fmt.Sprintf(`SET sql_mode = '';
				CREATE TABLE parent (id INT, k %[1]s UNIQUE, PRIMARY KEY (%[2]s)); INSERT INTO parent VALUES (1, %[4]s), (2, %[5]s);
				CREATE TABLE child (id INT UNIQUE, k %[1]s, PRIMARY KEY (%[3]s), FOREIGN KEY (k) REFERENCES parent (k) ON DELETE CASCADE ON UPDATE CASCADE);
				CREATE TABLE toy (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES child (id) ON DELETE CASCADE);
				INSERT INTO child SELECT * FROM parent; INSERT INTO toy SELECT id FROM child`, c.column, c.parentKey, c.childKey, c.odd, c.plain))
			f := follow(t, db, 100, "toy")
			f.expectCopies()
			for _, step := range []string{"DELETE FROM parent WHERE id = 1", "UPDATE parent SET k = " + c.odd, "DELETE FROM parent"} {
				db.Exec(t, step)
				f.expectCopies()
			}
		})
	}
}

// InnoDB deletes the items through their list, one level down. Through their head they are 600 levels deep.
func TestALongChainThatIsDeletedByAShorterWayLosesAllItsRows(t *testing.T) {
	t.Parallel()
	db := testserver.MySQL(t)
	db.Exec(t, `CREATE TABLE list (id INT PRIMARY KEY); INSERT INTO list VALUES (1), (2);
		CREATE TABLE item (id INT PRIMARY KEY, list INT, next INT,
			FOREIGN KEY (list) REFERENCES list (id) ON DELETE CASCADE, FOREIGN KEY (next) REFERENCES item (id) ON DELETE CASCADE);
		CREATE TABLE note (item INT PRIMARY KEY, FOREIGN KEY (item) REFERENCES item (id) ON DELETE CASCADE);
		INSERT INTO item WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 600) SELECT i, 1, NULL FROM n;
		CREATE TABLE head (id INT PRIMARY KEY, list INT, CONSTRAINT the_head FOREIGN KEY (list) REFERENCES list (id) ON DELETE CASCADE);
		INSERT INTO head VALUES (1, 1);
		ALTER TABLE item ADD head INT, ADD FOREIGN KEY (head) REFERENCES head (id) ON DELETE CASCADE;
		UPDATE item SET next = id + 1 WHERE id < 600; UPDATE item SET head = 1 WHERE id = 600; INSERT INTO note SELECT id FROM item`)
	f := follow(t, db, 1000, "note")
	f.expectCopies()
	db.Exec(t, "DELETE FROM list WHERE id = 1")
	f.expectCopies()
}

func TestKeysThatDisagreeOnARowAreFollowedInEitherOrder(t *testing.T) {
	const deletes, clears = "CASCADE", "SET NULL"
	for name, keys := range map[string]string{
		"two keys on one column": `ALTER TABLE child ADD FOREIGN KEY (a) REFERENCES parent (id) ON DELETE %s;
			ALTER TABLE child ADD FOREIGN KEY (a) REFERENCES parent (id) ON DELETE %s;
			ALTER TABLE toy ADD FOREIGN KEY (child) REFERENCES child (id) ON DELETE CASCADE`,
		"a key on a column that is cleared": `ALTER TABLE child ADD FOREIGN KEY (a) REFERENCES parent (id) ON DELETE %s;
			ALTER TABLE child ADD FOREIGN KEY (b) REFERENCES parent (id) ON DELETE %s;
			ALTER TABLE toy ADD FOREIGN KEY (child) REFERENCES child (a) ON DELETE CASCADE ON UPDATE SET NULL`,
	} {
		for _, actions := range [][2]string{{deletes, clears}, {clears, deletes}} {
			t.Run(name+", "+actions[0]+" first", func(t *testing.T) {
				t.Parallel()
				db := testserver.MySQL(t)
				db.Exec(t, `CREATE TABLE parent (id INT PRIMARY KEY); INSERT INTO parent VALUES (1), (2);
					CREATE TABLE child (id INT PRIMARY KEY, a INT UNIQUE, b INT); INSERT INTO child VALUES (1, 1, 1), (2, 2, 2);
					CREATE TABLE toy (id INT PRIMARY KEY, child INT); INSERT INTO toy VALUES (1, 1), (2, 2);
					CREATE TABLE part (id INT PRIMARY KEY, toy INT, FOREIGN KEY (toy) REFERENCES toy (id) ON DELETE SET NULL); INSERT INTO part VALUES (1, 1), (2, 2);`+
					fmt.Sprintf(keys, actions[0], actions[1]))
				f := follow(t, db, 100, "part")
				f.expectCopies()
				for _, step := range []string{"DELETE FROM parent WHERE id = 1", "DELETE FROM toy"} {
					db.Exec(t, step)
					f.expectCopies()
				}
			})
		}
	}
}
