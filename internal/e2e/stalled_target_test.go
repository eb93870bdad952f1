package e2e

import (
	"context"
	"fmt"
	"io"
	"testing"

	"tap/connectors"
	"tap/connectors/connectortest"
	"tap/connectors/mysql"
	"tap/connectors/postgres"
	"tap/connectors/sqlite"
	"tap/internal/expect"
	"tap/internal/poll"
)

// expectNothingHeld runs what any open read of the table t would hold up.
func expectNothingHeld(d *database) {
	d.t.Helper()
	ctx, cancel := context.WithTimeout(d.t.Context(), poll.Deadline/3)
	defer cancel()
	_, err := d.sql.ExecContext(ctx, "ALTER TABLE t ADD COLUMN added INT")
	expect.NoError(d.t, err)
	if d.kind == "sqlite" {
		poll.Until(d.t, "a whole checkpoint", func() bool { return d.query("PRAGMA wal_checkpoint(TRUNCATE)")[0]["busy"] == "0" })
	}
}

func TestNoKindOfReadHoldsASourceWhileItsConsumerWaits(t *testing.T) {
	t.Parallel()
	drivers := map[string]connectors.Driver{"mysql": mysql.Driver(), "postgres": postgres.Driver(), "sqlite": sqlite.Driver()}
	for kind, driver := range drivers {
		for _, read := range []string{"chunk", "keyless", "declared key", "replication key", "query"} {
			t.Run(kind+"/"+read, func(t *testing.T) {
				t.Parallel()
				d := newDatabase(t, kind)
				if read == "keyless" {
					d.exec("CREATE TABLE t (id INT, v INT)")
				} else {
					d.exec("CREATE TABLE t (id INT PRIMARY KEY, v INT)")
				}
				d.exec("INSERT INTO t VALUES (1, 1), (2, 2), (3, 3), (4, 4), (5, 5)")
				conn, err := connectortest.Connect(t.Context(), t, driver, io.Discard, d.options)
				expect.NoError(t, err)
				table, err := conn.Describe(t.Context(), "t")
				expect.NoError(t, err)

				var ids []string
				emit := func(batch []connectors.Record) error {
					if ids == nil {
						expectNothingHeld(d)
						d.exec("ALTER TABLE t DROP COLUMN added")
					}
					ids = append(ids, batch[0].Values[0].String())
					return nil
				}
				request := connectors.ScanRequest{Table: table, ChunkRows: 9, BatchRows: 1}
				switch read {
				case "declared key":
					request.Table.Key, request.Table.KeyDeclared = []string{"v"}, true
				case "replication key":
					request.Range = &connectors.KeyRange{Field: "v"}
				}
				if read == "query" {
					err = conn.(connectors.Querier).Query(t.Context(), "SELECT id FROM t ORDER BY id", nil, 1, emit)
				} else {
					_, err = conn.(connectors.Source).Scan(t.Context(), request, emit)
				}
				expect.NoError(t, err)
				expect.Printed(t, ids, "[1 2 3 4 5]")
			})
		}
	}
}

func TestASourceIsAlteredWhileItsLoadWaitsForTheTarget(t *testing.T) {
	t.Parallel()
	const rows = 40_000
	s, source, target := pair(t, "mysql", "postgres")
	source.exec(`CREATE TABLE digits (d INT); INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
		CREATE TABLE t (id INT NOT NULL);
		INSERT INTO t SELECT a.d + 10 * b.d + 100 * c.d + 1000 * d.d + 10000 * e.d FROM digits a, digits b, digits c, digits d, digits e WHERE e.d < 4`)
	target.exec("CREATE TABLE t (id INT PRIMARY KEY)")
	stall, err := target.sql.BeginTx(t.Context(), nil)
	expect.NoError(t, err)
	defer func() { _ = stall.Rollback() }()
	_, err = stall.Exec("INSERT INTO t VALUES (0)")
	expect.NoError(t, err)

	s.eval(`Flow("f").read_from("Shop.t").write_to("Views.t", pk=["id"]).full_sync().save().start()`)
	poll.Until(t, "the load to wait for the target", func() bool {
		return len(target.query("SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'")) > 0
	})
	expectNothingHeld(source)
	expect.NoError(t, stall.Rollback())
	s.eval("wait f")
	expect.Printed(t, target.query("SELECT count(*) AS n FROM t")[0]["n"], fmt.Sprint(rows))
}
