package repl

import (
	"context"
	"errors"
	"slices"
	"strings"

	"tap/internal/rowtext"
	"tap/runtime/control"
)

func verifyCommand() command {
	return command{
		name: "verify", operand: operandFlow, run: (*Shell).verify,
		flags: []flag{
			{name: "--repair", help: "Have the flow reload the tables behind the differences, and check again"},
			{name: "--ignore", value: "FIELDS", help: "Leave out these fields of the target, as in stamp,items.token"},
			{name: "-y", help: "Let a repair delete extra rows from a shared table without asking"},
			{name: "--json", help: "Print JSON"},
		},
		summary: "Compare a flow's targets with a fresh run", example: "verify orders",
	}
}

func (s *Shell) verify(ctx context.Context, args arguments) error {
	options := control.VerifyOptions{
		Repair:   args.has("--repair"),
		Progress: s.Stderr,
		Confirm:  func(question string) (bool, error) { return s.confirmDeletion(ctx, args, question) },
	}
	if args.has("--ignore") {
		for path := range strings.SplitSeq(args.value("--ignore"), ",") {
			options.Ignore = append(options.Ignore, strings.TrimSpace(path))
		}
	}
	if slices.Contains(options.Ignore, "") {
		return args.misuse("--ignore has an empty field; write the fields as a,b with no spaces")
	}
	if args.has("-y") && !options.Repair {
		return args.misuse("-y needs --repair")
	}
	name, err := s.flowName(args)
	if err != nil {
		return err
	}
	report, err := s.control.Verify(ctx, name, options)
	if err != nil {
		return err
	}
	return errors.Join(s.report(args, report, rowtext.PrintableLines(report.String())), report.Err())
}

func (s *Shell) confirmDeletion(ctx context.Context, args arguments, question string) (bool, error) {
	if args.has("-y") {
		return true, nil
	}
	yes, err := s.confirm(ctx, rowtext.Printable(question))
	if errors.Is(err, errNobodyToAsk) {
		s.warn([]string{"the extra rows of a shared table are left, as nobody can confirm; add -y to delete them"})
		return false, nil
	}
	return yes, err
}
