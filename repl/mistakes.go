package repl

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"tap/connectors"
	"tap/flowdsl"
	"tap/internal/spell"
	"tap/runtime/script"
)

// nearestVerb is the command that word was meant to be, or empty. Swapped letters
// come first, since in so short a word they count as too many edits.
func (p *parser) nearestVerb(word string) string {
	if len(word) < 2 {
		return ""
	}
	letters := slices.Sorted(strings.SplitSeq(word, ""))
	for _, verb := range p.verbs() {
		if slices.Equal(letters, slices.Sorted(strings.SplitSeq(verb, ""))) {
			return verb
		}
	}
	return spell.Nearest(word, p.verbs())
}

func (p *parser) unknownCommand(words []word, afterAnother bool) error {
	verb := p.nearestVerb(words[0].text)
	if verb == "" && afterAnother {
		return connectors.WithRemedy(fmt.Errorf("unknown command %q", words[0].text), "only a command can follow a command on its line")
	}
	subjects := p.subjectsOf(verb)
	if subjects == nil {
		return fmt.Errorf("unknown command %q; did you mean %q?", words[0].text, verb)
	}
	typed := joinWords(words[:min(2, len(words))])
	if subject := spell.Nearest(joinWords(words[1:min(2, len(words))]), subjects); subject != "" {
		return fmt.Errorf("unknown command %q; did you mean %q?", typed, verb+" "+subject)
	}
	return connectors.WithRemedy(fmt.Errorf("unknown command %q", typed), "usage: %s %s", verb, strings.Join(subjects, "|"))
}

// subjectsOf lists the second words of the commands that start with verb.
func (p *parser) subjectsOf(verb string) []string {
	var subjects []string
	for _, c := range p.commands {
		if subject, found := strings.CutPrefix(c.name, verb+" "); found {
			subjects = append(subjects, subject)
		}
	}
	return subjects
}

// hintAtCommand adds the nearest command to the error of a statement that is one unknown word.
func (p *parser) hintAtCommand(statement string, err error) error {
	name, rest := cutName(trimPrompt(statement))
	if err == nil || strings.Trim(rest, "; ") != "" || slices.Contains(p.verbs(), name) {
		return err
	}
	if nearest := p.nearestVerb(name); nearest != "" {
		return connectors.WithRemedy(err, "the nearest command is %q", nearest)
	}
	return err
}

// foreignStatement is a statement of another shell, and what to write for it here.
type foreignStatement struct{ pattern, remedy string }

func sqlStatements() []foreignStatement {
	const (
		change = "tap writes only through flows, so change rows and tables with the database's own client"
		read   = "\n  " + `Flow("q").read_from("DB.orders")`
		join   = `.lookup("DB.customers", on="customer_id", path="customer")`
		groups = `.group_by("status").aggregate(revenue="sum(total)")`
		look   = ".preview()"
	)
	return []foreignStatement{
		{`(select|with)\s.*\bjoin\s.*\bgroup\s+by\s`, "write a flow, in which lookup joins, and group_by and aggregate sum up:" + read + join + "\n    " + groups + look},
		{`(select|with)\s.*\bjoin\s`, "write a flow, in which lookup is a left join, or with required=True an inner one:" + read + join + look},
		{`(select|with)\s.*\bgroup\s+by\s`, "write a flow, in which a filter after the aggregate is HAVING:" + read + "\n    " + groups + look},
		{`select\s+distinct\s`, "write a flow:" + read + `.group_by("status")` + look},
		{`select\s.*(\b(sum|avg|min|max)\s*\(|\bcount\s*\(\s*distinct\s)`, "write a flow:" + read + `.aggregate(revenue="sum(total)")` + look},
		{`select\s+count\b`, "write count DB.table"},
		{`select\s.*\border\s+by\s`, "write a flow:" + read + `.top(5, order_by="total desc")` + look},
		{`((left|inner)\s+(outer\s+)?)?join\s+\w`, flowdsl.Habit("join")},
		{`group\s+by\s`, flowdsl.Habit("group")},
		{`select\s[^=]|select\s*\*|select$|with\s+\w+\s+as\s*\(`, `write peek DB.table to see rows, or for chosen ones:` + "\n  " +
			`peek DB.table --where "total > 5"`},
		{`(insert|replace)\s+into\s|update\s+\S+\s+set\s|delete\s+from\s+[^-\s]|(create|drop|alter|truncate|grant)\s+\w`, change},
		{`(describe|explain)\s+\w|show\s+(full\s+)?(columns|create)\s|\\d\s`, "write desc DB.table"},
		{`show\s+(databases|schemas)\b|\\l$`, "write show dbs"},
		{`show\s+(collections\b|tables\s+(from|in)\s)|\\dt?$`, "write show tables DB"},
		{`\\c\s`, "write use DB"},
		{`\\q$`, "write exit"},
		{`\\[?h]`, "write h"},
	}
}

// explainForeign replaces the error of a statement that is SQL, or meant for a database's own shell.
func (p *parser) explainForeign(statement string, err error) error {
	line := strings.TrimRight(trimPrompt(statement), "; ")
	switch {
	case err == nil:
		return nil
	case strings.HasPrefix(line, "db.") && p.session.Inspect("db").Type == "":
		return connectors.WithRemedy(err, "this is not MongoDB's shell; write peek DB.collection to see documents, and count DB.collection to count them")
	case p.parses(statement):
		return p.explainUndefined(line, err)
	}
	for _, known := range sqlStatements() {
		if regexp.MustCompile(`(?is)^(?:` + known.pattern + `)`).MatchString(line) {
			return inPlaceOf(err, connectors.WithRemedy(errors.New("this shell does not run SQL, or a database client's commands"), "%s", known.remedy))
		}
	}
	return err
}

// explainUndefined answers a command that is called as a function, and another shell's word for one of the keys.
func (p *parser) explainUndefined(line string, err error) error {
	name, rest := cutName(line)
	if !strings.Contains(err.Error(), "undefined: "+name) || p.session.Inspect(name).Type != "" {
		return err
	}
	keys := map[string]string{"clear": "Ctrl-L clears the screen", "history": "Up recalls statements, and Ctrl-R searches them"}
	if key := keys[name]; key != "" && rest == "" {
		return inPlaceOf(err, connectors.WithRemedy(fmt.Errorf("%s is not a command", name), "%s", key))
	}
	if c, _, found := p.findCommand([]word{{text: name}}); found && strings.HasPrefix(rest, "(") {
		return inPlaceOf(err, connectors.WithRemedy(fmt.Errorf("%s is a command, and not a function", name), "write it without brackets: %s", c.synopsis()))
	}
	if instead := flowdsl.Habit(name); instead != "" && (rest == "" || strings.HasPrefix(rest, "(")) {
		return connectors.WithRemedy(err, "%s", instead)
	}
	return err
}

// setsVariable recognises a Unix shell's export NAME=value. It is refused as
// malformed, so that its value reaches neither an error nor the history file.
func setsVariable(c command, words []word) bool {
	return c.name == "export" && slices.ContainsFunc(words, func(w word) bool {
		name, rest := cutName(w.text)
		return !w.quoted && name != "" && strings.HasPrefix(rest, "=")
	})
}

func errSetsVariable() error {
	return connectors.WithRemedy(errors.New("export prints a flow, and sets no environment variable"),
		"leave tap, set the variable in your own shell, and run tap again")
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
