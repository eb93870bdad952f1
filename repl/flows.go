package repl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
	"tap/connectors/rowtext"
	"tap/connectors/singer/protocol"
	"tap/flowdsl"
	"tap/internal/canvas"
	"tap/runtime/control"
	"tap/runtime/graph"
	"tap/runtime/home"
)

// flowCommands act on flows, wherever those run.
type flowCommands struct {
	console *console
	control *control.Controller
	session *flowdsl.Session
}

func (f *flowCommands) flowName(args arguments) (string, error) {
	flow, err := f.savedFlow(args)
	return flow.Name, err
}

// savedFlow finds the command's flow by name or id, and else by variable.
func (f *flowCommands) savedFlow(args arguments) (graph.Flow, error) {
	ctx := context.Background() // a cluster bounds its own calls
	flow, err := f.control.Flow(ctx, args.operand.text)
	if errors.Is(err, home.ErrNotFound) && !args.operand.quoted {
		if name, holdsFlow := f.session.FlowName(args.operand.text); holdsFlow {
			if flow, err = f.control.Flow(ctx, name); errors.Is(err, home.ErrNotFound) {
				err = connectors.WithRemedy(fmt.Errorf("the flow %q is not saved", name), "first run %s.save()", args.operand.text)
			}
		}
	}
	if err != nil {
		return flow, fmt.Errorf("%s: %w", args.command.name, err)
	}
	return flow, nil
}

// flowAsBuilt finds the command's flow with any changes that are not saved yet.
func (f *flowCommands) flowAsBuilt(args arguments) (graph.Flow, error) {
	if flow, found := f.session.Unsaved(args.operand.text, !args.operand.quoted); found {
		return flow, nil
	}
	return f.savedFlow(args)
}

// act does something to the command's flow, and then prints done, or the status as JSON.
func (f *flowCommands) act(ctx context.Context, args arguments, done string, action func(context.Context, string) error) error {
	name, err := f.flowName(args)
	if err == nil {
		err = action(ctx, name)
	}
	switch {
	case err != nil:
		return err
	case args.json():
		return f.status(ctx, args)
	case done != "":
		fmt.Fprintln(f.console.Stdout, done)
	}
	return nil
}

func (f *flowCommands) reset(ctx context.Context, args arguments) error {
	return f.act(ctx, args, "Task reset success", func(ctx context.Context, name string) error {
		if args.has("--table") {
			return f.control.ResetTable(ctx, name, args.value("--table"))
		}
		warnings, err := f.control.Reset(ctx, name)
		f.console.warn(warnings)
		return err
	})
}

func (f *flowCommands) delete(ctx context.Context, args arguments) error {
	name, err := f.flowName(args)
	if err != nil {
		return err
	}
	yes, err := f.agree(ctx, args, name, fmt.Sprintf("Are you sure you want to delete flow %s", name), "delete it", "was not deleted")
	if !yes {
		return err
	}
	warnings, err := f.control.Delete(ctx, name)
	f.console.warn(warnings)
	if err == nil {
		fmt.Fprintln(f.console.Stdout, "Task deleted successfully")
	}
	return err
}

// agree asks a question about a flow, unless the command has -y.
func (f *flowCommands) agree(ctx context.Context, args arguments, name, question, action, declined string) (bool, error) {
	if args.has("-y") {
		return true, nil
	}
	yes, err := f.console.confirm(ctx, question+" (y/[n]):")
	switch verb := args.command.name; {
	case errors.Is(err, errNobodyToAsk):
		line := verb + " " + quoteWord(name)
		if args.has("--undo") {
			line += " --undo"
		}
		return false, connectors.WithRemedy(fmt.Errorf("%s %s: %w", verb, name, err), "to %s without being asked, write %s -y", action, line)
	case err == nil && !yes:
		fmt.Fprintf(f.console.Stderr, "flow %s %s\n", name, declined)
	}
	return yes && err == nil, err
}

func (f *flowCommands) kill(ctx context.Context, args arguments) error {
	name, err := f.flowName(args)
	if err != nil {
		return err
	}
	pid, err := f.control.Kill(ctx, name)
	if err == nil {
		fmt.Fprintf(f.console.Stdout, "killed process %d\n", pid)
	}
	return err
}

func (f *flowCommands) wait(ctx context.Context, args arguments) error {
	timeout, err := args.seconds("-t")
	if err != nil {
		return err
	}
	return f.act(ctx, args, "", func(ctx context.Context, name string) error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		defer f.control.ShowProgress(ctx, name, f.console.Stderr)()
		err := f.control.Wait(ctx, name)
		if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			late := fmt.Errorf("wait %s: timed out after %s", name, timeout)
			return connectors.WithRemedy(late, "allow longer with -t SECONDS, or see why with status %s", quoteWord(name))
		}
		return err
	})
}

func (f *flowCommands) state(ctx context.Context, args arguments) error {
	name, err := f.flowName(args)
	if err != nil {
		return err
	}
	if args.has("--set") {
		if err := f.setState(ctx, name, args.value("--set")); err != nil {
			return err
		} else if !args.json() {
			fmt.Fprintln(f.console.Stdout, "Task state replaced")
			return nil
		}
	}
	bookmarks, err := f.control.Bookmarks(ctx, name)
	if err != nil {
		return err
	}
	return f.console.printDocument(args, bookmarks)
}

func (f *flowCommands) setState(ctx context.Context, name, path string) error {
	text, err := protocol.ReadJSON(path)
	if err != nil {
		return fmt.Errorf("state %s: %w", name, err)
	}
	warnings, err := f.control.SetBookmarks(ctx, name, text)
	f.console.warn(warnings)
	if err != nil {
		return connectors.WithRemedy(err, "nothing was taken from %s", path)
	}
	return nil
}

func (f *flowCommands) rowErrors(ctx context.Context, args arguments) error {
	name, err := f.flowName(args)
	if err != nil {
		return err
	}
	if args.has("--retry") {
		if tried, err := f.control.RetryRows(ctx, name); err != nil {
			return err
		} else if !tried {
			f.console.warn([]string{"the flow is not running, so it tries these rows at its next start"})
		}
	}
	rows, err := f.control.RowErrors(ctx, name)
	if err != nil {
		return err
	}
	if args.json() {
		return f.console.printJSON(rows)
	}
	fmt.Fprintf(f.console.Stdout, "rows set aside by %s: %d\n", canvas.Printable(name), len(rows))
	for _, row := range rows {
		fmt.Fprintln(f.console.Stdout, rowtext.PrintableLines(fmt.Sprintf("%s %s: %s", row.Table, row.Key, row.Cause)))
	}
	return nil
}

func ignoredFields(args arguments) (paths []string, err error) {
	if !args.has("--ignore") {
		return nil, nil
	}
	for path := range strings.SplitSeq(args.value("--ignore"), ",") {
		paths = append(paths, strings.TrimSpace(path))
	}
	if slices.Contains(paths, "") {
		return nil, args.misuse("--ignore has an empty field; write the fields as a,b with no spaces")
	}
	return paths, nil
}

func (f *flowCommands) verify(ctx context.Context, args arguments) error {
	ignored, err := ignoredFields(args)
	if err != nil {
		return err
	}
	options := control.VerifyOptions{
		Ignore:   ignored,
		Repair:   args.has("--repair"),
		Progress: f.console.Stderr,
		Confirm:  func(question string) (bool, error) { return f.confirmDeletion(ctx, args, question) },
	}
	if args.has("-y") && !options.Repair {
		return args.misuse("-y needs --repair")
	}
	name, err := f.flowName(args)
	if err != nil {
		return err
	}
	report, err := f.control.Verify(ctx, name, options)
	if err != nil {
		return err
	}
	return errors.Join(f.console.report(args, report, rowtext.PrintableLines(report.String())), report.Err())
}

func (f *flowCommands) confirmDeletion(ctx context.Context, args arguments, question string) (bool, error) {
	if args.has("-y") {
		return true, nil
	}
	yes, err := f.console.confirm(ctx, canvas.Printable(question))
	if errors.Is(err, errNobodyToAsk) {
		f.console.warn([]string{"the extra rows of a shared table are left, as nobody can confirm; add -y to delete them"})
		return false, nil
	}
	return yes, err
}
