package mysql

import (
	"errors"
	"fmt"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
)

// scope is the account and the database of a data source. It compares names as
// the server does, and spells them in messages and remedies.
type scope struct {
	flavor
	username string
	database string
	// foldNames says that the server ignores the case of table and database names.
	foldNames bool
}

func (sc *scope) FoldsCase() bool { return sc.foldNames }

// fold gives the form in which the server compares a table's or database's name.
func (sc *scope) fold(name string) string {
	if sc.foldNames {
		return strings.ToLower(name)
	}
	return name
}

// grant spells the statement that gives this account a privilege, for a remedy.
func (sc *scope) grant(privilege, on string) string {
	return fmt.Sprintf("GRANT %s ON %s TO %s", privilege, on, quoteText(sc.username))
}

// explainRead names the remedy for a statement that could not read a table.
func (sc *scope) explainRead(table string, err error) error {
	switch errorCode(err) {
	case wire.ER_NO_SUCH_TABLE, wire.ER_BAD_DB_ERROR, wire.ER_WRONG_TABLE_NAME, wire.ER_TOO_LONG_IDENT:
		return connectors.WithRemedy(fmt.Errorf("%s.%s: %w", sc.database, table, connectors.ErrNoTable), "check the name against show tables")
	case wire.ER_TABLEACCESS_DENIED_ERROR, wire.ER_COLUMNACCESS_DENIED_ERROR:
		return connectors.WithRemedy(err, "check the table's name, or run %s", sc.grant("SELECT", quoteName(sc.database)+"."+quoteName(table)))
	default:
		return err
	}
}

func (sc *scope) explainWrite(table, privileges string, err error) error {
	switch errorCode(err) {
	case wire.ER_TABLEACCESS_DENIED_ERROR, wire.ER_COLUMNACCESS_DENIED_ERROR, wire.ER_DBACCESS_DENIED_ERROR:
		return connectors.WithRemedy(err, "run %s", sc.grant(privileges, quoteName(sc.database)+"."+quoteName(table)))
	case wire.ER_OPTION_PREVENTS_STATEMENT, wire.ER_READ_ONLY_MODE:
		return connectors.Transient(connectors.WithRemedy(err, "point the data source at the primary server"))
	case wire.ER_TOO_BIG_ROWSIZE, wire.ER_TOO_MANY_FIELDS:
		return connectors.WithRemedy(fmt.Errorf("table %s would be too wide: %w", table, err), "choose fewer fields with include")
	case codeNeedsPrimaryKey, wire.ER_REQUIRES_PRIMARY_KEY:
		return sc.errKeyRequired(table)
	case wire.ER_BAD_FIELD_ERROR:
		return connectors.WithRemedy(fmt.Errorf("table %s was altered: %w", table, err), "put the column back, or reset the flow")
	default:
		return sc.explainRead(table, err)
	}
}

func (sc *scope) explainPrivilege(privilege string, err error) error {
	if code := errorCode(err); code == wire.ER_SPECIFIC_ACCESS_DENIED_ERROR || code == wire.ER_ACCESS_DENIED_ERROR {
		return sc.lacks(privilege)
	}
	return err
}

var errLacksPrivilege = errors.New("lacks what CDC needs")

func (sc *scope) lacks(privileges string) error {
	return connectors.WithRemedy(fmt.Errorf("the account %s %w: %s", quoteText(sc.username), errLacksPrivilege, privileges),
		"run %s, or grant that to one of its default roles", sc.grant(privileges, "*.*"))
}
