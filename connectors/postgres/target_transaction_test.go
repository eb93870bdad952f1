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
