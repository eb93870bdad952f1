package mysql

import (
	"cmp"
	"fmt"
	"testing"

	"tap/connectors"
	"tap/connectors/connectortest"
	"tap/internal/testserver"
)

func TestKeepsTheSourceContract(t *testing.T) { connectortest.Source(t, newHarness) }

func TestKeepsTheLogContract(t *testing.T) { connectortest.Log(t, newHarness) }

func newHarness(t *testing.T) connectortest.Harness {
	db := testserver.MySQL(t)
	return connectortest.Harness{Driver: Driver(), Options: db.Options, Database: connectortest.SQL{DB: db.DB, Type: harnessType}}
}

func harnessType(c connectors.Column) string {
	switch c.Kind {
	case connectors.KindText:
		return fmt.Sprintf("VARCHAR(%d) CHARSET utf8mb4", cmp.Or(c.Length, 200))
	case connectors.KindBytes:
		return fmt.Sprintf("VARBINARY(%d)", cmp.Or(c.Length, 200))
	case connectors.KindDecimal:
		return fmt.Sprintf("DECIMAL(%d,%d)", c.Precision, c.Scale)
	case connectors.KindDateTime:
		return fmt.Sprintf("DATETIME(%d)", c.Scale)
	default:
		return map[connectors.Kind]string{
			connectors.KindInt: "BIGINT", connectors.KindFloat: "DOUBLE", connectors.KindBool: "BOOL",
			connectors.KindDate: "DATE", connectors.KindObject: "JSON",
		}[c.Kind]
	}
}
