package dialect

import (
	"fmt"
	"slices"
	"strings"
)

const (
	prompt = "tap>"
	// maxNesting bounds brackets within brackets, and blocks within blocks.
	maxNesting = 200
	// maxTokens bounds memory, as a token takes hundreds of bytes by the time it is compiled.
	maxTokens = 500_000
)

// statement is one logical line, and how many blocks are open around it.
type statement struct {
	tokens []token
	depth  int
}

func (s statement) startsWith(texts ...string) bool {
	return len(s.tokens) > 0 && s.tokens[0].is(texts...)
}

func (s statement) opensBlock() bool { return len(s.tokens) > 0 && s.tokens[len(s.tokens)-1].is(":") }

// scanner splits a text into statements.
type scanner struct {
	text       *text
	isCommand  func(line string) bool
	at         int
	indents    indents
	brackets   []token
	statements []statement
	tokens     int
	// continued means that the last line ended with a backslash.
	continued bool
	// unfinished means that more lines could complete the last statement.
	unfinished bool
	err        error
}

func scan(text *text, isCommand func(line string) bool) *scanner {
	s := &scanner{text: text, isCommand: isCommand}
	for afterGap := true; s.at <= len(text.content) && s.err == nil; s.at++ {
		margin := s.skipMargin()
		line := s.restOfLine()
		if line == "" || line[0] == '#' {
			s.at += len(line)
			s.continued, afterGap = s.continued && line != "", true
			continue
		}
		margin.afterGap, afterGap = afterGap, false
		if !s.joins(line) {
			s.startStatement(margin, line)
		}
		s.scanLine()
	}
	if s.err == nil && len(s.brackets) > 0 {
		open := s.brackets[len(s.brackets)-1]
		s.unfinished, s.err = true, text.errorAt(open.at, "this %q is never closed\n  add its closing bracket, or look for a quote that swallows it", open.text)
	}
	s.unfinished = s.unfinished || s.err == nil && s.continued
	return s
}

func (s *scanner) last() *statement { return &s.statements[len(s.statements)-1] }

func (s *scanner) inBlock() bool {
	return s.last().depth > 0 || s.last().opensBlock() || s.last().startsWith("if", "elif")
}

func (s *scanner) restOfLine() string {
	line, _, _ := strings.Cut(s.text.content[s.at:], "\n")
	return line
}

func (s *scanner) skipBlanks() string {
	rest := s.text.content[s.at:]
	blanks := rest[:len(rest)-len(strings.TrimLeftFunc(rest, isBlank))]
	s.at += len(blanks)
	return blanks
}

// skipMargin passes over the indentation and any pasted prompt.
func (s *scanner) skipMargin() margin {
	m := margin{width: widthOf(s.skipBlanks())}
	if line := s.restOfLine(); line == prompt || strings.HasPrefix(line, prompt+" ") || strings.HasPrefix(line, prompt+"\u00a0") {
		s.at += len(prompt)
		m.width += max(widthOf(s.skipBlanks())-1, 0)
		m.prompted = true
	}
	return m
}

// joins reports whether a line carries on the last statement.
func (s *scanner) joins(line string) bool {
	if s.continued || len(s.brackets) > 0 {
		return true
	}
	if len(s.statements) == 0 || !startsWithDot(line) {
		return false
	}
	last := s.last()
	if n := len(last.tokens); n > 1 && last.tokens[n-1].is(";") {
		last.tokens = last.tokens[:n-1]
	}
	return len(last.tokens) > 0 && last.tokens[0].kind != command && !last.opensBlock()
}

func startsWithDot(line string) bool {
	t, _ := nextToken(line, 0)
	return t.is(".")
}

func (s *scanner) startStatement(m margin, line string) {
	m.afterHeader = len(s.statements) > 0 && s.last().opensBlock()
	m.afterGap = m.afterGap || startsWithDot(line)
	depth, problem := s.indents.place(m)
	if problem != "" {
		s.err = indentError{s.text.errorAt(s.at, "%s", problem)}
	}
	s.statements = append(s.statements, statement{depth: depth})
	if trimmed := strings.TrimRightFunc(line, isBlank); s.isCommand != nil && s.isCommand(trimmed) {
		s.last().tokens = []token{{command, trimmed, s.at}}
		s.at += len(line)
	}
}

// scanLine adds tokens to the last statement, and stops at the newline after them.
func (s *scanner) scanLine() {
	content := s.text.content
	s.continued = false
	for s.skipBlanks(); s.at < len(content) && content[s.at] != '\n' && s.err == nil; s.skipBlanks() {
		switch {
		case content[s.at] == '#':
			s.at += len(s.restOfLine())
		case s.continued:
			s.err = s.text.errorAt(s.at, "text follows a backslash, which continues a line only at its end\n  put the text in quotes, or move it to the next line")
		case content[s.at] == '\\':
			s.at, s.continued = s.at+1, true
		default:
			s.scanToken()
		}
	}
}

func (s *scanner) scanToken() {
	t, complete := nextToken(s.text.content, s.at)
	s.at = t.end()
	s.last().tokens = append(s.last().tokens, t)
	s.tokens += t.weight()
	switch {
	case s.tokens > maxTokens:
		s.err = s.text.errorAt(t.at, "the script has more than %d names, values and symbols\n  keep data in a csv or jsonl data source, or split the script and join the parts with load()", maxTokens)
	case !complete:
		s.unfinished = len(openingQuote(strings.TrimLeftFunc(t.text, isWordRune))) == 3 || strings.HasSuffix(t.text, `\`) && s.at == len(s.text.content)
		s.err = s.text.errorAt(t.at, "this string is never closed\n  end it with the quote that opens it; text of several lines needs three quotes")
	case t.text == "\x00":
		s.err = s.text.errorAt(t.at, "a zero byte is not text; save the script as UTF-8")
	case t.nesting() > 0 && len(s.brackets) == maxNesting:
		s.err = s.text.errorAt(t.at, "brackets are nested more than %d deep\n  give the inner parts names of their own", maxNesting)
	case t.nesting() > 0:
		s.brackets = append(s.brackets, t)
	case t.nesting() < 0 && len(s.brackets) == 0:
		s.err = s.text.errorAt(t.at, "this %q closes nothing\n  remove it, or add the bracket that opens it", t.text)
	case t.nesting() < 0:
		s.brackets = s.brackets[:len(s.brackets)-1]
	}
}

// margin is what comes before the first token of a statement.
type margin struct {
	// width leaves out a pasted prompt.
	width    int
	prompted bool
	// afterGap means that a blank line or a comment comes just before.
	afterGap bool
	// afterHeader means that the statement before ends with a colon.
	afterHeader bool
}

// indentError is an error in a statement's margin.
type indentError struct{ error }

func (e indentError) Unwrap() error { return e.error }

// indents turns margins into depths. Blocks follow Python's rule, but the top
// level may move wherever a pasted piece can begin: after a gap or at a prompt.
type indents struct {
	top    margin
	blocks []int
}

func (in *indents) place(m margin) (depth int, problem string) {
	current := in.top.width
	if len(in.blocks) > 0 {
		current = in.blocks[len(in.blocks)-1]
	}
	// The lines under a prompt line up with the text after it.
	topEdge := in.top.width
	if in.top.prompted {
		topEdge += len(prompt + " ")
	}
	switch level := slices.Index(in.blocks, m.width); {
	case m.afterHeader && m.width <= current:
		return 0, "want an indented block after the colon\n  indent the next line by four spaces; a block with nothing to do holds pass"
	case m.afterHeader && len(in.blocks) == maxNesting:
		return 0, fmt.Sprintf("blocks are nested more than %d deep\n  move the inner ones to a function", maxNesting)
	case m.afterHeader:
		in.blocks = append(in.blocks, m.width)
	case level >= 0:
		in.blocks = in.blocks[:level+1]
	case m.prompted || m.width <= topEdge || m.afterGap && len(in.blocks) == 0:
		in.top, in.blocks = m, nil
	case m.width > current:
		return 0, "unexpected indent\n  line it up with the line above, or end that one with a colon"
	default:
		return 0, "this indent matches no outer block\n  line it up with an earlier line of its block"
	}
	return len(in.blocks), ""
}

func widthOf(blanks string) int {
	const tabStop = 8
	width := 0
	for _, r := range blanks {
		width++
		if r == '\t' {
			width += (tabStop - width%tabStop) % tabStop
		}
	}
	return width
}
