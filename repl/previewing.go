package repl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"tap/connectors"
	"tap/internal/rowtext"
	"tap/runtime/home"
	"tap/runtime/preview"
)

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
