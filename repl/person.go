package repl

import (
	"context"
	"errors"
	"io"
	"strings"

	"tap/internal/rowtext"
	"tap/repl/terminal"
)

// person is input from a terminal.
type person struct {
	*assistant
	tty    *terminal.Terminal
	stderr io.Writer
	// earlier is the lines that have been read of the statement.
	earlier strings.Builder
	// running is the context of the statement that runs.
	running context.Context
}

// nextLineNumber counts within the statement, since the screen numbers no lines.
func (*person) nextLineNumber() int { return 1 }

func (p *person) readLine(ctx context.Context, continued bool) (string, error) {
	if !continued {
		p.earlier.Reset()
	}
	line, err := p.tty.ReadLine(ctx, terminal.Prompt{Main: mainPrompt, Continuation: continuationPrompt, Earlier: p.earlier.String()})
	p.earlier.WriteString(line + "\n")
	return line, err
}

func (p *person) ahead(_ context.Context, n int, _ bool) (string, bool) { return p.tty.Ahead(n) }

func (p *person) run(ctx context.Context, statement func(context.Context) error) error {
	return p.tty.Run(ctx, func(ctx context.Context) error {
		p.running = ctx
		return statement(ctx)
	})
}

// agrees asks on behalf of a method, for which anything but a yes is a no.
func (p *person) agrees(question string) bool {
	yes, _ := p.tty.Confirm(p.running, question)
	return yes
}

func (p *person) confirm(ctx context.Context, question string) (bool, error) {
	return p.tty.Confirm(ctx, question)
}

func (p *person) survive(err error) bool {
	if !errors.Is(err, terminal.ErrInterrupted) {
		rowtext.Tell(p.stderr, err.Error())
	}
	return true
}
