package repl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"tap/connectors"
	"tap/flowdsl/export"
	"tap/internal/rowtext"
	"tap/runtime/graph"
	"tap/runtime/home"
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

func (s *Shell) preview(ctx context.Context, args arguments) error {
	options, err := previewOptions(args)
	if err != nil {
		return err
	}
	flow, err := s.flowAsBuilt(args)
	if err != nil {
		return s.explainNoFlow(args.operand.text, err)
	}
	result, err := s.control.Preview(ctx, flow, options, s.Stderr)
	switch {
	case err != nil:
	case args.json():
		err = s.printJSON(result)
	default:
		_, err = fmt.Fprint(s.Stdout, result.Text(s.rowWidth(args)))
	}
	if s.warn(result.Warnings); err == nil && result.Error != "" {
		err = errors.New(rowtext.PrintableLines(result.Error))
	}
	if err != nil {
		return fmt.Errorf("preview %s: %w", flow.Name, err)
	}
	return nil
}

// explainNoFlow answers a preview of a chain of calls, or of a table.
func (s *Shell) explainNoFlow(operand string, err error) error {
	switch name, rest := cutName(operand); {
	case !errors.Is(err, home.ErrNotFound):
	case strings.Contains(rest, "("):
		return connectors.WithRemedy(errors.New("preview: FLOW is a name or a variable, and not an expression"), "end the chain with .preview() instead")
	case strings.HasPrefix(rest, ".") && s.isDataSource(name):
		return connectors.WithRemedy(fmt.Errorf("preview: %q is not a flow", operand), "write peek %s to see a table's rows", quoteWord(operand))
	}
	return err
}

func previewOptions(args arguments) (preview.Options, error) {
	rows, rowsErr := args.positive("-n", preview.MaxRows)
	scan, scanErr := args.positive("--scan", preview.MaxScan)
	timeout, timeoutErr := args.seconds("-t")
	options := preview.Options{Rows: rows, Steps: args.has("--steps"), Key: args.value("--key"), Table: args.value("--table"), Scan: scan, Timeout: timeout}
	if options.Steps && args.has("-n") {
		return options, args.misuse("--steps follows one row, so it takes no -n; choose the row with --key")
	}
	return options, cmp.Or(rowsErr, scanErr, timeoutErr)
}

func (a arguments) positive(flag string, limit int) (int, error) {
	n, err := a.number(flag, limit)
	if err != nil || n == 0 {
		return 0, a.misuse("%s is %q: want a whole number from 1 to %d", flag, a.value(flag), limit)
	}
	return n, nil
}
