package repl

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"tap/connectors"
	"tap/connectors/rowtext"
	"tap/flowdsl"
	"tap/repl/internal/completion"
	"tap/repl/internal/history"
	"tap/repl/terminal"
	"tap/runtime/home"
	"tap/runtime/script/dialect"
)

// maxAssisted is the longest text that is completed and coloured, since each key reads all of it.
const maxAssisted = 64 << 10

// assistant is the shell's language as the editor and history see it.
type assistant struct {
	parser  *parser
	home    *home.Home
	stderr  io.Writer
	schemas *completion.Schemas
	history *history.History
	// declared has the names of the flow language's functions and methods.
	declared map[string]bool
	warned   bool
}

func newAssistant(p *parser, h *home.Home, stderr io.Writer) *assistant {
	a := &assistant{parser: p, home: h, stderr: stderr, declared: map[string]bool{}}
	a.schemas = completion.NewSchemas(func(ctx context.Context, name string) (connectors.Conn, error) {
		return h.Reader(nil)(ctx, name, 0)
	})
	for _, topic := range flowdsl.Topics() {
		for _, name := range append(topic.Aliases, topic.Name) {
			a.declared[name] = true
		}
	}
	var err error
	a.history, err = history.Open(h, a)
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
		rowtext.Warn(a.stderr, []string{fmt.Sprintf("history is not being saved: %v", err)})
	}
}

// remember is told of each statement before it runs.
func (a *assistant) remember(statement string) {
	a.schemas.Expire()
	a.warn(a.history.Add(statement, a.form(statement)))
}

func (a *assistant) form(statement string) history.Form {
	line := trimPrompt(statement)
	if _, err := a.parser.parseLine(line); err == nil && !strings.Contains(line, "\n") && a.parser.recognise(line) != nil {
		return history.Command
	}
	// An unknown word, alone or with a flag, may be a password that was meant for another window.
	name, rest := cutName(line)
	if (rest == "" || strings.HasPrefix(rest, " -")) && a.parser.session.Inspect(name).Type == "" || !a.parser.parses(statement) {
		return history.Malformed
	}
	return history.Code
}

func (a *assistant) Declared(name string) bool { return a.declared[name] }

func (a *assistant) Builtin(name string) bool { return a.parser.session.IsBuiltin(name) }

func (a *assistant) Variable(name string) bool { return a.parser.session.IsVariable(name) }

func (a *assistant) History() []string { return a.history.Entries() }

func (a *assistant) Learned() <-chan struct{} { return a.schemas.Learned() }

func (a *assistant) Complete(beforeCursor string) terminal.Completion {
	if len(beforeCursor) > maxAssisted {
		return terminal.Completion{}
	}
	return a.parser.complete(a.home, a.schemas, beforeCursor)
}

func (a *assistant) Unfinished(statement string) bool {
	return a.parser.recognise(statement) == nil && dialect.NeedsMore(statement)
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
		depth += l.Nesting()
		if l.At >= len(text)-len(line) {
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
	if len(lexemes) > 0 && slices.Contains(a.parser.verbs(), lexemes[0].Text) && a.parser.recognise(text) != nil {
		lexemes[0].Class = dialect.Keyword
	}
	for _, l := range lexemes {
		if style, coloured := styles[l.Class]; coloured {
			spans = append(spans, terminal.Span{Start: l.At, End: l.End(), Style: style})
		}
	}
	return spans
}
