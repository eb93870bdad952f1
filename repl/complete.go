package repl

import (
	"slices"
	"strings"

	"tap/internal/canvas"
	"tap/repl/demo"
	"tap/repl/internal/completion"
	"tap/repl/terminal"
	"tap/runtime/home"
	"tap/runtime/script/dialect"
)

type suggestions = []terminal.Suggestion

// commandLine is the commands before the cursor.
type commandLine struct {
	*parser
	*completion.Request
	// words are those of the last command that have ended, and typed is the one that has not.
	words []word
	typed string
}

// complete says what may stand at the cursor, in a command or in the language.
func (p *parser) complete(h *home.Home, schemas *completion.Schemas, beforeCursor string) terminal.Completion {
	request := &completion.Request{Session: p.session, Home: h, Schemas: schemas, Verbs: p.verbCandidates()}
	start := strings.LastIndexByte(beforeCursor, '\n') + 1
	line := strings.TrimLeft(strings.TrimPrefix(strings.TrimLeft(beforeCursor[start:], " \t"), mainPrompt), " \t")
	earlier := dialect.Lex(beforeCursor[:start])
	startsStatement := len(earlier) == 0 || earlier[len(earlier)-1].Class == dialect.Break
	if verb, rest := cutName(line); !startsStatement || rest == "" || !slices.Contains(p.verbs(), verb) || !p.readsAsCommand(verb, asIfFinished(rest)) {
		return request.Code(beforeCursor)
	}
	c := commandLine{parser: p, Request: request}
	if !c.split(line) {
		return terminal.Completion{}
	}
	return request.Offer(c.typed, c.candidates())
}

// asIfFinished keeps a flag that has only its dashes from reading as a subtraction.
func asIfFinished(rest string) string {
	if strings.HasSuffix(rest, "-") {
		return rest + "x"
	}
	return rest
}

// split reports false in a comment.
func (c *commandLine) split(line string) bool {
	for line = strings.TrimLeft(line, " \t"); line != ""; line = strings.TrimLeft(line, " \t") {
		switch w, rest, _ := cutWord(line); { // an open quote leaves no rest
		case line[0] == '#':
			return false
		case line[0] == ';':
			c.words, line = nil, line[1:]
		case rest == "":
			c.typed, line = line, ""
		default:
			c.words, line = append(c.words, w), rest
		}
	}
	return true
}

func (c commandLine) candidates() suggestions {
	if len(c.words) == 0 {
		return c.Verbs
	}
	declared, given, isCommand := c.findCommand(c.words)
	if !isCommand {
		return c.subjectCandidates()
	}
	args, operands, awaited := arguments{command: declared, flags: map[string]string{}}, []word(nil), ""
	for _, w := range given {
		switch f, isFlag := args.declaration(w.text); {
		case awaited != "":
			awaited = ""
		case !isFlag || w.quoted:
			operands = append(operands, w)
		default:
			args.flags[f.name] = ""
			if f.value != "" {
				awaited = f.name
			}
		}
	}
	switch {
	case awaited != "" && operands != nil:
		return c.spelled(c.valueCandidates(awaited, operands[0].text))
	case awaited != "":
		return nil
	case declared.more != "":
		return c.spelled(c.shopCandidates(declared, operands))
	case operands == nil && declared.takesAll && c.typed != "" && strings.HasPrefix(allFlows, c.typed):
		return append(c.spelled(c.operandCandidates(declared.operand)), terminal.Suggestion{Text: allFlows, Help: "every flow"})
	case operands == nil && declared.operand != "" && !strings.HasPrefix(c.typed, "-"):
		return c.spelled(c.operandCandidates(declared.operand))
	}
	return flagCandidates(args)
}

func (c commandLine) subjectCandidates() (found suggestions) {
	for _, declared := range c.commands {
		if subject, follows := strings.CutPrefix(declared.name, joinWords(c.words)+" "); follows {
			found = append(found, terminal.Suggestion{Text: subject, Help: declared.summary})
		}
	}
	return found
}

// shopCandidates serves the commands that change the demo's shop, whose further words are a key and COLUMN=VALUE.
func (c commandLine) shopCandidates(declared command, operands []word) suggestions {
	switch {
	case operands == nil && strings.Contains(c.typed, "."):
		return c.Tables(c.typed)
	case operands == nil:
		return completion.Spelled(c.Tables(demo.Shop+"."), func(name string) string { return strings.TrimPrefix(name, demo.Shop+".") })
	case !strings.Contains(declared.more, "COLUMN=") || len(operands) == 1 && strings.HasPrefix(declared.more, "KEY"):
		return nil
	}
	table := strings.TrimPrefix(operands[0].text, demo.Shop+".")
	return completion.Spelled(c.Columns(demo.Shop, table), func(name string) string { return name + "=" })
}

func flagCandidates(args arguments) (found suggestions) {
	for _, f := range args.command.flags {
		if !args.has(f.name) {
			found = append(found, terminal.Suggestion{Text: f.name, Help: f.help})
		}
	}
	return found
}

func (c commandLine) valueCandidates(flag, flow string) suggestions {
	switch flag {
	case "--table":
		return c.SourceTables(flow)
	case "--ignore":
		earlier := c.typed[:strings.LastIndexByte(c.typed, ',')+1]
		return completion.Spelled(c.Fields(flow), func(field string) string { return earlier + field })
	}
	return nil
}

func (c commandLine) operandCandidates(kind operand) (found suggestions) {
	switch kind {
	case operandFlow:
		found = c.Flows()
		for _, variable := range c.session.Globals() {
			if name, holdsFlow := c.session.FlowName(variable); holdsFlow {
				found = append(found, terminal.Suggestion{Text: variable, Help: "holds the flow " + name})
			}
		}
	case operandDataSource:
		found = c.DataSources()
	case operandTable:
		found = c.Tables(strings.TrimLeft(c.typed, `"'`))
	case operandLesson:
		found = completion.Named("hint", "skip", "leave", "restart")
	case operandTopic:
		for _, p := range helpPages(c.commands, c.Home.Drivers()) {
			found = append(found, terminal.Suggestion{Text: strings.Fields(p.Names[0])[0], Help: p.Summary})
		}
	}
	return found
}

// spelled quotes the names that need it. One with a character that cannot be typed is left out.
func (commandLine) spelled(names suggestions) suggestions {
	return completion.Spelled(names, func(name string) string {
		if canvas.Printable(name) != name {
			return ""
		}
		return quoteWord(name)
	})
}

func (p *parser) verbCandidates() suggestions {
	found := completion.Named(p.verbs()...)
	for i, verb := range found {
		if c, _, whole := p.findCommand([]word{{text: verb.Text}}); whole {
			found[i].Help = c.summary
		} else {
			found[i].Help = strings.Join(p.subjectsOf(verb.Text), ", ")
		}
	}
	return found
}
