package statement

import "strings"

// Constraints is what SHOW CREATE TABLE tells of a table's constraints. MariaDB
// hides them in information_schema from an account that may only read the table.
type Constraints struct {
	// JSON names the columns whose own check is json_valid, which is all that
	// sets MariaDB's JSON apart from LONGTEXT.
	JSON        []string
	ForeignKeys []ForeignKey
}

// ForeignKey is a constraint that refers to Parent, whose Database is empty if it is the table's own.
type ForeignKey struct {
	Name   string
	Parent Name
	// Cascades are its rules that change rows, such as "ON DELETE CASCADE".
	Cascades []string
}

// ReadConstraints reads the output of SHOW CREATE TABLE.
func ReadConstraints(create string) (found Constraints) {
	rest := tokenize(create, Dialect{})
	rest.skipPast("(")
	for _, clause := range rest.clauses() {
		if clause.take("CONSTRAINT") {
			if name := clause.word(); clause.take("FOREIGN") && clause.skipPast("REFERENCES") {
				found.ForeignKeys = append(found.ForeignKeys, readForeignKey(name, clause))
			}
		} else if name := clause.word(); clause.skipPast("CHECK") && clause.take("(", "json_valid", "(") &&
			strings.EqualFold(clause.word(), name) && clause.take(")", ")") {
			found.JSON = append(found.JSON, name)
		}
	}
	return found
}

func readForeignKey(name string, rest tokens) ForeignKey {
	key := ForeignKey{Name: name, Parent: rest.name("")}
	for rest.skipPast("ON") {
		switch event := "ON " + rest.word(); {
		case rest.take("CASCADE"):
			key.Cascades = append(key.Cascades, event+" CASCADE")
		case rest.take("SET", "NULL"):
			key.Cascades = append(key.Cascades, event+" SET NULL")
		}
	}
	return key
}
