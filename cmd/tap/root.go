package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"tap/connectors"
	"tap/internal/spell"
	"tap/repl"
	"tap/runtime/cluster"
	"tap/runtime/control"
	"tap/runtime/control/local"
	"tap/runtime/home"
)

const homeFlag = "home"

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "tap [FILE]",
		Short: "Keep live views of your databases",
		Long: `Tap copies, joins and reshapes tables between databases, and keeps the result up to date.

With no arguments it opens the tap> prompt, or reads the same language from a pipe.
With a FILE it evaluates that script and exits. Flows that it starts keep running.`,
		Example: `  tap demo
  tap orders.star
  tap -e 'status orders'`,
		Version:       version(),
		Args:          arguments(atMostOneFile),
		RunE:          action(evaluate),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().String(homeFlag, "", "the `folder` of saved data sources and flows (default $TAP_HOME, else ~/.tap)")
	root.Flags().StringArrayP("eval", "e", nil, "evaluate `text` as piped input; may be repeated")
	addClusterFlags(root)
	root.SetVersionTemplate("tap {{.Version}}\n")
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError{err} })
	root.AddCommand(newRunCommand(), newCheckCommand(), newTestCommand(), newServeCommand(), newWorkerCommand(), newDemoCommand(),
		newSingerCommand(), newSingerTargetCommand(), newVersionCommand(), newCompletionCommand())
	root.AddCommand(newPlanCommand(), newApplyCommand())
	return root
}

// arguments makes a failed check of the arguments a usage error.
func arguments(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if err := check(command, args); err != nil {
			return usageError{err}
		}
		return nil
	}
}

func atMostOneFile(root *cobra.Command, args []string) error {
	if len(args) <= 1 {
		return nil
	}
	if hint := commandHint(root, args[0]); hint != "" {
		return fmt.Errorf("%q is not a command%s", args[0], hint)
	}
	return connectors.WithRemedy(fmt.Errorf("tap takes one file, and got %d arguments", len(args)), "for a shell command, run: tap -e %q", strings.Join(args, " "))
}

// invocation is a parsed command line, and the signals that may end it.
type invocation struct {
	*cobra.Command
	args []string
	// ctx ends on any signal to stop. promptCtx outlasts Ctrl-C, which at a
	// terminal prompt only cancels a statement.
	ctx, promptCtx context.Context
}

func action(do func(invocation) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		terminated, release := untilTerminated(command.Context())
		defer release()
		interrupted, release := untilInterrupted(terminated)
		defer release()
		err := profiled(func() error {
			return do(invocation{Command: command, args: args, ctx: interrupted, promptCtx: terminated})
		})
		if errors.Is(err, context.Canceled) && interrupted.Err() != nil {
			return context.Cause(interrupted) // names the signal
		}
		return err
	}
}

func evaluate(call invocation) error {
	texts, _ := call.Flags().GetStringArray("eval")
	if len(call.args) > 0 {
		if call.Flags().Changed("eval") {
			return usagef("give either -e or a file, not both")
		}
		if err := checkNotMistypedCommand(call.Command, call.args[0]); err != nil {
			return err
		}
	}
	controller, err := openController(call.Command)
	if err != nil {
		return err
	}
	shell := newShell(controller)
	switch {
	case len(call.args) > 0:
		return shell.ExecFile(call.ctx, call.args[0])
	case !call.Flags().Changed("eval"):
		return call.interact(shell)
	}
	for _, text := range texts {
		if err := shell.Eval(call.ctx, text); err != nil {
			return err
		}
	}
	return nil
}

func (call invocation) interact(shell *repl.Shell) error {
	if term.IsTerminal(int(os.Stdin.Fd())) {
		return shell.Interact(call.promptCtx)
	}
	return shell.Interact(call.ctx)
}

// checkNotMistypedCommand refuses a bare word that names no file.
func checkNotMistypedCommand(root *cobra.Command, word string) error {
	if _, err := os.Stat(word); !errors.Is(err, fs.ErrNotExist) || filepath.Ext(word) != "" || filepath.Base(word) != word {
		return nil
	}
	return usagef("%q is neither a command nor a file%s", word, commandHint(root, word))
}

func commandHint(root *cobra.Command, word string) string {
	var names []string
	for _, command := range root.Commands() {
		names = append(names, command.Name())
	}
	return spell.Hint(word, names)
}

func openHome(command *cobra.Command) (*home.Home, error) {
	dir, err := homeDir(command)
	if err != nil {
		return nil, err
	}
	return home.Open(dir, drivers())
}

// openController chooses the back end: the cluster that the command names, or else this machine.
func openController(command *cobra.Command) (*control.Controller, error) {
	here, err := openLocal(command)
	if err != nil {
		return nil, err
	}
	settings, err := temporalSettings(command)
	if err != nil {
		return nil, err
	}
	var backend control.Backend = here
	if settings.Address != "" {
		backend = cluster.NewBackend(here.Home(), settings)
	}
	return control.New(here.Home(), backend), nil
}

func openLocal(command *cobra.Command) (*local.Backend, error) {
	dir, err := homeDir(command)
	if err != nil {
		return nil, err
	}
	return localAt(dir)
}

func localAt(dir string) (*local.Backend, error) {
	executable, err := os.Executable()
	if err != nil {
		return nil, err
	}
	opened, err := home.Open(dir, drivers())
	return local.New(opened, executable), err
}

func newShell(controller *control.Controller) *repl.Shell {
	return repl.New(controller, repl.Options{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr})
}

// homeDir is the folder that --home names, else TAP_HOME, else ~/.tap.
func homeDir(command *cobra.Command) (string, error) {
	given := command.Flag(homeFlag)
	if given.Changed && given.Value.String() == "" {
		return "", usagef("--home needs a folder")
	}
	dir := cmp.Or(given.Value.String(), os.Getenv("TAP_HOME"))
	if dir == "" {
		userHome, err := os.UserHomeDir()
		if err != nil {
			return "", connectors.WithRemedy(fmt.Errorf("find ~/.tap: %w", err), "name a folder with --home or TAP_HOME")
		}
		dir = filepath.Join(userHome, ".tap")
	}
	return dir, nil
}
