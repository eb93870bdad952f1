package testserver

import (
	"fmt"
	"os"
)

// VariantVariable names the environment variable that chooses the server behind
// [MySQL] and [PrivateMySQL]. Unset, that is a stock MySQL.
const VariantVariable = "TAP_TEST_MYSQL_VARIANT"

// The variants.
const (
	VariantGTID    = "gtid"
	Variant80      = "8.0"
	Variant9       = "9"
	VariantMariaDB = "mariadb"
)

// Variant is the one that the environment chooses, or empty.
func Variant() string { return os.Getenv(VariantVariable) }

// sharedOfVariant is not the stock server's for MariaDB, whose own may be running already.
func sharedOfVariant() *sharedServer {
	if Variant() == VariantMariaDB {
		return &sharedMariaDB
	}
	return &sharedMySQL
}

func startMySQL(args ...string) (*server, error) {
	switch Variant() {
	case "":
		return startMysqld("mysql", "", args)
	case VariantGTID:
		return startMysqld("mysql", "", append([]string{"--gtid-mode=ON", "--enforce-gtid-consistency"}, args...))
	case VariantMariaDB:
		return startMariaDB(args...)
	case Variant80:
		return startMysqld("mysql-8.0", "8.0.", args)
	case Variant9:
		return startMysqld("mysql-9", "9.", args)
	default:
		return nil, fmt.Errorf("%s is %q, and not %s, %s, %s or %s", VariantVariable, Variant(), VariantGTID, Variant80, Variant9, VariantMariaDB)
	}
}
