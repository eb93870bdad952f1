package mysql_test

import (
	"fmt"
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
			Restrict: func(tables []string) connectors.Options {
				user := database.Name
				database.Exec(t, "CREATE USER "+user+" IDENTIFIED BY 'secret'")
				t.Cleanup(func() { database.Exec(t, "DROP USER "+user) })
				for _, table := range tables {
					database.Exec(t, fmt.Sprintf("GRANT SELECT, INSERT, UPDATE, DELETE ON %s TO %s", table, user))
				}
				return connectors.Options{"username": user, "password": "secret"}
			},
		}
	})
}
