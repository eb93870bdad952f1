package mysql_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"tap/connectors"
	"tap/connectors/connectortest"
	"tap/internal/poll"
	"tap/internal/testserver"
)

func TestTargetNeverOverwritesARowWithAnotherKey(t *testing.T) {
	f := newSinkFixture(t, "CREATE TABLE incoming (id INT PRIMARY KEY, email VARCHAR(9) UNIQUE, n INT)",
		"INSERT INTO incoming VALUES (1, 'a', 1), (2, 'b', 2), (3, 'c', 3)")
	user := func(id int, email string) connectors.Record {
		return connectortest.Row("id", id, "email", email, "n", 0)
	}
	// Row 5 needs the address that row 2 gives up after it.
	causes := f.put(f.open(f.specOf("incoming", "incoming")), user(4, "a"), user(5, "b"), user(2, "x"), user(3, "a"), user(6, "y"))
	f.expectRejected(causes, 0, 3)
	f.expectText(causes[0], "unique index")
	f.expect("SELECT CONCAT(id, email, n) FROM incoming ORDER BY id", "1a1; 2x0; 3c3; 5b0; 6y0")
}

func TestTargetKeepsKeysApartUnderALooseCollation(t *testing.T) {
	f := newSinkFixture(t, "CREATE TABLE t (id VARCHAR(9) CHARACTER SET latin1 PRIMARY KEY, n INT)", "INSERT INTO t VALUES ('a', 1), ('b', 2), ('é', 3)")
	target := f.open(f.specOf("t", "t"))
	remove := func(id string) connectors.Write {
		return connectors.Write{Key: connectors.Key{connectors.Text(id)}, Delete: true}
	}
	f.expectRejected(f.put(target, connectortest.Row("id", "A", "n", 9), connectortest.Row("id", "a ", "n", 9)), 0, 1)
	moved := connectortest.Row("id", "B", "n", 5)
	f.expectRejected(f.write(target, connectors.Write{Key: moved.Values[:1], Row: moved}, remove("b"), remove("A"), remove("订"), remove("é")))
	f.expect("SELECT CONCAT(id, n) FROM t ORDER BY id", "a1; B5")
}

func TestTargetLeavesOtherColumnsToTheTable(t *testing.T) {
	f := newSinkFixture(t, `CREATE TABLE t (serial INT AUTO_INCREMENT PRIMARY KEY, a INT NOT NULL UNIQUE, b INT,
		doubled INT AS (b * 2), state CHAR(3) NOT NULL DEFAULT 'new', stale INT)`, "INSERT INTO t (a, b, state, stale) VALUES (1, 1, 'old', 1)")
	target := f.open(neutralSpec(1, connectors.Column{Kind: connectors.KindInt}, connectors.Column{Kind: connectors.KindInt}))
	f.expectRejected(f.put(target, connectortest.Row("a", 1, "B", 5, "doubled", 0), connectortest.Row("a", 2, "b", 6)))
	f.expect("SELECT CONCAT_WS(' ', serial = 1, a, doubled, state, stale) FROM t ORDER BY a", "1 1 10 old 1; 0 2 12 new")
}

func TestCheckTargetJudgesAnExistingTable(t *testing.T) {
	const source = "id VARCHAR(20) PRIMARY KEY, n INT, price DECIMAL(8,2), at DATETIME(3)"
	f := newSinkFixture(t, "CREATE TABLE src ("+source+")")
	collate := " COLLATE " + either("utf8mb4_0900_bin", "utf8mb4_nopad_bin")
	exact := strings.Replace(source, "(20)", "(20)"+collate, 1)
	for i, c := range []struct{ old, new, problem, warning string }{
		{"n INT", "n BIGINT, extra INT NOT NULL DEFAULT 0", "", ""},
		{"n INT", "nn INT", `no column "n"; did you mean "nn"`, ""},
		{"n INT", "n SMALLINT", `"n" is smallint`, ""},
		{"n INT", "n INT UNSIGNED", `"n" is int unsigned`, ""},
		{"n INT", "n FLOAT", `"n" is float`, ""},
		{"(8,2)", "(9,1)", `"price" is decimal(9,1)`, ""},
		{"DATETIME(3)", "DATETIME", `"at" is datetime`, ""},
		{"DATETIME(3)", "DATE", `"at" is date`, ""},
		{"(20)", "(19)", `"id" is varchar(19)`, ""},
		{"n INT", "n INT, must INT NOT NULL", `"must" is NOT NULL`, ""},
		{"n INT", "n INT NOT NULL", "", `"n" is NOT NULL`},
		{" PRIMARY KEY", ", UNIQUE (id(5)), UNIQUE (id, n), KEY (id)", "no unique index on the key (id)", ""},
		{"(20)" + collate, "(30) COLLATE utf8mb4_bin", "collation utf8mb4_bin", ""},
		{collate, "", "", "takes some distinct keys for one"},
		{"(3)", "(3)) ENGINE = MyISAM -- ", "MyISAM", ""},
	} {
		name := fmt.Sprint("t", i)
		f.database.Exec(t, "CREATE TABLE "+name+" ("+strings.Replace(exact, c.old, c.new, 1)+")")
		spec := f.specOf("src", name)
		findings := connectors.CheckTarget(t.Context(), f.sink, spec)
		if (c.problem == "") != (findings.Problems == nil) || (c.warning == "") != (findings.Warnings == nil) {
			t.Errorf("with %q the findings are %v", c.new, findings)
		}
		f.expectText(findings, c.problem, c.warning)
		spec.Recreate = true
		if findings := connectors.CheckTarget(t.Context(), f.sink, spec); findings.Err() != nil {
			t.Errorf("a table that will be made again is refused: %v", findings.Err())
		}
	}
}

func TestCheckTargetRefusesViewsAndImpossibleNames(t *testing.T) {
	f := newSinkFixture(t, "CREATE VIEW t AS SELECT 1 AS a")
	spec := neutralSpec(0, connectors.Column{Kind: connectors.KindInt})
	f.expectText(connectors.CheckTarget(t.Context(), f.sink, spec).Problems, "t is a view")
	spec.Table.Name = strings.Repeat("n", 65)
	f.expectText(connectors.CheckTarget(t.Context(), f.sink, spec).Problems, "table cannot be named")
	spec.Table = connectors.Table{Name: "u", Columns: []connectors.Column{{Name: "x"}, {Name: "X"}, {Name: "y "}}}
	f.expectText(connectors.CheckTarget(t.Context(), f.sink, spec).Problems, `"x" and "X"`, `column cannot be named "y "`)
}

func TestCheckTargetNamesTheMissingPrivileges(t *testing.T) {
	f := newSinkFixture(t)
	user := f.database.Name
	f.database.Exec(t, fmt.Sprintf("CREATE USER %s IDENTIFIED BY 'secret'; GRANT SELECT, INSERT ON %[1]s.* TO %[1]s", user))
	t.Cleanup(func() { f.database.Exec(t, "DROP USER "+user) })
	limited := connectors.Options{"username": user, "password": "secret"}
	f.connect(limited)
	spec := neutralSpec(1, connectors.Column{Kind: connectors.KindInt})
	f.expectText(connectors.CheckTarget(t.Context(), f.sink, spec).Problems, "GRANT UPDATE, DELETE, CREATE ON")

	f.database.Exec(t, fmt.Sprintf("GRANT UPDATE, DELETE, CREATE ON %s.t TO %[1]s", user))
	f.connect(limited)
	findings := connectors.CheckTarget(t.Context(), f.sink, spec)
	f.must(findings.Err())
	f.expectRejected(f.put(f.open(spec), connectortest.Row("a", 1)))
	f.must(connectors.Clear(t.Context(), f.sink, "t"))
	f.expect("SELECT COUNT(*) FROM t", "0")
	f.expectText(connectors.Drop(t.Context(), f.sink, "t"), "GRANT DROP ON")
}

func TestTargetDoesNotResumeInATableMadeAgain(t *testing.T) {
	f := newSinkFixture(t)
	spec := neutralSpec(1, connectors.Column{Kind: connectors.KindInt})
	resume := spec
	resume.Resume, resume.Memo = true, connectors.Memo(f.open(spec))
	f.database.Exec(t, "DROP TABLE t")
	f.open(spec)
	if _, err := f.sink.OpenTarget(t.Context(), resume); !errors.Is(err, connectors.ErrNoTable) {
		t.Errorf("OpenTarget = %v", err)
	}
}

func TestTargetRenamesAndWidensItsKey(t *testing.T) {
	f := newSinkFixture(t)
	target := f.open(neutralSpec(1, connectors.Column{Kind: connectors.KindText, Length: 1}))
	f.expectRejected(f.put(target, connectortest.Row("a", "x")))
	f.must(target.Alter(t.Context(), []connectors.ColumnChange{{From: "a", To: connectors.Column{Name: "code", Kind: connectors.KindText, Length: 5}}}))
	f.expectRejected(f.put(target, connectortest.Row("code", "X"), connectortest.Row("code", "x  ")))
	f.expect("SELECT code FROM t ORDER BY code", "X; x; x  ")
}

func TestTargetSendsAStatementAgainAfterADeadlock(t *testing.T) {
	f := newSinkFixture(t, "CREATE TABLE t (id INT PRIMARY KEY, n INT)", "INSERT INTO t VALUES (1, 0), (2, 0), (3, 0), (4, 0), (5, 0), (6, 0)")
	target := f.open(f.specOf("t", "t"))
	other, err := f.database.DB.BeginTx(t.Context(), nil)
	f.must(err)
	// The server rolls back the transaction that has changed fewer rows.
	_, err = other.ExecContext(t.Context(), "UPDATE t SET n = 1 WHERE id >= 2")
	f.must(err)
	done := make(chan error)
	go func() {
		first, second := connectortest.Row("id", 1, "n", 7), connectortest.Row("id", 2, "n", 7)
		_, err := target.Write(t.Context(), []connectors.Write{{Key: first.Values[:1], Row: first}, {Key: second.Values[:1], Row: second}})
		done <- err
	}()
	poll.Until(t, "the write to wait for row 2", func() (waiting bool) {
		f.must(f.database.DB.QueryRowContext(t.Context(),
			either("SELECT COUNT(*) FROM performance_schema.data_locks WHERE OBJECT_SCHEMA = DATABASE() AND LOCK_STATUS = 'WAITING'",
				"SELECT VARIABLE_VALUE > 0 FROM information_schema.GLOBAL_STATUS WHERE VARIABLE_NAME = 'INNODB_ROW_LOCK_CURRENT_WAITS'")).Scan(&waiting))
		return waiting
	})
	_, err = other.ExecContext(t.Context(), "UPDATE t SET n = 1 WHERE id = 1")
	f.must(errors.Join(err, other.Commit(), <-done))
	f.expect("SELECT n FROM t WHERE id <= 3 ORDER BY id", "7; 7; 1")
}

func TestTargetRespectsThePacketLimitAndAReadOnlyServer(t *testing.T) {
	f := &sinkFixture{T: t, database: testserver.PrivateMySQL(t, "--max-allowed-packet=65536")}
	f.connect(nil)
	spec := neutralSpec(1, connectors.Column{Kind: connectors.KindInt}, connectors.Column{Kind: connectors.KindText})
	var rows []connectors.Record
	for id, size := range slices.Concat([]int{30_000, 70_000}, slices.Repeat([]int{30_000}, 8)) {
		rows = append(rows, connectortest.Row("a", id, "b", strings.Repeat("x", size)))
	}
	target := f.open(spec)
	causes := f.put(target, rows...)
	f.expectRejected(causes, 1)
	f.expectText(causes[1], "max_allowed_packet")
	f.expect("SELECT SUM(LENGTH(b)) FROM t", "270000")

	f.database.Exec(t, either("SET GLOBAL super_read_only = ON", "SET GLOBAL read_only = ON; REVOKE READ_ONLY ADMIN, SUPER ON *.* FROM tap"))
	f.connect(nil)
	target = f.open(spec)
	findings := connectors.CheckTarget(t.Context(), f.sink, spec)
	if onMariaDB() {
		f.expectText(findings.Warnings, "READ_ONLY ADMIN")
	} else {
		f.expectText(findings.Problems, "read-only")
	}
	if _, err := target.Write(t.Context(), []connectors.Write{{Key: rows[0].Values[:1], Delete: true}}); !connectors.IsTransient(err) {
		t.Errorf("Write = %v, want a transient error", err)
	}
}
