package postgres

import (
	"strings"
	"testing"

	"tap/connectors"
	"tap/connectors/connectortest"
	"tap/internal/testserver"
)

func TestKeepsTheTransactionContract(t *testing.T) {
	t.Parallel()
	connectortest.Transactions(t, func(t *testing.T) connectortest.TransactionHarness {
		db := testserver.Postgres(t)
		return connectortest.TransactionHarness{
			Harness:  harnessOf(t, db, db.Options),
			Restrict: func(tables []string) connectors.Options { return restrictedRole(t, db, tables) },
			Caseless: func() string {
				db.Exec(t, "CREATE EXTENSION citext")
				return "citext"
			},
		}
	})
}

func restrictedRole(t *testing.T, db *testserver.PostgresDatabase, tables []string) connectors.Options {
	role := db.Name + "_writer"
	db.Exec(t, "CREATE ROLE "+role+" LOGIN PASSWORD 'secret'; GRANT SELECT, INSERT, UPDATE, DELETE ON "+strings.Join(tables, ", ")+" TO "+role)
	t.Cleanup(func() { db.Exec(t, "DROP OWNED BY "+role+"; DROP ROLE "+role) })
	return connectors.Options{"username": role, "password": "secret"}
}

func TestRowsAreLiftedWholeFromPartitionsThroughAPooler(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `CREATE DOMAIN word AS text NOT NULL; CREATE TYPE side AS ENUM ('l', 'r');
		CREATE TABLE t (id int, side side NOT NULL, land int, own word DEFAULT 'new', serial int GENERATED ALWAYS AS IDENTITY,
			twice int GENERATED ALWAYS AS (id * 2) STORED, PRIMARY KEY (id, land), UNIQUE (side, land)) PARTITION BY LIST (land);
		CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1); CREATE TABLE t2 PARTITION OF t FOR VALUES IN (2);
		CREATE SCHEMA other; CREATE TABLE other.child (id int, land int, body json, FOREIGN KEY (id, land) REFERENCES t ON DELETE CASCADE) PARTITION BY HASH (id);
		CREATE TABLE other.part PARTITION OF other.child FOR VALUES WITH (MODULUS 1, REMAINDER 0);
		CREATE TABLE near (id int, land int, FOREIGN KEY (id, land) REFERENCES t1 ON DELETE SET NULL);
		INSERT INTO t (id, side, land, own) VALUES (1, 'l', 1, 'a'), (2, 'r', 1, 'b'), (1, 'l', 2, 'c');
		INSERT INTO other.child VALUES (1, 1, '{"a":  1}'), (1, 2, '2'); INSERT INTO near VALUES (2, 1)`)
	f.conn = f.connect(f.db.Pooled(t).Options)
	spec := looseSpec("id", "land", "side")
	spec.Table.Key = []string{"id", "land"}
	var writes []connectors.Write
	for _, row := range []connectors.Record{connectortest.Row("id", 1, "land", 1, "side", "r"), connectortest.Row("id", 2, "land", 1, "side", "l")} {
		writes = append(writes, connectors.Write{Key: row.Values[:2], Row: row})
	}
	f.apply(f.openTarget(spec), writes)
	f.expectTable("(1,l,2,c,3,2)", "(1,r,1,a,1,2)", "(2,l,1,b,2,4)")
	f.expectAnswer("SELECT string_agg(body::text, ' ' ORDER BY land) FROM other.child", `{"a":  1} 2`)
	f.expectAnswer("SELECT near FROM near", "(2,1)")
}

func TestWithoutTemporaryTablesAnOrphanIsRejectedWithTheGrant(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE t (id int PRIMARY KEY, v int UNIQUE REFERENCES t)")
	f.exec("REVOKE TEMPORARY ON DATABASE " + f.db.Name + " FROM PUBLIC")
	f.conn = f.connect(restrictedRole(t, f.db, []string{"t"}))
	causes := f.apply(f.openTarget(f.specLike("t", "t")), upsertsOf(false, connectortest.Row("id", 1, "v", 1), connectortest.Row("id", 2, "v", 9)), 1)
	f.expectRefusal(causes[1], "t_v_fkey", "TEMPORARY")
	f.expectTable("(1,1)")
}
