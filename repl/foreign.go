package repl

import (
	"errors"
	"regexp"
	"strings"

	"tap/connectors"
	"tap/runtime/script"
)

// habit is a statement of another shell, and what to write for it here.
type habit struct{ pattern, remedy string }

func sqlHabits() []habit {
	const change = "tap writes only through flows, so change rows and tables with the database's own client"
	return []habit{
		{`select\s+count\b`, "write count DB.table"},
		{`select\s[^=]|select\s*\*|select$|with\s+\w+\s+as\s*\(`, `write peek DB.table to see rows, or for chosen ones:` + "\n  " +
			`Flow("q").read_from("DB.table", filter="total > 5").preview()`},
		{`(insert|replace)\s+into\s|update\s+\S+\s+set\s|delete\s+from\s+[^-\s]|(create|drop|alter|truncate|grant)\s+\w`, change},
		{`(describe|explain)\s+\w|show\s+(full\s+)?(columns|create)\s|\\d\s`, "write desc DB.table"},
		{`show\s+(databases|schemas)\b|\\l$`, "write show dbs"},
		{`show\s+(collections\b|tables\s+(from|in|like)\s)|\\dt?$`, "write show tables DB"},
		{`\\c\s`, "write use DB"},
		{`\\q$`, "write exit"},
		{`\\[?h]`, "write h"},
	}
}

// explainForeign replaces the error of a statement that is SQL, or meant for a database's own shell.
func (s *Shell) explainForeign(statement string, err error) error {
	line := strings.TrimRight(trimPrompt(statement), "; ")
	switch {
	case err == nil:
		return nil
	case strings.HasPrefix(line, "db.") && s.session.Inspect("db").Type == "":
		return connectors.WithRemedy(err, "this is not MongoDB's shell; write peek DB.collection to see documents, and count DB.collection to count them")
	case s.parses(statement):
		return err
	}
	for _, h := range sqlHabits() {
		if regexp.MustCompile(`(?i)^(?:` + h.pattern + `)`).MatchString(line) {
			return inPlaceOf(err, connectors.WithRemedy(errors.New("this shell does not run SQL, or a database client's commands"), "%s", h.remedy))
		}
	}
	return err
}

// inPlaceOf gives better the position and the exit status of err.
func inPlaceOf(err, better error) error {
	if IsUsage(err) {
		better = usageError{better}
	}
	if placed, ok := errors.AsType[*script.Error](err); ok {
		placed.Pos.Col = 1
		return &script.Error{Pos: placed.Pos, Err: better}
	}
	return better
}
