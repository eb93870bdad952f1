package statement

import (
	"strings"

	"tap/connectors"
)

// Constraints is what SHOW CREATE TABLE tells of a table's constraints. MariaDB
// hides them in information_schema from an account that may only read the table.
type Constraints struct {
	// JSON names the columns whose own check is json_valid, which is all that
	// sets MariaDB's JSON apart from LONGTEXT.
	JSON        []string
	ForeignKeys []ForeignKey
}

// ForeignKey is a constraint whose parent is in Database. That is empty if it is the table's own.
type ForeignKey struct {
	connectors.ForeignKey
	Database string
}

// ReadConstraints reads the output of SHOW CREATE TABLE.
func ReadConstraints(create string) (found Constraints) {
	rest := tokenize(create, Dialect{})
	rest.skipPast("(")
	for _, clause := range rest.clauses() {
		if clause.take("CONSTRAINT") {
			name := clause.word()
			if clause.take("FOREIGN", "KEY") {
				found.ForeignKeys = append(found.ForeignKeys, readForeignKey(name, clause))
			}
		} else if name := clause.word(); clause.skipPast("CHECK") && clause.take("(", "json_valid", "(") &&
			strings.EqualFold(clause.word(), name) && clause.take(")", ")") {
			found.JSON = append(found.JSON, name)
		}
	}
	return found
}

func readForeignKey(name string, rest tokens) (key ForeignKey) {
	key.Name = name
	key.Columns = rest.columnList()
	rest.take("REFERENCES")
	parent := rest.name("")
	key.Database = parent.Database
	key.Parent = parent.Table
	key.ParentColumns = rest.columnList()
	key.OnDelete = rest.action("DELETE")
	key.OnUpdate = rest.action("UPDATE")
	return key
}

// columnList consumes names in brackets.
func (t *tokens) columnList() (names []string) {
	for t.take("(") || t.take(",") {
		names = append(names, t.word())
	}
	t.take(")")
	return names
}

// action finds a rule for DELETE or UPDATE that changes rows.
func (t tokens) action(event string) connectors.ReferentialAction {
	for t.skipPast("ON") {
		switch {
		case t.take(event, "CASCADE"):
			return connectors.Cascade
		case t.take(event, "SET", "NULL"):
			return connectors.SetNull
		}
	}
	return ""
}

// dropsConstraint reports whether a clause of ALTER TABLE may drop a foreign key.
func (t tokens) dropsConstraint() bool { return t.take("DROP") && t.at("FOREIGN", "CONSTRAINT") }
