package repl

import (
	"context"
	"errors"
	"fmt"

	"tap/connectors/rowtext"
	"tap/runtime/control"
)

func (f *flowCommands) cutover(ctx context.Context, args arguments) error {
	ignored, err := ignoredFields(args)
	if err != nil {
		return err
	}
	name, err := f.flowName(args)
	if err != nil {
		return err
	}
	if args.has("--undo") {
		return f.undoCutover(ctx, args, name)
	}
	question := fmt.Sprintf("If its copy is complete, flow %s ends for good. Have all writes to its source ended", name)
	if yes, err := f.agree(ctx, args, name, question, "cut it over", "was not cut over"); !yes {
		return err
	}
	report, err := f.control.Cutover(ctx, name, control.VerifyOptions{Ignore: ignored, Progress: f.console.Stderr})
	return errors.Join(f.console.report(args, report, rowtext.PrintableLines(report.String())), err)
}

func (f *flowCommands) undoCutover(ctx context.Context, args arguments, name string) error {
	question := fmt.Sprintf("The next start of flow %s overwrites what the application has written to its tables. Undo the cutover", name)
	if yes, err := f.agree(ctx, args, name, question, "undo it", "stays cut over"); !yes {
		return err
	}
	return f.act(ctx, args, "Cutover undone", f.control.UndoCutover)
}
