package repl

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"tap/connectors/rowtext"
	"tap/flowdsl"
	"tap/internal/canvas"
	"tap/runtime/control"
	"tap/runtime/control/local"
	"tap/runtime/home"
)

// CheckReport is what a dry run of a script found.
type CheckReport struct {
	File string `json:"file"`
	OK   bool   `json:"ok"`
	*flowdsl.Check
	// Error is what ended the script early.
	Error string `json:"error,omitempty"`
}

// Check runs a script as a [flowdsl.Check], in a home from [home.OpenDry]. Of
// the commands it runs only those that are known to change nothing.
func Check(ctx context.Context, dry *home.Home, path string, o Options) CheckReport {
	s := New(control.New(dry, local.New(dry, "")), o)
	harmless := []string{"show dbs", "use", "show tables", "desc", "count", "discover", "peek", "preview", "export", "h", "exit"}
	for i, c := range s.parser.commands {
		if !slices.Contains(harmless, c.name) {
			s.parser.commands[i].run = s.skip
		} else if c.operand == operandTable {
			s.parser.commands[i].run = s.unlessUnwritten(c)
		}
	}
	ctx, check := flowdsl.NewCheck(ctx, o.Stderr)
	report := CheckReport{File: path, Check: check}
	if err := s.ExecFile(ctx, path); err != nil {
		report.Error = err.Error()
	}
	report.OK = report.Error == "" && !check.Failed()
	return report
}

// skip stands in for a command, and checks only that its flow exists.
func (s *Shell) skip(ctx context.Context, args arguments) (err error) {
	check, flow := flowdsl.CheckOf(ctx), ""
	if s.flows.meansAll(args) {
		if args.command.name == "restart" { // it starts no flow that is stopped
			return check.SkipCommand(s.home, "restart", "restart "+allFlows, "")
		}
		flows, err := s.home.Flows()
		for _, each := range flows {
			err = errors.Join(err, check.SkipCommand(s.home, args.command.name, args.command.name+" "+each.Name, each.Name))
		}
		return err
	}
	if args.command.operand == operandFlow && args.operand.text != "" {
		if _, unsaved := s.session.Unsaved(args.operand.text, true); !unsaved || args.command.name != "show flow" {
			flow, err = s.flows.flowName(args)
		}
	}
	if err != nil && !check.Failed() { // after a failure, it may be missing for that reason
		return err
	}
	if args.has("--table") {
		flow = ""
	}
	words := slices.Concat([]string{args.command.name, args.operand.text}, slices.Sorted(maps.Keys(args.flags)))
	return check.SkipCommand(s.home, args.command.name, strings.Join(strings.Fields(strings.Join(words, " ")), " "), flow)
}

// unlessUnwritten skips a look at a missing table that a skipped start might have made.
func (s *Shell) unlessUnwritten(look command) action {
	return func(ctx context.Context, args arguments) error {
		err := look.run(ctx, args)
		if missing, ok := errors.AsType[noTableError](err); ok && flowdsl.CheckOf(ctx).WouldHaveWritten(missing.dataSource) {
			return s.skip(ctx, args)
		}
		return err
	}
}

// Print gives each verdict a line on Stdout, and its problems and warnings to Stderr.
func (r CheckReport) Print(o Options) {
	for _, v := range r.DataSources {
		printVerdict(o, "data source", v)
	}
	for _, v := range r.Flows {
		printVerdict(o, "flow", v)
	}
	if r.Error != "" {
		rowtext.Tell(o.Stderr, r.Error)
	} else if len(r.Flows) == 0 {
		rowtext.Warn(o.Stderr, []string{r.File + " saves no flow; only a flow that ends with .save() or .start() is checked"})
	}
}

func printVerdict(o Options, kind string, v *flowdsl.Verdict) {
	outcome := "ok"
	if len(v.Problems) > 0 {
		outcome = "failed"
	}
	fmt.Fprintf(o.Stdout, "%s %s: %s\n", kind, canvas.Printable(v.Name), outcome)
	rowtext.Warn(o.Stderr, v.Warnings)
	for _, problem := range v.Problems {
		rowtext.Tell(o.Stderr, problem)
	}
}
