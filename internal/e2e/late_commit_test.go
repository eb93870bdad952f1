package e2e

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"tap/connectors"
	"tap/internal/expect"
	"tap/internal/testserver"
)

// selectOnly gives the options of a new account that may only read t.
func selectOnly(d *database) connectors.Options {
	options, user := maps.Clone(d.options), "r"+strings.ToLower(rand.Text())
	switch d.kind {
	case "postgres":
		d.exec(fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s'; GRANT SELECT ON t TO %[1]s", user, accountPassword))
	case "mysql", "mariadb":
		d.exec(fmt.Sprintf("CREATE USER %s IDENTIFIED BY '%s'; GRANT SELECT ON t TO %[1]s", user, accountPassword))
		d.t.Cleanup(func() { d.exec("DROP USER " + user) })
	default:
		return options
	}
	options["username"], options["password"] = user, accountPassword
	return options
}

// beginLate inserts row 3 and updates row 1, both at second 3, in a transaction that stays open.
func (s stamped) beginLate() (commit func()) {
	const statements = "INSERT INTO t VALUES (3, 1, '2025-01-01 00:00:03'); UPDATE t SET v = 2, at = '2025-01-01 00:00:03' WHERE id = 1"
	if s.source.kind == "sqlite" { // it has one writer at a time, so only the stamps can be early
		return func() { s.source.exec(statements) }
	}
	if s.source.sql != nil {
		txn, err := s.source.sql.BeginTx(s.t.Context(), nil)
		expect.NoError(s.t, err)
		_, err = txn.Exec(statements)
		expect.NoError(s.t, err)
		return func() { expect.NoError(s.t, txn.Commit()) }
	}
	session, err := s.source.mongo.Client().StartSession()
	expect.NoError(s.t, err)
	s.t.Cleanup(func() { session.EndSession(context.Background()) })
	expect.NoError(s.t, session.StartTransaction())
	ctx, documents := mongo.NewSessionContext(s.t.Context(), session), s.source.mongo.Collection("t")
	_, err = documents.InsertOne(ctx, bson.M{"id": 3, "v": 1, "at": second(3)})
	expect.NoError(s.t, err)
	_, err = documents.UpdateOne(ctx, bson.M{"id": 1}, bson.M{"$set": bson.M{"v": 2, "at": second(3)}})
	expect.NoError(s.t, err)
	return func() { expect.NoError(s.t, session.CommitTransaction(ctx)) }
}

func TestPollingLosesNoLateCommitAndFindsDeletes(t *testing.T) {
	for _, kind := range []string{"mysql", "mariadb", "postgres", "pgbouncer", "mongodb", "sqlite"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := stamped{shell: newShell(t), target: newDatabase(t, "sqlite")}
			var server *testserver.PostgresDatabase
			if kind == "postgres" || kind == "pgbouncer" {
				server = testserver.PrivatePostgres(t)
				s.source = newPostgresDatabase(t, server)
			} else {
				s.source = newDatabase(t, kind)
			}
			s.source.change("CREATE TABLE t (id INTEGER PRIMARY KEY, v INT, at DATETIME)", `{"create": "t"}`)
			options := selectOnly(s.source)
			if kind == "pgbouncer" {
				options = server.Pooled(t).Options
			}
			s.insert(1, 2, byID)
			s.eval(declare(s.source.driver(), "Shop", options) + "\n" + declare("sqlite", "Views", s.target.options) + `
Flow("f").read_from(Source("Shop.t", replication_key="at", detect_deletes=True)).write_to("Views.t").save().start().wait_synced()
Flow("serial").read_from(Source("Shop.t", replication_key="id")).write_to("Views.serial").save().start().wait_synced()`)

			commit := s.beginLate()
			s.insert(4, 4, byID)
			s.eval("wait f\nwait serial")
			commit()
			s.expectBookmark(4)
			s.eval("wait serial\nstop serial")
			expectRows(t, s.target.query("SELECT sum(id) AS ids FROM serial"), []row{{"ids": "10"}})
			s.eval("wait f")
			s.expectCopy("1=2 2=1 3=1 4=1")

			s.kill("f")
			s.update(4, 5, 0)
			s.source.change("DELETE FROM t WHERE id = 2", `{"delete": "t", "deletes": [{"q": {"id": 2}, "limit": 1}]}`)
			s.eval("start f\nwait f")
			s.expectCopy("1=2 3=1 4=5")
		})
	}
}

func TestAFileOfPlainRowsCannotTakeDetectedDeletes(t *testing.T) {
	t.Parallel()
	s, source := newShell(t), newDatabase(t, "sqlite")
	source.exec("CREATE TABLE t (id INTEGER PRIMARY KEY)")
	s.eval(declare("sqlite", "Shop", source.options) + "\n" + declare("csv", "Files", connectors.Options{"path": t.TempDir()}))
	s.fails(`Flow("f").read_from(Source("Shop.t", replication_key="id", detect_deletes=True)).write_to("Files.t").full_sync().save()`, "cannot take the deletes", "change log")
}
