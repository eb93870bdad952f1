package repl

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"tap/connectors"
	"tap/flowdsl"
	"tap/repl/internal/completion"
	"tap/repl/internal/history"
	"tap/repl/terminal"
	"tap/runtime/script/dialect"
)

// maxAssisted is the longest text that is completed and coloured, since each key reads all of it.
const maxAssisted = 64 << 10

// assistant is the shell's language as the editor and history see it.
type assistant struct {
	shell   *Shell
	schemas *completion.Schemas
	history *history.History
	// declared has the names of the flow language's functions and methods.
	declared map[string]bool
	warned   bool
}

func newAssistant(s *Shell) *assistant {
	a := &assistant{shell: s, declared: map[string]bool{}}
	a.schemas = completion.NewSchemas(func(ctx context.Context, name string) (connectors.Conn, error) {
		return s.home.Reader(slog.New(slog.DiscardHandler))(ctx, name, 0)
	})
	for _, topic := range flowdsl.Topics() {
		for _, name := range append(topic.Aliases, topic.Name) {
			a.declared[name] = true
		}
	}
	var err error
	a.history, err = history.Open(s.home, a)
	a.warn(err)
	return a
}

func (a *assistant) close() {
	a.warn(a.history.Close())
	a.schemas.Close()
}

// warn says once that history fails, which is no reason to stop.
func (a *assistant) warn(err error) {
	if err != nil && !a.warned {
		a.warned = true
		a.shell.warn([]string{fmt.Sprintf("history is not being saved: %v", err)})
	}
}

// remember is told of each statement before it runs.
func (a *assistant) remember(statement string) {
	a.schemas.Expire()
	a.warn(a.history.Add(statement, a.form(statement)))
}

func (a *assistant) form(statement string) history.Form {
	line := trimPrompt(statement)
	if _, err := a.shell.parseLine(line); err == nil && !strings.Contains(line, "\n") && a.shell.recognise(line) != nil {
		return history.Command
	}
	// An unknown word, alone or with a flag, may be a password that was meant for another window.
	name, rest := cutName(line)
	if (rest == "" || strings.HasPrefix(rest, " -")) && a.shell.session.Inspect(name).Type == "" || !a.shell.parses(statement) {
		return history.Malformed
	}
	return history.Code
}

// parses reports whether text is statements of the language and well-written commands.
func (s *Shell) parses(text string) bool {
	_, err := dialect.Parse(dialect.Source{Text: text, IsCommand: func(line string) bool {
		_, err := s.parseLine(trimPrompt(line))
		return err == nil && s.recognise(line) != nil
	}})
	return err == nil
}

func (a *assistant) Declared(name string) bool { return a.declared[name] }
func (a *assistant) Builtin(name string) bool  { return a.shell.session.IsBuiltin(name) }
func (a *assistant) Variable(name string) bool { return a.shell.session.IsVariable(name) }

func (a *assistant) History() []string        { return a.history.Entries() }
func (a *assistant) Learned() <-chan struct{} { return a.schemas.Learned() }

func (a *assistant) Complete(beforeCursor string) terminal.Completion {
	if len(beforeCursor) > maxAssisted {
		return terminal.Completion{}
	}
	return a.shell.complete(a.schemas, beforeCursor)
}

func (a *assistant) Unfinished(statement string) bool {
	return a.shell.recognise(statement) == nil && dialect.NeedsMore(statement)
}

// Indent goes a level in after a colon or an open bracket, and a level out after the end of a block's work.
func (*assistant) Indent(text string) string {
	line := text[strings.LastIndexByte(text, '\n')+1:]
	margin := line[:len(line)-len(strings.TrimLeft(line, " \t"))]
	lexemes := slices.DeleteFunc(dialect.Lex(text), func(l dialect.Lexeme) bool { return l.Class == dialect.Comment })
	if len(lexemes) == 0 || lexemes[len(lexemes)-1].Open {
		return ""
	}
	depth, opened := 0, 0
	for _, l := range lexemes {
		if depth += l.Nesting(); l.At >= len(text)-len(line) {
			opened += l.Nesting()
		}
	}
	switch first, _ := cutName(line[len(margin):]); {
	case opened > 0, lexemes[len(lexemes)-1].Text == ":", margin == "" && strings.HasSuffix(line, `\`):
		return margin + foldIndent
	case opened < 0, depth == 0 && slices.Contains([]string{"return", "pass", "break", "continue"}, first):
		return strings.TrimSuffix(margin, foldIndent)
	}
	return margin
}

func (a *assistant) Highlight(text string) (spans []terminal.Span) {
	if len(text) > maxAssisted {
		return nil
	}
	styles := map[dialect.Class]terminal.Style{
		dialect.Keyword: terminal.Keyword, dialect.String: terminal.Text, dialect.Number: terminal.Number, dialect.Comment: terminal.Faint,
	}
	lexemes := dialect.Lex(text)
	if len(lexemes) > 0 && slices.Contains(a.shell.verbs(), lexemes[0].Text) && a.shell.recognise(text) != nil {
		lexemes[0].Class = dialect.Keyword
	}
	for _, l := range lexemes {
		if style, coloured := styles[l.Class]; coloured {
			spans = append(spans, terminal.Span{Start: l.At, End: l.End(), Style: style})
		}
	}
	return spans
}
