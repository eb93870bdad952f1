package repl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"tap/connectors"
	"tap/internal/rowtext"
	"tap/runtime/control"
	"tap/runtime/graph"
	"tap/runtime/home"
)

func (s *Shell) flowName(args arguments) (string, error) {
	flow, err := s.savedFlow(args)
	return flow.Name, err
}

// savedFlow finds the command's flow by name or id, and else by variable.
func (s *Shell) savedFlow(args arguments) (graph.Flow, error) {
	ctx := context.Background() // a cluster bounds its own calls
	flow, err := s.control.Flow(ctx, args.operand.text)
	if errors.Is(err, home.ErrNotFound) && !args.operand.quoted {
		if name, holdsFlow := s.session.FlowName(args.operand.text); holdsFlow {
			if flow, err = s.control.Flow(ctx, name); errors.Is(err, home.ErrNotFound) {
				err = connectors.WithRemedy(fmt.Errorf("the flow %q is not saved", name), "first run %s.save()", args.operand.text)
			}
		}
	}
	if err != nil {
		return flow, fmt.Errorf("%s: %w", args.command.name, err)
	}
	return flow, nil
}

// flowStatuses gives, even with an error, the status of every flow that can be read.
func (s *Shell) flowStatuses(ctx context.Context) ([]control.Status, error) {
	return s.control.Statuses(ctx)
}

// formatWorkers lists the worker of each group of a flow on a cluster.
func formatWorkers(workers []string) string {
	names := make([]string, len(workers))
	for i, worker := range workers {
		names[i] = cmp.Or(worker, "none")
	}
	return strings.Join(names, ", ")
}

func (s *Shell) showFlows(ctx context.Context, args arguments) error {
	statuses, problems := s.flowStatuses(ctx)
	if args.json() {
		return errors.Join(s.printJSON(statuses), problems)
	}
	for _, flow := range statuses {
		fmt.Fprintf(s.Stdout, "%s: %s  %s  sync/%s\n", flow.ID, rowtext.Printable(flow.Name), flow.Status, flow.Sync)
	}
	return problems
}

// act does something to the command's flow, and then prints done, or the status as JSON.
func (s *Shell) act(ctx context.Context, args arguments, done string, action func(context.Context, string) error) error {
	name, err := s.flowName(args)
	if err == nil {
		err = action(ctx, name)
	}
	switch {
	case err != nil:
		return err
	case args.json():
		return s.status(ctx, args)
	case done != "":
		fmt.Fprintln(s.Stdout, done)
	}
	return nil
}

func (s *Shell) start(ctx context.Context, args arguments) error {
	return s.act(ctx, args, "Task start succeed", func(ctx context.Context, name string) error {
		if built, changed := s.session.Unsaved(args.operand.text, !args.operand.quoted); changed && built.Name == name {
			s.warn([]string{fmt.Sprintf("flow %s has changes that are not saved, and runs without them\n  its save() applies them", name)})
		}
		return s.control.Start(ctx, name)
	})
}

func (s *Shell) stop(ctx context.Context, args arguments) error {
	return s.act(ctx, args, "Task stop succeed", s.control.Stop)
}

func (s *Shell) reset(ctx context.Context, args arguments) error {
	return s.act(ctx, args, "Task reset success", func(ctx context.Context, name string) error {
		if args.has("--table") {
			return s.control.ResetTable(ctx, name, args.value("--table"))
		}
		warnings, err := s.control.Reset(ctx, name)
		s.warn(warnings)
		return err
	})
}

func (s *Shell) delete(ctx context.Context, args arguments) error {
	name, err := s.flowName(args)
	if err != nil {
		return err
	}
	if !args.has("-y") {
		yes, err := s.confirm(ctx, fmt.Sprintf("Are you sure you want to delete flow %s (y/[n]):", name))
		if errors.Is(err, errNobodyToAsk) {
			return connectors.WithRemedy(fmt.Errorf("delete %s: %w", name, err), "to delete it without being asked, write delete %s -y", quoteWord(name))
		} else if err != nil {
			return err
		} else if !yes {
			fmt.Fprintf(s.Stderr, "flow %s was not deleted\n", name)
			return nil
		}
	}
	warnings, err := s.control.Delete(ctx, name)
	if s.warn(warnings); err == nil {
		fmt.Fprintln(s.Stdout, "Task deleted successfully")
	}
	return err
}

func (s *Shell) warn(warnings []string) { rowtext.Warn(s.Stderr, warnings) }
