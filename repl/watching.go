package repl

import (
	"context"
	"errors"
	"fmt"

	"tap/connectors"
)

// watchingCommands follow a flow as it runs.
func watchingCommands() []command {
	return []command{
		{name: "wait", operand: operandFlow, run: (*Shell).wait,
			flags:   []flag{{name: "-t", value: "SECONDS", fallback: "300", help: "Fail after this long"}, statusAsJSON},
			summary: "Wait until the target has all that is committed now", example: "wait orders -t 60"},
		{name: "monitor", operand: operandFlow, optional: true, run: (*Shell).monitor,
			flags:   []flag{{name: "-n", value: "N", help: "Print N reports a second apart instead, or with 0 until Ctrl-C"}, asJSON},
			summary: "Watch one flow or all of them live; q leaves", example: "monitor orders"},
		{name: "show flow", operand: operandFlow, flags: []flag{asJSON}, run: (*Shell).showFlow,
			summary: "Draw a flow, saved or not, with keys and row counts", example: "show flow orders"},
		{name: "logs", operand: operandFlow, run: (*Shell).logs,
			flags: []flag{
				{name: "-f", help: "Keep printing new lines, until Ctrl-C"},
				{name: "-n", value: "N", fallback: "50", help: "How many earlier lines to show"},
				{name: "--json", help: "Print a JSON object for each line"},
			},
			summary: "Print the end of a flow's log", example: "logs orders -n 10"},
		verifyCommand(),
		tutorialCommand(),
	}
}

func (s *Shell) showFlow(ctx context.Context, args arguments) error {
	flow, err := s.flowAsBuilt(args)
	if err != nil {
		return err
	}
	picture, warnings, err := s.control.Diagram(ctx, flow)
	switch s.warn(warnings); {
	case err != nil:
		return fmt.Errorf("show flow %s: %w", flow.Name, err)
	case args.json():
		return s.printJSON(picture)
	}
	picture.Print(s.Stdout)
	return nil
}

func (s *Shell) wait(ctx context.Context, args arguments) error {
	timeout, err := args.seconds("-t")
	if err != nil {
		return err
	}
	return s.act(ctx, args, "", func(ctx context.Context, name string) error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		defer s.control.ShowProgress(ctx, name, s.Stderr)()
		err := s.control.Wait(ctx, name)
		if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			late := fmt.Errorf("wait %s: timed out after %s", name, timeout)
			return connectors.WithRemedy(late, "allow longer with -t SECONDS, or see why with status %s", quoteWord(name))
		}
		return err
	})
}
