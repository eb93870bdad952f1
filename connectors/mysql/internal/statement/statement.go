// Package statement says what the SQL in a binary log does to tables.
//
// The parser that it uses does not know all of MySQL, so which tables a
// statement touches is read from its tokens alone. Only changes to columns and
// the targets of writes are parsed, and there a failure has a safe answer.
package statement

import (
	"slices"

	"github.com/pingcap/tidb/pkg/parser"
	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/mysql"
	_ "github.com/pingcap/tidb/pkg/parser/test_driver" // the parser's literals, without the rest of TiDB
)

// Name is a table. With no Table it is every table of the database.
type Name struct{ Database, Table string }

// Action is what a statement does to one table.
type Action uint8

// The actions.
const (
	// Reindexed leaves rows and columns alone, but perhaps not the choice of key.
	Reindexed Action = iota
	// Altered is for [Statement.Alter] to follow.
	Altered
	// Truncated removes or swaps rows wholesale.
	Truncated
	// Replaced puts another table under the name.
	Replaced
	// Ensured is CREATE TABLE IF NOT EXISTS, which is logged even if it did nothing.
	Ensured
	Dropped
	// Written changes rows with no row events.
	Written
)

// Effect is an action on a table.
type Effect struct {
	Name
	Action Action
}

// Control is what a statement does to a transaction.
type Control uint8

// The controls. Rollback is also one to a savepoint.
const (
	None Control = iota
	Rollback
	XAStart
	XACommit
	XARollback
)

// Statement is the meaning of one piece of logged SQL.
type Statement struct {
	// Effects gives the outcome for each table, not the steps to it.
	Effects []Effect
	Control Control
	XAID    string
	// AddsCascade means that ALTER TABLE adds a foreign key that changes rows, and DropsConstraint that it may drop one.
	AddsCascade, DropsConstraint bool

	database string
	mode     mysql.SQLMode
	// alterations are the clauses of ALTER TABLE that may matter.
	alterations []string
}

// Dialect is what the reading of SQL depends on.
type Dialect struct {
	SQLMode uint64
	MariaDB bool
}

func (d Dialect) mode() mysql.SQLMode {
	const lexical = mysql.ModeANSIQuotes | mysql.ModeNoBackslashEscapes | mysql.ModeRealAsFloat | mysql.ModePipesAsConcat
	return mysql.SQLMode(d.SQLMode) & lexical
}

// Read interprets UTF-8 text that ran in a default database.
func Read(text, database string, dialect Dialect) Statement {
	s := Statement{database: database, mode: dialect.mode()}
	rest := tokenize(text, dialect)
	for rest.take("SET", "STATEMENT") {
		rest.skipPast("FOR")
	}
	if rest.take("ANALYZE") && rest.take("FORMAT", "=") { // MariaDB runs the write that it analyses
		rest.word()
	}
	switch {
	case s.readControl(rest):
	case rest.at("INSERT", "REPLACE", "UPDATE", "DELETE", "LOAD", "WITH", "SELECT", "DO"):
		s.readWrite(rest)
	case rest.take("ALTER"):
		s.readAlter(rest)
	case rest.take("CREATE"):
		s.readCreate(rest)
	case rest.take("DROP"):
		s.readDrop(rest)
	case rest.take("TRUNCATE"):
		rest.take("TABLE")
		s.add(rest.name(database), Truncated)
	case rest.take("REPAIR", "TABLE"):
		s.addEach(rest, Truncated)
	case rest.take("RENAME", "TABLE"), rest.take("RENAME", "TABLES"):
		rest.take("IF", "EXISTS")
		for _, pair := range rest.clauses() {
			s.add(pair.name(database), Dropped)
			pair.skipWait()
			pair.take("TO")
			s.add(pair.name(database), Replaced)
		}
	}
	return s
}

// add records an effect in place of any earlier one on the same name.
func (s *Statement) add(name Name, action Action) {
	s.Effects = append(slices.DeleteFunc(s.Effects, func(e Effect) bool { return e.Name == name }), Effect{name, action})
}

func (s *Statement) addEach(list tokens, action Action) {
	for _, item := range list.clauses() {
		s.add(item.name(s.database), action)
	}
}

func (s *Statement) readControl(rest tokens) bool {
	switch {
	case rest.take("ROLLBACK"):
		s.Control = Rollback
	case rest.take("XA", "START"):
		s.Control = XAStart
		s.XAID = rest.String()
	case rest.take("XA", "COMMIT"):
		s.Control = XACommit
		s.XAID = rest.String()
	case rest.take("XA", "ROLLBACK"):
		s.Control = XARollback
		s.XAID = rest.String()
	}
	return s.Control != None
}

func (s *Statement) readCreate(rest tokens) {
	switch replaces := rest.take("OR", "REPLACE"); {
	case replaces && rest.at("DATABASE", "SCHEMA"):
		s.readDrop(rest)
	case replaces && rest.take("SEQUENCE"):
		s.add(rest.name(s.database), Replaced)
	case rest.take("TABLE", "IF", "NOT", "EXISTS"):
		s.add(rest.name(s.database), Ensured)
	case rest.take("TABLE"):
		s.add(rest.name(s.database), Replaced)
	case (rest.take("UNIQUE", "INDEX") || replaces && rest.take("INDEX")) && rest.skipPast("ON"):
		s.add(rest.name(s.database), Reindexed)
	}
}

func (s *Statement) readDrop(rest tokens) {
	switch {
	case rest.take("TABLE"), rest.take("TABLES"):
		rest.take("IF", "EXISTS")
		s.addEach(rest, Dropped)
	case rest.take("DATABASE"), rest.take("SCHEMA"):
		rest.take("IF", "EXISTS")
		s.add(Name{Database: rest.word()}, Dropped)
	case rest.take("INDEX") && rest.skipPast("ON"):
		s.add(rest.name(s.database), Reindexed)
	}
}

func (s *Statement) readAlter(rest tokens) {
	rest.take("ONLINE")
	ignores := rest.take("IGNORE")
	rest.take("ONLINE")
	if !rest.take("TABLE") {
		return
	}
	rest.take("IF", "EXISTS")
	table := rest.name(s.database)
	rest.skipWait()
	s.readAlterations(table, rest)
	// ALTER IGNORE drops the rows that a new index or constraint would refuse.
	if ignores && !slices.Contains(s.Effects, Effect{table, Dropped}) {
		s.add(table, Replaced)
	}
}

func (s *Statement) readAlterations(table Name, rest tokens) {
	s.add(table, Reindexed)
	s.AddsCascade = rest.action("DELETE") != "" || rest.action("UPDATE") != ""
	s.DropsConstraint = slices.ContainsFunc(rest.clauses(), tokens.dropsConstraint)
	for _, clause := range rest.clauses() {
		switch {
		case leavesRowsAlone(clause):
		case clause.take("CONVERT", "PARTITION") && clause.skipPast("TABLE"):
			s.add(clause.name(s.database), Replaced)
			s.add(table, Truncated)
			return
		case clause.take("CONVERT", "TABLE"):
			s.add(clause.name(s.database), Dropped)
			s.add(table, Replaced)
			return
		case clause.take("EXCHANGE", "PARTITION") && clause.skipPast("TABLE"):
			s.add(clause.name(s.database), Truncated)
			s.add(table, Truncated)
			return
		case clause.take("DROP", "PARTITION"), clause.take("TRUNCATE", "PARTITION"), clause.at("DISCARD", "IMPORT", "REPAIR"):
			s.add(table, Truncated)
			return
		case clause.at("RENAME") && !clause[1:].at("COLUMN"):
			clause.take("RENAME")
			_ = clause.take("TO") || clause.take("AS")
			s.add(table, Dropped)
			s.add(clause.name(s.database), Replaced)
			return
		default:
			s.alterations = append(s.alterations, clause.String())
			s.add(table, Altered)
		}
	}
}

// leavesRowsAlone knows the clauses about indexes, constraints, defaults and
// storage, many of which the parser does not.
func leavesRowsAlone(clause tokens) bool {
	switch {
	case clause.take("ADD", "CONSTRAINT"):
		return !clause.skipPast("PRIMARY")
	case clause.take("ADD"):
		return clause.at("INDEX", "KEY", "UNIQUE", "FULLTEXT", "SPATIAL", "FOREIGN", "CHECK", "PARTITION")
	case clause.take("DROP"), clause.take("RENAME"):
		return clause.at("INDEX", "KEY", "FOREIGN", "CHECK", "CONSTRAINT")
	default:
		return len(clause) == 0 || clause.at("ALTER", "ALGORITHM", "LOCK", "FORCE", "ENABLE", "DISABLE", "PARTITION", "REMOVE", "COALESCE")
	}
}

func (s *Statement) parse(text string) (ast.StmtNode, error) {
	p := parser.New()
	p.SetSQLMode(s.mode)
	return p.ParseOneStmt(text, "", "")
}
