package statement

import "strings"

// Constraints is what SHOW CREATE TABLE tells of a table's constraints. MariaDB
// hides them in information_schema from an account that may only read the table.
type Constraints struct {
	// JSON names the columns whose own check is json_valid, which is all that
	// sets MariaDB's JSON apart from LONGTEXT.
	JSON     []string
	Cascades []Cascade
}

// Cascade is a foreign key whose Rules change rows, such as "ON DELETE CASCADE".
type Cascade struct {
	Name  string
	Rules []string
}

// ReadConstraints reads the output of SHOW CREATE TABLE.
func ReadConstraints(create string) (found Constraints) {
	rest := tokenize(create, Dialect{})
	rest.skipPast("(")
	for _, clause := range rest.clauses() {
		if clause.take("CONSTRAINT") {
			if cascade := readCascade(clause); cascade.Rules != nil {
				found.Cascades = append(found.Cascades, cascade)
			}
		} else if name := clause.word(); clause.skipPast("CHECK") && clause.take("(", "json_valid", "(") &&
			strings.EqualFold(clause.word(), name) && clause.take(")", ")") {
			found.JSON = append(found.JSON, name)
		}
	}
	return found
}

func readCascade(clause tokens) Cascade {
	cascade := Cascade{Name: clause.word()}
	for isForeign := clause.at("FOREIGN"); isForeign && clause.skipPast("ON"); {
		switch event := "ON " + clause.word(); {
		case clause.take("CASCADE"):
			cascade.Rules = append(cascade.Rules, event+" CASCADE")
		case clause.take("SET", "NULL"):
			cascade.Rules = append(cascade.Rules, event+" SET NULL")
		}
	}
	return cascade
}
