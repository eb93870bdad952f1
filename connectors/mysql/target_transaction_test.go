package mysql_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"tap/connectors"
	"tap/connectors/connectortest"
	"tap/connectors/mysql"
	"tap/internal/testserver"
)

func TestTransactionContract(t *testing.T) {
	t.Parallel()
	connectortest.Transactions(t, func(t *testing.T) connectortest.TransactionHarness {
		database := testserver.MySQL(t)
		return connectortest.TransactionHarness{
			Harness:  connectortest.Harness{Driver: mysql.Driver(), Options: database.Options, Database: connectortest.SQL{DB: database.DB}},
			Caseless: func() string { return "VARCHAR(9) COLLATE utf8mb4_general_ci" },
			Restrict: func(tables []string) connectors.Options { return restrictedUser(t, database, tables) },
		}
	})
}

func restrictedUser(t *testing.T, database *testserver.MySQLDatabase, tables []string) connectors.Options {
	user := database.Name
	database.Exec(t, "CREATE USER "+user+" IDENTIFIED BY 'secret'")
	t.Cleanup(func() { database.Exec(t, "DROP USER "+user) })
	for _, table := range tables {
		database.Exec(t, fmt.Sprintf("GRANT SELECT, INSERT, UPDATE, DELETE ON %s TO %s", table, user))
	}
	return connectors.Options{"username": user, "password": "secret"}
}

func TestALiftedRowKeepsEveryValueAndTheSessionItsChecks(t *testing.T) {
	t.Parallel()
	f := newSinkFixture(t, `CREATE TABLE t (a INT PRIMARY KEY, b ENUM('l', 'r') NOT NULL UNIQUE, parent INT, serial INT AUTO_INCREMENT UNIQUE,
			real32 FLOAT, exact DECIMAL(30,10), bits BIT(9), flag BIT(1), latin VARCHAR(9) CHARACTER SET latin1, raw BLOB, doc JSON, shape POINT, at TIMESTAMP(6) NULL,
			day DATE, span TIME(3), y YEAR, labels SET('p', 'q'), big BIGINT UNSIGNED, FOREIGN KEY (parent) REFERENCES t (a))`,
		`INSERT INTO t VALUES (1, 'l', NULL, 7, 0.1, 12345678901234567890.0123456789, 257, 1, 'é\\''', x'00ff', '{"a": [1, 2.5, "x"]}', POINT(1, 2),
			'2020-01-02 03:04:05.678901', '2020-02-29', '-100:00:00.5', 2001, 'p,q', 18446744073709551615)`,
		"INSERT INTO t (a, b, parent) VALUES (2, 'r', 1)", "CREATE TABLE old AS SELECT * FROM t")
	target := f.open(neutralSpec(1, connectors.Column{Kind: connectors.KindInt}, connectors.Column{Kind: connectors.KindText}))
	f.expectRejected(f.put(target, connectortest.Row("a", 1, "b", "r"), connectortest.Row("a", 2, "b", "l")))
	const others = "(t.parent, t.serial, t.real32, t.exact, t.bits, t.flag, t.latin, t.raw, t.doc, t.shape, t.at, t.day, t.span, t.y, t.labels, t.big)"
	f.expect("SELECT CONCAT(a, t.b) FROM t JOIN old USING (a) WHERE "+others+" <=> "+strings.NewReplacer("(t.", "(old.", " t.", " old.").Replace(others)+" ORDER BY a", "1r; 2l")
	f.expectRejected(f.write(target, connectors.Write{Key: connectors.Key{connectors.Int(1)}, Delete: true}), 0)
}

func TestABlockedTransactionLetsGoOfWhatAHiddenTriggerLocked(t *testing.T) {
	t.Parallel()
	f := newSinkFixture(t, "CREATE TABLE t (a INT PRIMARY KEY)", "CREATE TABLE total (n INT)", "INSERT INTO total VALUES (0)",
		"CREATE TRIGGER counted AFTER INSERT ON t FOR EACH ROW UPDATE total SET n = n + 1")
	f.connect(restrictedUser(t, f.database, []string{"t"}))
	target := f.open(f.specOf("t", "t"))
	write := func(a int) []connectors.Write {
		row := connectortest.Row("a", a)
		return []connectors.Write{{Key: row.Values, Row: row}}
	}
	earlier := sync.OnceFunc(func() { f.expectRejected(f.write(target, write(1)...)) })
	if connectors.ConstraintsOf(target).Interlocked {
		t.Skip("the server shows the trigger")
	}
	refusals, err := f.sink.(connectors.Transactor).Transact(t.Context(), []connectors.TableWrites{{Target: target, Upserts: func(yield func([]connectors.Write, error) bool) {
		if yield(write(2), nil) {
			earlier()
			yield(write(3), nil)
		}
	}}}, 1)
	if err != nil || len(refusals) > 0 {
		t.Fatalf("Transact = %v, %v", refusals, err)
	}
	f.expect("SELECT CONCAT(n, ' of ', (SELECT COUNT(*) FROM t)) FROM total", "3 of 3")
}
