package repl

import (
	"context"
	"errors"
	"io"
	"strings"

	"tap/runtime/script/dialect"
)

// input is what differs between a terminal and a pipe.
type input interface {
	// readLine returns io.EOF at the end. continued says that a statement is unfinished.
	readLine(ctx context.Context, continued bool) (string, error)
	// nextLineNumber is what errors call the first line of the next statement.
	nextLineNumber() int
	// ahead looks at the line n places past the next one, if it has arrived. With
	// unfinished set, an input that has no person behind it waits for that line.
	ahead(ctx context.Context, n int, unfinished bool) (string, bool)
	// remember is told of each statement before it runs.
	remember(statement string)
	// run runs one statement.
	run(ctx context.Context, statement func(context.Context) error) error
	// confirm asks a question, or returns errNobodyToAsk.
	confirm(ctx context.Context, question string) (bool, error)
	// survive deals with a failed statement, and reports whether to go on.
	survive(err error) bool
}

func (s *Shell) loop(ctx context.Context, name string, in input) error {
	s.input = in
	defer func() { s.input = nil }()
	for {
		firstLine := in.nextLineNumber()
		text, err := s.readStatement(ctx, in)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil && !isBlank(text) {
			in.remember(text)
			err = in.run(ctx, func(ctx context.Context) error {
				return s.explainForeign(text, s.hintAtCommand(text, s.session.Eval(ctx, name, firstLine, text+"\n")))
			})
		}
		switch {
		case errors.Is(err, errExit):
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil && !in.survive(err):
			return err
		}
		if failed := err != nil; s.afterStatement != nil && !isBlank(text) {
			if err := in.run(ctx, func(ctx context.Context) error { return s.afterStatement(ctx, failed) }); err != nil && !in.survive(err) {
				return err
			}
		}
	}
}

// readStatement gathers the lines of one statement. The end of the input ends
// an unfinished one, and leaves the complaint to the parser.
func (s *Shell) readStatement(ctx context.Context, in input) (string, error) {
	first, err := in.readLine(ctx, false)
	if err != nil || isBlank(first) || s.recognise(first) != nil {
		return first, err
	}
	var text strings.Builder
	text.WriteString(first)
	for lines := 1; text.Len() <= dialect.MaxSize; {
		count := linesToAdd(ctx, in, text.String())
		if count == 0 {
			break
		}
		count = stride(ctx, in, lines, count)
		lines += count
		for range count {
			line, err := in.readLine(ctx, true)
			if errors.Is(err, io.EOF) {
				return text.String(), nil
			} else if err != nil {
				return "", err
			}
			text.WriteString("\n" + line)
		}
	}
	return text.String(), nil
}

// stride keeps the reading of a very long statement linear, although each look
// at it scans all of it. It takes further lines that have arrived unexamined, and
// any statements among them are then evaluated together with this one.
func stride(ctx context.Context, in input, lines, count int) int {
	const examined, growth = 256, 8
	if far := count + lines/growth; lines > examined {
		for ; far > count; far = (far + count) / 2 {
			if _, arrived := in.ahead(ctx, far-1, false); arrived {
				return far
			}
		}
	}
	return count
}

// linesToAdd is how many of the next lines are known to belong to text. It looks
// past blank lines and comments, which end nothing if more of the statement follows.
func linesToAdd(ctx context.Context, in input, text string) int {
	unfinished := dialect.NeedsMore(text)
	for n := 0; ; n++ {
		next, arrived := in.ahead(ctx, n, unfinished)
		switch {
		case !arrived && unfinished:
			return 1
		case !arrived:
			return 0
		case isBlank(next):
		case dialect.Continues(text, next):
			return n + 1
		default:
			return 0
		}
	}
}

// isBlank reports whether a line holds at most a comment.
func isBlank(line string) bool {
	line = trimPrompt(line)
	return line == "" || line[0] == '#' && !strings.Contains(line, "\n")
}

// trimPrompt removes surrounding space and a pasted prompt.
func trimPrompt(line string) string {
	return strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(line), strings.TrimSpace(mainPrompt)))
}
