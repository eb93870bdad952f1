package repl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"tap/connectors"
	"tap/flowdsl"
	"tap/repl/demo"
	"tap/repl/terminal"
	"tap/repl/tutorial"
	"tap/runtime/control"
	"tap/runtime/graph"
	"tap/runtime/preview"
)

// Demo is the sample shop that a shell can be joined to.
type Demo interface {
	// Apply commits a change to the shop, and says what it did.
	Apply(ctx context.Context, edit demo.Edit) (done string, err error)
	PauseTraffic(ctx context.Context, paused bool) error
	TrafficPaused() bool
}

// JoinDemo adds the commands of `tap demo`, and its tutorial, to a shell that is not yet in use.
func (s *Shell) JoinDemo(shop Demo) {
	last := slices.IndexFunc(s.parser.commands, func(c command) bool { return c.name == tutorialName })
	s.parser.commands = slices.Insert(s.parser.commands, last, demoCommands(shop, s.console, s.flows)...)
	s.offerTutorial(shop)
}

func demoCommands(shop Demo, out *console, flows *flowCommands) []command {
	edit := func(verb demo.Verb) action {
		return func(ctx context.Context, args arguments) error { return editShop(ctx, args, shop, verb, out.Stdout) }
	}
	traffic := func(paused bool, done string) action {
		return func(ctx context.Context, _ arguments) error {
			err := shop.PauseTraffic(ctx, paused)
			if err == nil {
				fmt.Fprintln(out.Stdout, done)
			}
			return err
		}
	}
	return []command{
		{name: "shop insert", operand: operandTable, more: "[COLUMN=VALUE...]", run: edit(demo.Insert),
			summary: "Add a row to the shop; other columns are made up", example: "shop insert ecom_order_items order_id=2 price=9.90"},
		{name: "shop update", operand: operandTable, more: "KEY COLUMN=VALUE...", run: edit(demo.Update),
			summary: "Change the shop's rows with a key, such as 7 or 7,1", example: `shop update ecom_orders 2 order_status=shipped order_note="by bike"`},
		{name: "shop delete", operand: operandTable, more: "KEY", run: edit(demo.Delete),
			summary: "Delete the shop's rows with a key", example: "shop delete ecom_order_items 2,1"},
		{name: "traffic pause", run: traffic(true, "The traffic is paused, so only you change the shop"),
			summary: "Keep the shop's customers from changing it", example: "traffic pause"},
		{name: "traffic resume", run: traffic(false, "The traffic is running"),
			summary: "Let the shop's customers in again", example: "traffic resume"},
		{name: "kill", operand: operandFlow, run: flows.kill,
			summary: "Kill a flow's process, as a crash would", example: "kill " + demo.View},
	}
}

func editShop(ctx context.Context, args arguments, shop Demo, verb demo.Verb, stdout io.Writer) error {
	edit := demo.Edit{Verb: verb, Table: args.operand.text}
	if dataSource, table, dotted := strings.Cut(edit.Table, "."); dotted && dataSource == demo.Shop {
		edit.Table = table
	} else if dotted {
		return args.misuse("only the tables of the demo's own %s can be changed", demo.Shop)
	}
	for _, w := range args.more {
		edit.Values = append(edit.Values, w.text)
	}
	if verb != demo.Insert {
		if len(edit.Values) == 0 {
			return args.misuse("KEY is missing")
		}
		edit.Key, edit.Values = edit.Values[0], edit.Values[1:]
	}
	switch {
	case verb == demo.Update && len(edit.Values) == 0:
		return args.misuse("give a KEY and then at least one COLUMN=VALUE")
	case verb == demo.Delete && len(edit.Values) > 0:
		return args.misuse("unexpected argument %q", edit.Values[0])
	}
	done, err := shop.Apply(ctx, edit)
	if err != nil {
		return fmt.Errorf("%s: %w", args.command.name, err)
	}
	fmt.Fprintln(stdout, done)
	return nil
}

const tutorialName = "tutorial"

// tutorialCommand is as it is outside the demo.
func tutorialCommand(out *console) command {
	return command{
		name: tutorialName, operand: operandLesson, optional: true,
		run: func(_ context.Context, _ arguments) error {
			_, err := fmt.Fprintln(out.Stdout, "The tutorial needs the sample shop. Leave this shell, run tap demo,\nand type tutorial at its prompt.")
			return err
		},
		summary: "Take a short course, inside tap demo", example: "tutorial",
	}
}

// offerTutorial lets a course hear of all that is done in the shell.
func (s *Shell) offerTutorial(shop Demo) {
	shell := &tutorialShell{Demo: shop, control: s.control, tables: s.tables}
	course := tutorial.New(s.control, shell, s.Stdout)
	// ungraded marks a statement whose failure is no wrong answer.
	var ungraded bool
	s.afterStatement = func(ctx context.Context, failed bool) error {
		defer func() { ungraded = false }()
		return course.Review(ctx, failed && !ungraded)
	}
	for i, c := range s.parser.commands {
		s.parser.commands[i].run = func(ctx context.Context, args arguments) error {
			ungraded = c.name == tutorialName
			if ungraded {
				shell.session = s.session
				return s.steerTutorial(ctx, args, course)
			}
			err := c.run(ctx, args)
			ungraded = ctx.Err() != nil || errors.Is(err, terminal.ErrInterrupted)
			// Ctrl-C is as good a way as q to leave monitor.
			if course.Active() && (err == nil || ungraded && c.name == "monitor") {
				course.Observe(ctx, s.actionOf(args))
			}
			return err
		}
	}
}

func (s *Shell) steerTutorial(ctx context.Context, args arguments, course *tutorial.Course) error {
	s.session.OnFlowCall = func(ctx context.Context, method string, flow graph.Flow) {
		course.Observe(ctx, tutorial.Action{Name: method, Flow: flow})
	}
	actions := []string{"hint", "skip", "leave", "restart"}
	switch action := args.operand.text; {
	case action == "":
		course.Show(ctx)
	case !slices.Contains(actions, action):
		return args.misuse("%q is none of %s", action, strings.Join(actions, ", "))
	case action == "restart":
		course.Restart(ctx)
	case !course.Active():
		return connectors.WithRemedy(fmt.Errorf("tutorial %s: you are not in the tutorial", action), "type tutorial to begin it, or to return")
	case action == "hint":
		course.Hint()
	case action == "skip":
		course.Skip()
	default:
		course.Leave()
	}
	return nil
}

// actionOf leaves blank a flow or a table that the command has done away with.
func (s *Shell) actionOf(args arguments) tutorial.Action {
	action := tutorial.Action{Name: args.command.name}
	switch {
	case args.operand.text == "":
	case args.command.operand == operandFlow:
		action.Flow, _ = s.flows.flowAsBuilt(args)
	case args.command.operand == operandTable && args.command.more == "":
		if dataSource, table, err := s.tables.splitTable(args.operand.text); err == nil {
			action.Table = dataSource + "." + table
		}
	}
	return action
}

// tutorialShell is the shell as a course sees it.
type tutorialShell struct {
	Demo
	control *control.Controller
	tables  *tableCommands
	// session is set by the first tutorial command, as the shell has none before its first statement.
	session *flowdsl.Session
}

func (tutorialShell) Quote(name string) string { return quoteWord(name) }

func (c tutorialShell) Eval(ctx context.Context, statements string) error {
	return c.session.Eval(ctx, "<tutorial>", 1, statements+"\n")
}

func (c tutorialShell) VariableOf(flow string) string {
	for _, variable := range c.session.Globals() {
		if name, holdsFlow := c.session.FlowName(variable); holdsFlow && name == flow {
			return variable
		}
	}
	return ""
}

func (c tutorialShell) Peek(ctx context.Context, name string, limit int) (rows []connectors.Record, err error) {
	args := arguments{command: command{name: "peek"}, operand: word{text: name}}
	err = c.tables.withTable(ctx, args, func(source connectors.Source, table connectors.Table) (err error) {
		rows, err = firstRows(ctx, source, table, limit)
		return err
	})
	return rows, err
}

func (c tutorialShell) Preview(ctx context.Context, flow graph.Flow, limit int) (rows []connectors.Record, err error) {
	result, err := c.control.Preview(ctx, flow, preview.Options{Rows: limit}, io.Discard)
	for _, table := range result.Tables {
		rows = nil // those of the last target are judged
		for _, row := range table.Rows {
			rows = append(rows, row.Object())
		}
	}
	return rows, err
}
