package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"tap/repl"
	"tap/runtime/home"
)

func newCheckCommand() *cobra.Command {
	check := &cobra.Command{
		Use:   "check FILE",
		Short: "Check a script, and store, start and write nothing",
		Long: `Evaluates a script and runs every check of save() against its databases, as a dry run.
Whatever would start, change or wait for a flow is skipped. The exit status is 1 if there is any problem.`,
		Example: "  tap check orders.star",
		Args: arguments(func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("check needs one script")
			}
			return nil
		}),
		RunE: action(checkScript),
	}
	check.Flags().Bool("json", false, "print the report as JSON, and the script's own output on standard error")
	return check
}

func checkScript(call invocation) (err error) {
	dir, err := homeDir(call.Command)
	if err != nil {
		return err
	}
	dry, discard, err := home.OpenDry(dir, drivers())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, discard()) }()
	asJSON, _ := call.Flags().GetBool("json")
	options := repl.Options{Stdout: os.Stdout, Stderr: os.Stderr}
	if asJSON {
		options.Stdout = os.Stderr
	}
	report := repl.Check(call.ctx, dry, call.args[0], options)
	if call.ctx.Err() != nil {
		return call.ctx.Err()
	}
	if asJSON {
		err = json.NewEncoder(os.Stdout).Encode(report)
	} else {
		report.Print(options)
		if report.OK {
			fmt.Printf("%s passed the check; nothing was stored, started or written\n", report.File)
		}
	}
	if !report.OK {
		return fmt.Errorf("%s failed the check", report.File)
	}
	return err
}
