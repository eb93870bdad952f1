package repl

import (
	"context"
	"errors"
	"slices"

	"tap/flowdsl"
	"tap/runtime/control"
	"tap/runtime/control/local"
	"tap/runtime/home"
)

// Declare evaluates the files of a project in a home from [home.OpenDry], and
// gives what they save. It skips the commands, but for those that shape the script.
func Declare(ctx context.Context, dry *home.Home, files []string, o Options) (*flowdsl.Declared, error) {
	s := New(control.New(dry, local.New(dry, "")), o)
	for i, c := range s.parser.commands {
		if c.name != "use" && c.name != "exit" {
			s.parser.commands[i].run = s.skipUnchecked
		}
	}
	s.begin(nil)
	ctx, check, declared := flowdsl.NewDeclaration(ctx)
	ended := s.session.ExecProject(ctx, files)
	var problems []error
	for _, verdict := range slices.Concat(check.DataSources, check.Flows) {
		for _, problem := range verdict.Problems {
			problems = append(problems, errors.New(problem))
		}
	}
	return declared, errors.Join(append(problems, ended)...)
}

// skipUnchecked allows for a flow that a later file declares.
func (s *Shell) skipUnchecked(ctx context.Context, args arguments) error {
	return flowdsl.CheckOf(ctx).SkipCommand(s.home, args.command.name, args.command.name+" "+args.operand.text, "")
}

// Confirm asks a question if Stdin is a terminal, and fails otherwise.
func Confirm(ctx context.Context, o Options, question string) (bool, error) {
	return (&console{Options: &o}).confirm(ctx, question)
}
