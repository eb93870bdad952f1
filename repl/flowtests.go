package repl

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"tap/connectors"
	"tap/connectors/rowtext"
	"tap/flowdsl"
	"tap/flowdsl/project"
	"tap/internal/canvas"
	"tap/runtime/control"
	"tap/runtime/control/local"
	"tap/runtime/home"
)

// testRun counts the outcomes of tests, and prints each.
type testRun struct {
	Options
	control *control.Controller
	// limit is the time that each script and each test has.
	limit time.Duration

	passed, failed, brokenFiles int
}

// Test evaluates the scripts at a path, in a home from [home.OpenOffline], and then runs the
// tests that they define. It fails if a script or a test does, or if there is no test.
func Test(ctx context.Context, offline *home.Home, path string, limit time.Duration, o Options) error {
	opened, err := project.Open(path)
	if err != nil {
		return err
	}
	files := opened.Files
	r := &testRun{Options: o, control: control.New(offline, local.New(offline, "")), limit: limit}
	tests := make([][]flowdsl.Test, len(files))
	for i, file := range files {
		tests[i] = r.evaluate(ctx, file)
	}
	for i, file := range files {
		for _, test := range tests[i] {
			if !r.try(ctx, file+": "+test.Name, test.Run) {
				r.failed++
				continue
			}
			r.passed++
			fmt.Fprintf(r.Stdout, "ok    %s: %s\n", canvas.Printable(file), test.Name)
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return r.conclude(path)
}

// evaluate runs a script with globals of its own, and skips its shell commands.
func (r *testRun) evaluate(ctx context.Context, file string) []flowdsl.Test {
	s := New(r.control, r.Options)
	for i, c := range s.parser.commands {
		switch c.name {
		case "exit":
		case "use":
			s.parser.commands[i].run = func(_ context.Context, args arguments) error {
				s.session.Use(args.operand.text)
				return nil
			}
		default:
			s.parser.commands[i].run = func(context.Context, arguments) error { return nil }
		}
	}
	if !r.try(ctx, file, func(ctx context.Context) error { return s.ExecFile(ctx, file) }) {
		r.brokenFiles++
		return nil
	}
	return s.session.Tests(file)
}

// try runs a script or a test within the time limit, and prints its failure.
func (r *testRun) try(ctx context.Context, name string, run func(context.Context) error) (ok bool) {
	if ctx.Err() != nil {
		return false
	}
	tooLong := connectors.WithRemedy(fmt.Errorf("stopped after %v", r.limit), "look for a loop that never ends, or allow more with --timeout")
	limited, cancel := context.WithTimeoutCause(ctx, r.limit, tooLong)
	defer cancel()
	checked, _ := flowdsl.NewCheck(limited, io.Discard)
	err := run(checked)
	if err != nil && ctx.Err() == nil {
		fmt.Fprintf(r.Stdout, "FAIL  %s\n", canvas.Printable(name))
		fmt.Fprintln(r.Stdout, "  "+strings.ReplaceAll(rowtext.PrintableLines(err.Error()), "\n", "\n  "))
	}
	return err == nil
}

func (r *testRun) conclude(path string) error {
	switch {
	case r.brokenFiles > 0:
		return fmt.Errorf("%d passed, %d failed, and %d of the scripts could not be evaluated", r.passed, r.failed, r.brokenFiles)
	case r.failed > 0:
		return fmt.Errorf("%d passed, %d failed", r.passed, r.failed)
	case r.passed == 0:
		return connectors.WithRemedy(fmt.Errorf("%s has no tests", path), "a test is a function whose name starts with test_, as in: def test_totals():")
	}
	fmt.Fprintf(r.Stdout, "%d passed\n", r.passed)
	return nil
}
