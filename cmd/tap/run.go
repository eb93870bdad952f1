package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"tap/connectors"
	"tap/runtime/control"
	"tap/runtime/control/local"
	"tap/runtime/home"
)

func newRunCommand() *cobra.Command {
	run := &cobra.Command{
		Use:   "run {FLOW... | FILE}",
		Short: "Run flows in the foreground",
		Long: `Runs saved flows, or those that a script saves or starts, until they complete.
SIGINT or SIGTERM stops them cleanly. If one flow fails the others carry on, and the exit status is 1.`,
		Example: `  tap run orders customers
  tap run orders.star`,
		Args: arguments(func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("run needs the names of saved flows, or a script")
			}
			return nil
		}),
		RunE:              action(runFlows),
		ValidArgsFunction: completeFlows,
	}
	run.Flags().BoolP("quiet", "q", false, "print no progress")
	return run
}

func runFlows(call invocation) error {
	backend, err := openLocal(call.Command)
	if err != nil {
		return err
	}
	names := call.args
	if slices.ContainsFunc(names, func(name string) bool { return isScript(backend.Home(), name) }) {
		if len(names) > 1 {
			return usagef("run takes saved flows, or one script alone")
		}
		if names, err = flowsOfScript(call.ctx, backend, names[0]); err != nil {
			return err
		}
	}
	var progress io.Writer = os.Stderr
	if quiet, _ := call.Flags().GetBool("quiet"); quiet {
		progress = io.Discard
	}
	return backend.Run(call.ctx, names, progress)
}

// isScript prefers a saved flow to a file of the same name.
func isScript(h *home.Home, name string) bool {
	if _, err := h.Flow(name); err == nil {
		return false
	}
	file, err := os.Stat(name)
	return err == nil && !file.IsDir() || slices.Contains([]string{".star", ".py"}, filepath.Ext(name))
}

// flowsOfScript evaluates a script. If that fails or is interrupted, the flows
// that it started are stopped, since nothing is to outlive a foreground run.
func flowsOfScript(ctx context.Context, backend *local.Backend, path string) ([]string, error) {
	controller := control.New(backend.Home(), backend)
	shell := newShell(controller)
	if err := shell.ExecFile(ctx, path); err != nil {
		if ctx.Err() != nil {
			err = nil
		}
		for _, name := range backend.Started() {
			err = errors.Join(err, controller.Pause(context.WithoutCancel(ctx), name))
		}
		return nil, err
	}
	names := slices.DeleteFunc(slices.Concat(shell.SavedFlows(), backend.Started()), func(name string) bool {
		_, err := backend.Home().Flow(name)
		return errors.Is(err, home.ErrNotFound)
	})
	if len(names) == 0 {
		return nil, connectors.WithRemedy(fmt.Errorf("run: %s saves no flow", path), "end each flow in it with .save()")
	}
	return names, nil
}

func completeFlows(command *cobra.Command, given []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var names []cobra.Completion
	if here, err := openHome(command); err == nil {
		flows, _ := here.Flows()
		for _, flow := range flows {
			if !slices.Contains(given, flow.Name) {
				names = append(names, flow.Name)
			}
		}
	}
	return names, cobra.ShellCompDirectiveDefault
}
