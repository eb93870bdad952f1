package repl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"tap/connectors"
	"tap/connectors/rowtext"
	"tap/flowdsl/export"
	"tap/runtime/home"
	"tap/runtime/preview"
)

func (f *flowCommands) showFlow(ctx context.Context, args arguments) error {
	flow, err := f.flowAsBuilt(args)
	if err != nil {
		return err
	}
	picture, warnings, err := f.control.Diagram(ctx, flow)
	f.console.warn(warnings)
	switch {
	case err != nil:
		return fmt.Errorf("show flow %s: %w", flow.Name, err)
	case args.json():
		return f.console.printJSON(picture)
	}
	picture.Print(f.console.Stdout)
	return nil
}

func (f *flowCommands) export(_ context.Context, args arguments) error {
	flow, err := f.flowAsBuilt(args)
	if err != nil {
		return err
	}
	script, err := export.Flow(flow, f.control.Home())
	if err != nil {
		return fmt.Errorf("export %s: %w", flow.Name, err)
	}
	return f.console.report(args, script, strings.TrimSuffix(script.Text, "\n"))
}

func (f *flowCommands) preview(ctx context.Context, args arguments) error {
	options, err := previewOptions(args)
	if err != nil {
		return err
	}
	flow, err := f.flowAsBuilt(args)
	if err != nil {
		return f.explainNoFlow(args.operand.text, err)
	}
	result, err := f.control.Preview(ctx, flow, options, f.console.Stderr)
	switch {
	case err != nil:
	case args.json():
		err = f.console.printJSON(result)
	default:
		_, err = fmt.Fprint(f.console.Stdout, result.Text(f.console.rowWidth(args)))
	}
	f.console.warn(result.Warnings)
	if err == nil && result.Error != "" {
		err = errors.New(rowtext.PrintableLines(result.Error))
	}
	if err != nil {
		return fmt.Errorf("preview %s: %w", flow.Name, err)
	}
	return nil
}

// explainNoFlow answers a preview of a chain of calls, or of a table.
func (f *flowCommands) explainNoFlow(operand string, err error) error {
	switch name, rest := cutName(operand); {
	case !errors.Is(err, home.ErrNotFound):
	case strings.Contains(rest, "("):
		return connectors.WithRemedy(errors.New("preview: FLOW is a name or a variable, and not an expression"), "end the chain with .preview() instead")
	case strings.HasPrefix(rest, ".") && isDataSource(f.control.Home(), name):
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
