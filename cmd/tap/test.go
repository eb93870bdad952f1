package main

import (
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"tap/repl"
	"tap/runtime/home"
)

func newTestCommand() *cobra.Command {
	test := &cobra.Command{
		Use:   "test PATH",
		Short: "Run the test_* functions of a script or a folder, with no database",
		Long: `Evaluates a script, or each script in a folder, and runs the functions whose names start with test_.
It opens no home, connects to no database and starts no flow. The exit status is 1 if a test fails, or if there is none.`,
		Example: "  tap test .\n  tap test orders_test.star",
		Args: arguments(func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("test needs one script or folder")
			}
			return nil
		}),
		RunE: action(runTests),
	}
	test.Flags().Duration("timeout", time.Minute, "the longest that one test may take")
	return test
}

func runTests(call invocation) (err error) {
	limit, _ := call.Flags().GetDuration("timeout")
	if limit <= 0 {
		return usagef("--timeout is %v; want a positive time, such as 30s", limit)
	}
	offline, discard, err := home.OpenOffline(drivers())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, discard()) }()
	return repl.Test(call.ctx, offline, call.args[0], limit, repl.Options{Stdout: os.Stdout, Stderr: os.Stderr})
}
