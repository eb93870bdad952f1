package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"tap/connectors"
	"tap/connectors/rowtext"
	"tap/flowdsl/project"
	"tap/repl"
	"tap/runtime/cluster"
	"tap/runtime/control"
	"tap/runtime/control/local"
	"tap/runtime/home"
)

// errChanges ends a plan that has changes with [exitChanges], and no message.
var errChanges = errors.New("the plan has changes")

func newPlanCommand() *cobra.Command {
	plan := newProjectCommand(planProject, cobra.Command{
		Use:   "plan PATH",
		Short: "Show what applying a script or a folder would change",
		Long: `Compares the data sources and flows that a script, or a folder of .star files, saves with those
that are stored, and shows what tap apply would do. It changes nothing.
The exit status is 0 for no changes, 3 for changes and 1 for an error.`,
		Example: "  tap plan flows/",
	})
	plan.Flags().Bool("json", false, "print the plan as JSON")
	return plan
}

func newApplyCommand() *cobra.Command {
	apply := newProjectCommand(applyProject, cobra.Command{
		Use:   "apply PATH",
		Short: "Make the flows what a script or a folder declares, and start them",
		Long: `Shows the plan, asks, carries it out and starts the flows. Running flows are changed in place.
If any file has a problem, nothing is applied. If it is interrupted, run it again.`,
		Example: "  tap apply flows/\n  tap apply flows/ -y --prune",
	})
	apply.Flags().BoolP("yes", "y", false, "agree to the plan, also to the columns that it drops or narrows")
	return apply
}

func newProjectCommand(run func(invocation, project.Project) error, command cobra.Command) *cobra.Command {
	command.Args = arguments(func(command *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("%s needs one script or folder", command.Name())
		}
		return nil
	})
	command.RunE = action(func(call invocation) error {
		opened, err := project.Open(call.args[0])
		if err == nil && call.flag("prune") {
			err = opened.CheckWhole()
		}
		if err != nil {
			return call.reportFailure(err)
		}
		return run(call, opened)
	})
	command.Flags().Bool("prune", false, "also delete the flows that this project applied earlier, and no longer declares")
	addClusterFlags(&command)
	return &command
}

// flag is false if the command lacks it.
func (call invocation) flag(name string) bool {
	isSet, _ := call.Flags().GetBool(name)
	return isSet
}

// reportFailure gives whoever asked for JSON the error in that form too.
func (call invocation) reportFailure(err error) error {
	if !call.flag("json") {
		return err
	}
	return errors.Join(err, printJSON(map[string]string{"error": err.Error()}))
}

func printJSON(value any) error {
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := fmt.Println(rowtext.PrintableJSON(strings.TrimSuffix(line.String(), "\n")))
	return err
}

func planProject(call invocation, opened project.Project) error {
	plan, err := makePlan(call, opened)
	if err != nil {
		return call.reportFailure(err)
	}
	if call.flag("json") {
		err = printJSON(plan)
	} else {
		showPlan(plan)
	}
	if err == nil && plan.Changes {
		return errChanges
	}
	return err
}

func showPlan(plan *project.Plan) {
	rowtext.Warn(os.Stderr, plan.Warnings)
	plan.Print(os.Stdout)
}

func makePlan(call invocation, opened project.Project) (_ *project.Plan, err error) {
	dir, err := homeDir(call.Command)
	if err != nil {
		return nil, err
	}
	settings, err := temporalSettings(call.Command)
	if err != nil {
		return nil, err
	}
	planner := project.Planner{Project: opened, OnCluster: settings.Address != "", Prune: call.flag("prune")}
	for _, controller := range []**control.Controller{&planner.Before, &planner.After} {
		dry, discard, err := home.OpenDry(dir, drivers())
		if err != nil {
			return nil, err
		}
		defer func() { _ = discard() }() // it is a temporary folder
		var backend control.Backend = local.New(dry, "")
		if planner.OnCluster {
			backend = cluster.NewBackend(dry, settings)
		}
		*controller = control.New(dry, backend)
	}
	planner.Declared, err = repl.Declare(call.ctx, planner.After.Home(), opened.Files, repl.Options{Stdout: os.Stderr, Stderr: os.Stderr})
	if err != nil {
		return nil, err
	}
	return planner.Plan(call.ctx)
}

func applyProject(call invocation, opened project.Project) error {
	controller, err := openController(call.Command)
	if err != nil {
		return err
	}
	unlock, err := controller.Home().LockApplies(call.ctx, func() { fmt.Fprintln(os.Stderr, "waiting for another tap apply on this home") })
	if err != nil {
		return err
	}
	defer unlock()
	plan, err := makePlan(call, opened)
	if err != nil {
		return errors.Join(err, errors.New("nothing was applied"))
	}
	showPlan(plan)
	if plan.Changes && !call.flag("yes") {
		if err := askToApply(call); err != nil {
			return err
		}
	}
	return plan.Apply(call.ctx, controller, os.Stdout, os.Stderr)
}

func askToApply(call invocation) error {
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return connectors.WithRemedy(errors.New("nothing was applied, as there is no terminal to confirm the plan at"), "agree to it with -y")
	}
	yes, err := repl.Confirm(call.ctx, repl.Options{Stdin: os.Stdin}, "Apply this plan (y/[n]):")
	if err == nil && !yes {
		return errors.New("nothing was applied")
	}
	return err
}
