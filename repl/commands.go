package repl

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"tap/connectors"
	"tap/internal/spell"
	"tap/runtime/preview"
)

// command declares a shell command.
type command struct {
	// name is one word, or two as in "show dbs".
	name    string
	aliases []string
	operand operand
	// optional says that the operand may be left out.
	optional bool
	// takesAll says that the operand may be the word all, for every flow.
	takesAll bool
	// more names, for the usage line, the words that may follow the operand.
	more    string
	flags   []flag
	summary string
	example string
	run     action
}

// action is what a command does.
type action func(context.Context, arguments) error

// operand is the kind of a command's one argument, by its name in the usage line.
type operand string

const (
	operandFlow       operand = "FLOW"
	operandTable      operand = "TABLE"
	operandDataSource operand = "DB"
	operandTopic      operand = "TOPIC"
	operandLesson     operand = "ACTION"
)

var operandHelp = map[operand]string{
	operandFlow:       "A saved flow's name or id, or a variable that holds it",
	operandTable:      "DB.table, or just the table after use",
	operandDataSource: "A data source's name",
	operandLesson:     "hint, skip, leave or restart; without one, the present step is shown",
	operandTopic:      "A command, a function, a method or a kind of data source",
}

// flag declares an option of a command. One with no value is a switch.
type flag struct {
	name     string
	value    string
	fallback string
	help     string
}

var (
	asJSON       = flag{name: "--json", help: "Print JSON"}
	statusAsJSON = flag{name: "--json", help: "Print the flow's status afterwards as JSON"}
	// like is a flag without dashes, as TapFlow and SQL write it.
	like = flag{name: "like", value: "TEXT", help: "List only the names that contain this, in any letter case. With a %, it is a pattern of SQL's LIKE"}
)

func commandTable(out *console, tables *tableCommands, flows *flowCommands, help action) []command {
	rows := flag{name: "-n", value: "N", fallback: strconv.Itoa(preview.DefaultRows), help: "How many rows to show"}
	full := flag{name: "--full", help: "Cut nothing to fit the window"}
	onOneLine := flag{name: "--json", help: "Print the JSON on one line"}
	return []command{
		{name: "show dbs", flags: []flag{like, asJSON}, run: tables.showDataSources,
			summary: "List the data sources, and test each connection", example: "show dbs"},
		{name: "use", operand: operandDataSource, run: tables.use,
			summary: "Choose the data source of bare table names", example: "use Shop"},
		{name: "show tables", operand: operandDataSource, optional: true, flags: []flag{like, asJSON}, run: tables.showTables,
			summary: "List the tables of DB, or of the data source in use", example: "show tables Shop"},
		{name: "desc", operand: operandTable, run: tables.describe,
			flags:   []flag{{name: "--keys", help: "Give the key and what may be null also in a pipe, or in JSON"}, asJSON},
			summary: "Give a table's columns, their types and its key", example: "desc Shop.orders"},
		{name: "count", operand: operandTable, flags: []flag{asJSON}, run: tables.count,
			summary: "Count a table's rows exactly", example: "count Shop.orders"},
		{name: "discover", operand: operandDataSource, flags: []flag{onOneLine}, run: tables.discover,
			summary: "Print a Singer catalog of a data source's tables", example: "discover Shop"},
		{name: "peek", operand: operandTable, run: tables.peek,
			flags: []flag{
				rows,
				{name: "--key", value: "KEY", help: "Show only the row with this key, such as 7 or 7,eu"},
				{name: "--where", value: "CONDITION", help: "Show only the rows that meet this condition, written as for filter"},
				{name: "-t", value: "SECONDS", fallback: fmt.Sprint(preview.DefaultTimeout.Seconds()), help: "Stop searching after this long"},
				full, asJSON,
			},
			summary: "Show a table's first rows; a large count is an estimate", example: "peek Shop.orders -n 3"},
		{name: "preview", operand: operandFlow, run: flows.preview,
			flags: []flag{
				rows,
				{name: "--steps", help: "Follow one row through each node"},
				{name: "--key", value: "KEY", help: "Take only the source row with this key, such as 7 or 7,eu"},
				{name: "--table", value: "T", help: "Take only this source table"},
				{name: "--scan", value: "ROWS", fallback: strconv.Itoa(preview.DefaultScan), help: "Search at most this many rows of a table"},
				{name: "-t", value: "SECONDS", fallback: fmt.Sprint(preview.DefaultTimeout.Seconds()), help: "Stop searching after this long"},
				full, asJSON,
			},
			summary: "Show what a flow would write, saved or not", example: "preview orders -n 2"},
		{name: "export", operand: operandFlow, flags: []flag{asJSON}, run: flows.export,
			summary: "Print a flow as a script, without its secrets", example: "export orders"},
		{name: "show flows", flags: []flag{like, asJSON}, run: flows.showFlows,
			summary: "List the saved flows with their status", example: "show flows"},
		{name: "start", operand: operandFlow, takesAll: true, flags: []flag{statusAsJSON}, run: flows.start,
			summary: "Start or resume a flow, which outlives the shell", example: "start orders"},
		{name: "status", aliases: []string{"stats"}, operand: operandFlow, flags: []flag{asJSON}, run: flows.status,
			summary: "Give a flow's status, rate, row count and delay, and the WAL that it holds back", example: "status orders"},
		{name: "wait", operand: operandFlow, run: flows.wait,
			flags:   []flag{{name: "-t", value: "SECONDS", fallback: "300", help: "Fail after this long"}, statusAsJSON},
			summary: "Wait until the target has all that is committed now", example: "wait orders -t 60"},
		{name: "monitor", operand: operandFlow, optional: true, run: flows.monitor,
			flags:   []flag{{name: "-n", value: "N", help: "Print N reports a second apart instead, or with 0 until Ctrl-C"}, asJSON},
			summary: "Watch one flow or all of them live; q leaves", example: "monitor orders"},
		{name: "show flow", operand: operandFlow, flags: []flag{asJSON}, run: flows.showFlow,
			summary: "Draw a flow, saved or not, with keys and row counts", example: "show flow orders"},
		{name: "logs", operand: operandFlow, run: flows.logs,
			flags: []flag{
				{name: "-f", help: "Keep printing new lines, until Ctrl-C"},
				{name: "-n", value: "N", fallback: "50", help: "How many earlier lines to show"},
				{name: "--json", help: "Print a JSON object for each line"},
			},
			summary: "Print the end of a flow's log", example: "logs orders -n 10"},
		{
			name: "verify", operand: operandFlow, run: flows.verify,
			flags: []flag{
				{name: "--repair", help: "Have the flow reload the tables behind the differences, and check again"},
				{name: "--ignore", value: "FIELDS", help: "Leave out these fields of the target, as in stamp,items.token"},
				{name: "-y", help: "Let a repair delete extra rows from a shared table without asking"},
				{name: "--json", help: "Print JSON"},
			},
			summary: "Compare a flow's targets with a fresh run", example: "verify orders",
		},
		{
			name: "cutover", operand: operandFlow, run: flows.cutover,
			flags: []flag{
				{name: "--ignore", value: "FIELDS", help: "Do not compare these fields of the target"},
				{name: "--undo", help: "Let flows write the tables again"},
				{name: "-y", help: "Do not ask first"},
				asJSON,
			},
			summary: "Check that a copy is complete, and hand its tables to the application", example: "cutover orders -y",
		},
		tutorialCommand(out),
		{name: "errors", operand: operandFlow, run: flows.rowErrors,
			flags:   []flag{{name: "--retry", help: "First read them again from their sources"}, asJSON},
			summary: "List the rows that a flow has set aside", example: "errors orders"},
		{name: "stop", operand: operandFlow, takesAll: true, flags: []flag{statusAsJSON}, run: flows.stop,
			summary: "Stop a flow, and keep its progress", example: "stop orders"},
		{name: "restart", operand: operandFlow, takesAll: true, flags: []flag{statusAsJSON}, run: flows.restart,
			summary: "Stop a flow, and resume it in a new process", example: "restart orders"},
		{name: "state", operand: operandFlow, run: flows.state,
			flags:   []flag{{name: "--set", value: "FILE", help: "Replace a stopped flow's bookmarks with those of this Singer state"}, onOneLine},
			summary: "Print a flow's bookmarks as a Singer state", example: "state orders"},
		{name: "reset", operand: operandFlow, run: flows.reset,
			flags:   []flag{{name: "--table", value: "T", help: "Reload only this source table"}, statusAsJSON},
			summary: "Forget a flow's progress, so that it loads again", example: "stop orders; reset orders"},
		{name: "delete", operand: operandFlow, run: flows.delete,
			flags:   []flag{{name: "-y", help: "Do not ask first"}},
			summary: "Delete a flow, and leave its target's data", example: "delete orders -y"},
		{name: "h", aliases: []string{"help"}, operand: operandTopic, optional: true, flags: []flag{asJSON}, run: help,
			summary: "List the help topics, or explain one", example: "h lookup"},
		{name: "exit", aliases: []string{"quit"}, run: func(context.Context, arguments) error { return errExit },
			summary: "Leave the shell or the script; flows keep running", example: "exit"},
	}
}

func (c command) names() []string { return append([]string{c.name}, c.aliases...) }

// synopsis is the command and its operand, without flags.
func (c command) synopsis() string {
	switch {
	case c.operand == "":
		return c.name
	case c.takesAll:
		return c.name + " " + string(c.operand) + "|" + allFlows
	case c.optional:
		return c.name + " [" + string(c.operand) + "]"
	}
	return c.name + " " + string(c.operand)
}

func (c command) usage() string {
	parts := []string{strings.TrimSpace(c.synopsis() + " " + c.more)}
	for _, f := range c.flags {
		parts = append(parts, "["+f.synopsis()+"]")
	}
	return strings.Join(parts, " ")
}

func (c command) flagNames() []string {
	names := make([]string, len(c.flags))
	for i, f := range c.flags {
		names[i] = f.name
	}
	return names
}

func (f flag) synopsis() string { return strings.TrimSpace(f.name + " " + f.value) }

type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// IsUsage reports whether err is about a wrongly written command.
func IsUsage(err error) bool { return errors.As(err, new(usageError)) }

// arguments is a command as it was written.
type arguments struct {
	command command
	operand word
	// more has the words after the operand, if the command takes any.
	more []word
	// flags holds those that were given, by name.
	flags map[string]string
}

func parseArguments(c command, words []word) (arguments, error) {
	args := arguments{command: c, flags: map[string]string{}}
	var operands []word
	for len(words) > 0 {
		if w := words[0]; w.quoted || !strings.HasPrefix(w.text, "-") && !args.startsLike(words) {
			operands, words = append(operands, w), words[1:]
			continue
		}
		var err error
		if words, err = args.takeFlag(words); err != nil {
			return args, err
		}
	}
	if c.operand == operandTopic && len(operands) > 1 {
		operands = []word{{text: joinWords(operands)}}
	}
	if c.more != "" && len(operands) > 1 {
		operands, args.more = operands[:1], operands[1:]
	}
	return args, args.takeOperand(operands)
}

// startsLike tells the flag like from a data source of that name.
func (a *arguments) startsLike(words []word) bool {
	if words[0].text != like.name || !slices.Contains(a.command.flags, like) {
		return false
	}
	return a.command.operand == "" || len(words) > 1 && words[1] != word{text: asJSON.name}
}

// isListed reports whether a name passes the flag like.
func (a arguments) isListed(name string) bool {
	text := a.value(like.name)
	if !strings.Contains(text, "%") {
		return strings.Contains(strings.ToLower(name), strings.ToLower(text))
	}
	matches, _ := regexp.MatchString("(?is)^"+strings.NewReplacer("%", ".*", "_", ".").Replace(regexp.QuoteMeta(text))+"$", name) // bad UTF-8 matches nothing
	return matches
}

func (a *arguments) takeFlag(words []word) (rest []word, err error) {
	name, value, hasValue := strings.Cut(words[0].text, "=")
	f, declared := a.declaration(name)
	rest = words[1:]
	switch {
	case !declared:
		return nil, a.misuse("unknown option %s%s", name, spell.Hint(name, slices.DeleteFunc(a.command.flagNames(), isShort)))
	case f.value == "" && hasValue:
		return nil, a.misuse("%s takes no value", name)
	case f.value != "" && !hasValue && len(rest) > 0:
		value, rest = rest[0].text, rest[1:]
	}
	if f.value != "" && value == "" {
		return nil, a.misuse("%s needs a value", name)
	}
	if a.has(name) {
		return nil, a.misuse("%s is given twice", name)
	}
	a.flags[name] = value
	return rest, nil
}

// isShort picks out the flags that are all one slip apart, and so make no hint.
func isShort(flag string) bool { return !strings.HasPrefix(flag, "--") }

func (a *arguments) takeOperand(operands []word) error {
	switch c := a.command; {
	case c.operand == "" && len(operands) > 0:
		return a.misuse("unexpected argument %q", operands[0].text)
	case len(operands) > 1 && a.has("--where"):
		return a.misuse("unexpected argument %q; put quotes around the condition", operands[1].text)
	case len(operands) > 1:
		return a.misuse("unexpected argument %q; put quotes around a name with spaces", operands[1].text)
	case len(operands) == 1 && operands[0].text == "":
		return a.misuse("%s is empty", c.operand)
	case len(operands) == 1:
		a.operand = operands[0]
	case c.operand != "" && !c.optional:
		return a.misuse("%s is missing", c.operand)
	}
	return nil
}

func (a arguments) declaration(name string) (flag, bool) {
	if i := slices.Index(a.command.flagNames(), name); i >= 0 {
		return a.command.flags[i], true
	}
	return flag{}, false
}

func (a arguments) misuse(format string, args ...any) error {
	cause := fmt.Errorf("%s: %s", a.command.name, fmt.Sprintf(format, args...))
	return usageError{connectors.WithRemedy(cause, "usage: %s", a.command.usage())}
}

func (a arguments) has(flag string) bool {
	_, given := a.flags[flag]
	return given
}

func (a arguments) json() bool { return a.has("--json") }

func (a arguments) value(flag string) string {
	if a.has(flag) {
		return a.flags[flag]
	}
	f, _ := a.declaration(flag)
	return f.fallback
}

func (a arguments) number(flag string, limit int) (int, error) {
	n, err := strconv.Atoi(a.value(flag))
	if err != nil || n < 0 || n > limit {
		return 0, a.misuse("%s is %q: want a whole number from 0 to %d", flag, a.value(flag), limit)
	}
	return n, nil
}

func (a arguments) seconds(flag string) (time.Duration, error) {
	_, notNumber := strconv.ParseFloat(a.value(flag), 64)
	duration, err := time.ParseDuration(a.value(flag) + "s")
	if notNumber != nil || err != nil || duration <= 0 {
		return 0, a.misuse("%s is %q: want a number of seconds above 0", flag, a.value(flag))
	}
	return duration, nil
}

func (a arguments) positive(flag string, limit int) (int, error) {
	n, err := a.number(flag, limit)
	if err != nil || n == 0 {
		return 0, a.misuse("%s is %q: want a whole number from 1 to %d", flag, a.value(flag), limit)
	}
	return n, nil
}
