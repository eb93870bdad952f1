package repl

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"tap/flowdsl/export"
	"tap/internal/rowtext"
	"tap/runtime/graph"
	"tap/runtime/preview"
)

// exploringCommands look at data and at flows, and change nothing.
func exploringCommands() []command {
	rows := flag{name: "-n", value: "N", fallback: strconv.Itoa(preview.DefaultRows), help: "How many rows to show"}
	full := flag{name: "--full", help: "Cut nothing to fit the window"}
	return []command{
		{name: "peek", operand: operandTable, flags: []flag{rows, full, asJSON}, run: (*Shell).peek,
			summary: "Show a table's first rows; a large count is an estimate", example: "peek Shop.orders -n 3"},
		{name: "preview", operand: operandFlow, run: (*Shell).preview,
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
		{name: "export", operand: operandFlow, flags: []flag{asJSON}, run: (*Shell).export,
			summary: "Print a flow as a script, without its secrets", example: "export orders"},
	}
}

// rowWidth is the width that rows are fitted to.
func (s *Shell) rowWidth(args arguments) int {
	if args.has("--full") {
		return 0
	}
	return rowtext.WindowWidth(s.Stdout)
}

// flowAsBuilt finds the command's flow with any changes that are not saved yet.
func (s *Shell) flowAsBuilt(args arguments) (graph.Flow, error) {
	if flow, found := s.session.Unsaved(args.operand.text, !args.operand.quoted); found {
		return flow, nil
	}
	return s.savedFlow(args)
}

func (s *Shell) export(_ context.Context, args arguments) error {
	flow, err := s.flowAsBuilt(args)
	if err != nil {
		return err
	}
	script, err := export.Flow(flow, s.home)
	if err != nil {
		return fmt.Errorf("export %s: %w", flow.Name, err)
	}
	return s.report(args, script, strings.TrimSuffix(script.Text, "\n"))
}
