package repl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"tap/internal/canvas"
	"tap/runtime/control"
	"tap/runtime/graph"
	"tap/runtime/home"
	"tap/runtime/plan"
)

// allFlows is the operand that stands for every flow.
const allFlows = "all"

// maxAtOnce is how many flows are started or stopped side by side.
const maxAtOnce = 8

// errPassedOver ends the reason why an action on all flows leaves one as it is.
var errPassedOver = errors.New("and left so")

func isPassedOver(err error) bool { return errors.Is(err, errPassedOver) }

func (f *flowCommands) start(ctx context.Context, args arguments) error {
	f.warnOfUnsaved(ctx, args)
	every := f.meansAll(args)
	return f.actOnAny(ctx, args, "Task start succeed", func(ctx context.Context, name string) error {
		err := f.control.Start(ctx, name)
		if every && errors.As(err, new(plan.CutOverError)) {
			return fmt.Errorf("cut over, %w", errPassedOver)
		}
		return err
	})
}

func (f *flowCommands) stop(ctx context.Context, args arguments) error {
	if f.meansAll(args) {
		f.pauseWaiting(ctx)
	}
	return f.actOnAny(ctx, args, "Task stop succeed", f.control.Stop)
}

// pauseWaiting keeps a flow that waits for another's end from beginning while all are being stopped.
func (f *flowCommands) pauseWaiting(ctx context.Context) {
	statuses, _ := f.control.Statuses(ctx) // the stop that follows reports any fault
	for _, status := range statuses {
		if status.Waiting() {
			_ = f.control.Pause(ctx, status.Name) // and tries this again
		}
	}
}

// restart is no end for the flows that depend on this one. With all, it starts no flow that was not meant to run.
func (f *flowCommands) restart(ctx context.Context, args arguments) error {
	f.warnOfUnsaved(ctx, args)
	every := f.meansAll(args)
	return f.actOnAny(ctx, args, "Task restart succeed", func(ctx context.Context, name string) error {
		if every {
			status, err := f.control.Status(ctx, name)
			if err != nil {
				return err
			}
			if !status.Running() && status.Status != control.StatusError {
				return fmt.Errorf("not running, %w", errPassedOver)
			}
		}
		if err := f.control.Pause(ctx, name); err != nil {
			return err
		}
		return f.control.Start(ctx, name)
	})
}

func (f *flowCommands) warnOfUnsaved(ctx context.Context, args arguments) {
	var warnings []string
	check := func(operand word, name string) {
		if built, changed := f.session.Unsaved(operand.text, !operand.quoted); changed && built.Name == name {
			warnings = append(warnings, fmt.Sprintf("flow %s has changes that are not saved, and runs without them\n  its save() applies them", name))
		}
	}
	if name, err := f.flowName(args); err == nil {
		check(args.operand, name)
	} else if f.meansAll(args) {
		flows, _ := f.control.Flows(ctx) // the command reports any fault
		for _, flow := range flows {
			check(word{flow.Name, true}, flow.Name)
		}
	}
	f.console.warn(warnings)
}

// meansAll is false where a flow, or a variable that holds one, is called all. A
// script that means that flow must not come to act on the others.
func (f *flowCommands) meansAll(args arguments) bool {
	if !args.command.takesAll || args.operand != (word{text: allFlows}) {
		return false
	}
	_, holdsFlow := f.session.FlowName(allFlows)
	_, err := f.savedFlow(args)
	_, unreadable := f.control.Home().Flows() // one such flow fails the search, and must not hold up the others
	return !holdsFlow && (errors.Is(err, home.ErrNotFound) || err != nil && unreadable != nil)
}

// actOnAny is act for a command that also takes all.
func (f *flowCommands) actOnAny(ctx context.Context, args arguments, done string, action func(context.Context, string) error) error {
	if f.meansAll(args) {
		return f.actOnAll(ctx, args, done, action)
	}
	if name, err := f.flowName(args); err == nil && args.operand == (word{text: allFlows}) {
		f.console.warn([]string{fmt.Sprintf("all names a flow here, so this acts only on that one\n  write %s %q to say so; flows() lists every flow", args.command.name, name)})
	}
	return f.act(ctx, args, done, action)
}

// actOnAll goes on past a flow that fails or is slow, and reports every failure at the end.
func (f *flowCommands) actOnAll(ctx context.Context, args arguments, done string, action func(context.Context, string) error) error {
	flows, unreadable := f.control.Flows(ctx)
	slices.SortFunc(flows, func(a, b graph.Flow) int { return strings.Compare(a.Name, b.Name) })
	failures, slots := make([]error, len(flows)), make(chan struct{}, maxAtOnce)
	var acting sync.WaitGroup
	for i, flow := range flows {
		slots <- struct{}{}
		acting.Go(func() {
			defer func() { <-slots }()
			if ctx.Err() == nil {
				failures[i] = action(ctx, flow.Name)
			}
		})
	}
	acting.Wait()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	failed := errors.Join(append(slices.DeleteFunc(slices.Clone(failures), isPassedOver), unreadable)...)
	if args.json() {
		statuses, _ := f.control.Statuses(ctx) // its faults are among the failures
		statuses = slices.DeleteFunc(statuses, func(s control.Status) bool {
			return !slices.ContainsFunc(flows, func(flow graph.Flow) bool { return flow.Name == s.Name })
		})
		return errors.Join(f.console.printJSON(statuses), failed)
	}
	for i, flow := range flows {
		switch {
		case failures[i] == nil:
			fmt.Fprintf(f.console.Stdout, "%s: %s\n", canvas.Printable(flow.Name), done)
		case isPassedOver(failures[i]):
			fmt.Fprintf(f.console.Stdout, "%s: %v\n", canvas.Printable(flow.Name), failures[i])
		}
	}
	if len(flows) == 0 && failed == nil {
		fmt.Fprintln(f.console.Stderr, "no flow is saved")
	}
	return failed
}
