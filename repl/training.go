package repl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"tap/connectors"
	"tap/repl/terminal"
	"tap/repl/tutorial"
	"tap/runtime/graph"
	"tap/runtime/preview"
)

// tutorialCommand is as it is outside the demo.
func tutorialCommand() command {
	return command{
		name: "tutorial", operand: operandLesson, optional: true,
		run: func(s *Shell, _ context.Context, _ arguments) error {
			_, err := fmt.Fprintln(s.Stdout, "The tutorial needs the sample shop. Leave this shell, run tap demo,\nand type tutorial at its prompt.")
			return err
		},
		summary: "Take a short course, inside tap demo", example: "tutorial",
	}
}

// offerTutorial lets a course hear of all that is done in the shell.
func (s *Shell) offerTutorial(shop Demo) {
	course := tutorial.New(s.control, classroom{s, shop}, s.Stdout)
	// aside marks a statement whose failure is no wrong answer.
	var aside bool
	s.afterStatement = func(ctx context.Context, failed bool) error {
		defer func() { aside = false }()
		return course.Review(ctx, failed && !aside)
	}
	for i, c := range s.commands {
		s.commands[i].run = func(s *Shell, ctx context.Context, args arguments) error {
			if aside = c.name == tutorialCommand().name; aside {
				return s.steerTutorial(ctx, args, course)
			}
			err := c.run(s, ctx, args)
			aside = ctx.Err() != nil || errors.Is(err, terminal.ErrInterrupted)
			// Ctrl-C is as good a way as q to leave monitor.
			if course.Active() && (err == nil || aside && c.name == "monitor") {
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
		action.Flow, _ = s.flowAsBuilt(args)
	case args.command.operand == operandTable && args.command.more == "":
		if dataSource, table, err := s.splitTable(args.operand.text); err == nil {
			action.Table = dataSource + "." + table
		}
	}
	return action
}

// classroom is the shell as a course sees it.
type classroom struct {
	shell *Shell
	Demo
}

func (classroom) Quote(name string) string { return quoteWord(name) }

func (c classroom) Eval(ctx context.Context, statements string) error {
	return c.shell.session.Eval(ctx, "<tutorial>", 1, statements+"\n")
}

func (c classroom) VariableOf(flow string) string {
	for _, variable := range c.shell.session.Globals() {
		if name, holdsFlow := c.shell.session.FlowName(variable); holdsFlow && name == flow {
			return variable
		}
	}
	return ""
}

func (c classroom) Peek(ctx context.Context, name string, limit int) (rows []connectors.Record, err error) {
	args := arguments{command: command{name: "peek"}, operand: word{text: name}}
	err = c.shell.withTable(ctx, args, func(source connectors.Source, table connectors.Table) (err error) {
		rows, err = firstRows(ctx, source, table, limit)
		return err
	})
	return rows, err
}

func (c classroom) Preview(ctx context.Context, flow graph.Flow, limit int) (rows []connectors.Record, err error) {
	result, err := c.shell.control.Preview(ctx, flow, preview.Options{Rows: limit}, io.Discard)
	for _, table := range result.Tables {
		rows = nil // those of the last target are judged
		for _, row := range table.Rows {
			rows = append(rows, row.Object())
		}
	}
	return rows, err
}
