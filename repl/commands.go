package repl

import (
	"context"
	"slices"
	"strings"
)

// command declares a shell command.
type command struct {
	// name is one word, or two as in "show dbs".
	name    string
	aliases []string
	operand operand
	// optional says that the operand may be left out.
	optional bool
	// more names, for the usage line, the words that may follow the operand.
	more    string
	flags   []flag
	summary string
	example string
	run     func(*Shell, context.Context, arguments) error
}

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
)

func commandTable() []command {
	onOneLine := flag{name: "--json", help: "Print the JSON on one line"}
	return slices.Concat([]command{
		{name: "show dbs", flags: []flag{asJSON}, run: (*Shell).showDataSources,
			summary: "List the data sources, and test each connection", example: "show dbs"},
		{name: "use", operand: operandDataSource, run: (*Shell).use,
			summary: "Choose the data source of bare table names", example: "use Shop"},
		{name: "show tables", operand: operandDataSource, optional: true, flags: []flag{asJSON}, run: (*Shell).showTables,
			summary: "List the tables of DB, or of the data source in use", example: "show tables Shop"},
		{name: "desc", operand: operandTable, flags: []flag{asJSON}, run: (*Shell).describe,
			summary: "Give a table's columns and their types", example: "desc Shop.orders"},
		{name: "count", operand: operandTable, flags: []flag{asJSON}, run: (*Shell).count,
			summary: "Count a table's rows exactly", example: "count Shop.orders"},
		{name: "discover", operand: operandDataSource, flags: []flag{onOneLine}, run: (*Shell).discover,
			summary: "Print a Singer catalog of a data source's tables", example: "discover Shop"},
	}, exploringCommands(), []command{
		{name: "show flows", flags: []flag{asJSON}, run: (*Shell).showFlows,
			summary: "List the saved flows with their status", example: "show flows"},
		{name: "start", operand: operandFlow, flags: []flag{statusAsJSON}, run: (*Shell).start,
			summary: "Start or resume a flow, which outlives the shell", example: "start orders"},
		statusCommand(),
	}, watchingCommands(), []command{
		{name: "errors", operand: operandFlow, run: (*Shell).rowErrors,
			flags:   []flag{{name: "--retry", help: "First read them again from their sources"}, asJSON},
			summary: "List the rows that a flow has set aside", example: "errors orders"},
		{name: "stop", operand: operandFlow, flags: []flag{statusAsJSON}, run: (*Shell).stop,
			summary: "Stop a flow, and keep its progress", example: "stop orders"},
		{name: "state", operand: operandFlow, run: (*Shell).state,
			flags:   []flag{{name: "--set", value: "FILE", help: "Replace a stopped flow's bookmarks with those of this Singer state"}, onOneLine},
			summary: "Print a flow's bookmarks as a Singer state", example: "state orders"},
		{name: "reset", operand: operandFlow, run: (*Shell).reset,
			flags:   []flag{{name: "--table", value: "T", help: "Reload only this source table"}, statusAsJSON},
			summary: "Forget a flow's progress, so that it loads again", example: "stop orders; reset orders"},
		{name: "delete", operand: operandFlow, run: (*Shell).delete,
			flags:   []flag{{name: "-y", help: "Do not ask first"}},
			summary: "Delete a flow, and leave its target's data", example: "delete orders -y"},
		{name: "h", aliases: []string{"help"}, operand: operandTopic, optional: true, flags: []flag{asJSON}, run: (*Shell).help,
			summary: "List the help topics, or explain one", example: "h lookup"},
		{name: "exit", aliases: []string{"quit"}, run: func(*Shell, context.Context, arguments) error { return errExit },
			summary: "Leave the shell or the script; flows keep running", example: "exit"},
	})
}

func (c command) names() []string { return append([]string{c.name}, c.aliases...) }

// synopsis is the command and its operand, without flags.
func (c command) synopsis() string {
	switch {
	case c.operand == "":
		return c.name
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
