package repl

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
	"tap/connectors/rowtext"
	"tap/flowdsl"
	"tap/internal/canvas"
	"tap/internal/spell"
)

const helpWidth = 80

func (s *Shell) help(_ context.Context, args arguments) error {
	columns, rows := canvas.Window(s.Stdout)
	width := min(helpWidth, cmp.Or(columns, helpWidth))
	all := helpPages(s.parser.commands, s.home.Drivers())
	topic, pages := strings.TrimSuffix(args.operand.text, "()"), all
	if topic != "" {
		pages = findPages(all, topic)
		if instead := flowdsl.Habit(topic); pages == nil && instead != "" {
			return connectors.WithRemedy(fmt.Errorf("h: no help on %q", topic), "%s", instead)
		}
		if pages == nil {
			return connectors.WithRemedy(fmt.Errorf("h: no help on %q%s", topic, spell.Hint(topic, topicNames(all))), "h lists the topics")
		}
	}
	if args.json() {
		return s.console.printJSON(pages)
	}
	if topic == "" {
		fmt.Fprint(s.Stdout, overview(pages, s.parser.commands, width, rows))
		return nil
	}
	texts := make([]string, len(pages))
	for i, p := range pages {
		texts[i] = p.format(width)
	}
	fmt.Fprint(s.Stdout, strings.Join(texts, "\n"))
	return nil
}

// findPages ignores letter case only where nothing has the name as it is written. A final * stands for any ending.
func findPages(pages []page, topic string) []page {
	isExactly := func(name, topic string) bool {
		prefix, isPattern := strings.CutSuffix(topic, "*")
		return name == topic || isPattern && strings.HasPrefix(name, prefix)
	}
	for _, same := range []func(name, topic string) bool{isExactly, strings.EqualFold} {
		found := slices.DeleteFunc(slices.Clone(pages), func(p page) bool {
			return !slices.ContainsFunc(p.Names, func(name string) bool { return same(name, topic) })
		})
		if len(found) > 0 {
			return found
		}
	}
	return nil
}

// overview says what each command does, unless its top would then scroll out of the window.
func overview(pages []page, commands []command, width, height int) string {
	const tie = "~" // keeps the words of a name on one line
	groups := func(name func(page) string) (terms []term) {
		listed := map[[2]string]bool{}
		for _, p := range pages {
			entry := [2]string{p.Group, strings.ReplaceAll(name(p), " ", tie)}
			switch i := slices.IndexFunc(terms, func(t term) bool { return t.Name == p.Group }); {
			case i < 0:
				terms = append(terms, term{Name: p.Group, Help: entry[1]})
			case !listed[entry]:
				terms[i].Help += ", " + entry[1]
			}
			listed[entry] = true
		}
		return terms
	}
	ending := "\n" + rowtext.Fill("Type h and any name for its arguments and an example, as in h lookup.", 0, width) + "\n"
	language := groups(func(p page) string { return p.Names[0] })[1:]
	full := "Commands\n" + formatTerms(commandTerms(commands), width) + "\nThe language\n" + formatTerms(language, width) + ending
	if height == 0 || strings.Count(full, "\n") < height {
		return full
	}
	brief := groups(func(p page) string { return familyName(pages, p) })
	return strings.ReplaceAll(formatTerms(brief, width), tie, " ") + ending[1:]
}

// familyName is a page's name, or a pattern such as wait_* if three or more of its group start with that word.
func familyName(pages []page, p page) string {
	word, _, _ := strings.Cut(p.Names[0], "_")
	family := slices.DeleteFunc(slices.Clone(pages), func(other page) bool {
		return other.Group != p.Group || !strings.HasPrefix(other.Names[0], word+"_")
	})
	if len(family) < 3 || word == p.Names[0] {
		return p.Names[0]
	}
	return word + "_*"
}

func topicNames(pages []page) []string {
	var names []string
	for _, p := range pages {
		names = append(names, p.Names...)
	}
	return names
}

func (p page) format(width int) string {
	text := rowtext.Fill(p.Usage, 4, width) + "\n  " + rowtext.Fill(p.Summary, 2, width) + "\n"
	if len(p.Terms) > 0 {
		text += "\n" + formatTerms(p.Terms, width)
	}
	if p.Example != "" {
		text += "\nExample:\n  " + strings.ReplaceAll(foldCode(strings.TrimSpace(p.Example), width-2), "\n", "\n  ") + "\n"
	}
	return text
}

// formatTerms puts each definition beside its name, or in a narrow window under it.
func formatTerms(terms []term, width int) string {
	const leastHelp = 28
	longest := 0
	for _, t := range terms {
		longest = max(longest, len(t.Name))
	}
	var out strings.Builder
	for _, t := range terms {
		if width-longest-4 < leastHelp {
			fmt.Fprintf(&out, "  %s\n    %s\n", t.Name, rowtext.Fill(t.Help, 4, width))
		} else {
			fmt.Fprintf(&out, "  %-*s  %s\n", longest, t.Name, rowtext.Fill(t.Help, longest+4, width))
		}
	}
	return out.String()
}

// page is the help on one command, function, method or kind of data source, or a guide.
type page struct {
	// Names are what h finds it by; the first is its own.
	Names   []string `json:"names"`
	Group   string   `json:"group"`
	Usage   string   `json:"usage"`
	Summary string   `json:"summary"`
	Terms   []term   `json:"arguments,omitempty"`
	Example string   `json:"example"`
}

// term is an entry in a list of definitions.
type term struct {
	Name string `json:"name"`
	Help string `json:"help"`
}

// helpPages starts with the commands.
func helpPages(commands []command, drivers []connectors.Driver) []page {
	var pages []page
	for _, c := range commands {
		pages = append(pages, commandPage(c))
	}
	for _, topic := range flowdsl.Topics() {
		pages = append(pages, topicPage(topic))
	}
	for _, driver := range drivers {
		pages = append(pages, driverPage(driver))
	}
	return append(pages, commandsPage(commands), keysPage())
}

func commandPage(c command) page {
	p := page{Names: c.names(), Group: "Commands", Usage: c.usage(), Summary: withAliases(c.summary, c.aliases), Example: c.example}
	if verb, _, twoWords := strings.Cut(c.name, " "); twoWords {
		p.Names = append(p.Names, verb)
	}
	if c.operand != "" {
		p.Terms = append(p.Terms, term{string(c.operand), operandHelp[c.operand]})
	}
	for _, f := range c.flags {
		p.Terms = append(p.Terms, term{f.synopsis(), withDefault(f.help, f.fallback)})
	}
	return p
}

func topicPage(topic flowdsl.Topic) page {
	p := page{
		Names: append([]string{topic.Name}, topic.Aliases...), Group: cmp.Or(topic.Receiver, "Functions"),
		Usage: topic.Signature, Summary: withAliases(topic.Summary, topic.Aliases), Example: topic.Example,
	}
	if topic.Receiver != "" {
		p.Names = append(p.Names, topic.Receiver+"."+topic.Name)
		p.Usage = topic.Receiver + "." + p.Usage
	}
	for _, param := range topic.Params {
		p.Terms = append(p.Terms, term{param.Name, param.Help})
	}
	return p
}

func withAliases(summary string, aliases []string) string {
	if len(aliases) == 0 {
		return summary
	}
	return strings.TrimSuffix(summary, ".") + ". Also spelled " + strings.Join(aliases, ", ") + "."
}

func driverPage(driver connectors.Driver) page {
	return page{
		Names: []string{driver.Name}, Group: "Databases", Usage: fmt.Sprintf("DataSource(%q, name, options)", driver.Name),
		Summary: driver.Summary, Example: driver.Example, Terms: optionTerms(driver.Options, ""),
	}
}

func optionTerms(options []connectors.Option, indent string) (terms []term) {
	for _, option := range options {
		help := strings.TrimSuffix(option.Help, ".")
		if slices.ContainsFunc(option.Choices, func(choice string) bool { return !strings.Contains(help, choice) }) {
			help += ` (one of "` + strings.Join(option.Choices, `", "`) + `")`
		}
		if option.Required {
			help += " (required)"
		}
		terms = append(terms, term{indent + option.Name, withDefault(help, option.Default)})
		terms = append(terms, optionTerms(option.Keys, indent+"  ")...)
	}
	return terms
}

func withDefault(help, fallback string) string {
	if fallback == "" {
		return help
	}
	return help + " (default " + fallback + ")"
}

func commandTerms(commands []command) (terms []term) {
	for _, c := range commands {
		terms = append(terms, term{strings.Replace(c.synopsis(), c.name, strings.Join(c.names(), ", "), 1), c.summary})
	}
	return terms
}

func commandsPage(commands []command) page {
	return page{
		Names: []string{"commands"}, Group: "Guides", Usage: "Commands", Terms: commandTerms(commands), Example: "show dbs; show flows",
		Summary: "They work in scripts too. Quote a name that has spaces",
	}
}

func keysPage() page {
	return page{
		Names: []string{"keys", "history"}, Group: "Guides", Usage: "Keys at the prompt", Example: "h keys",
		Summary: "History is kept in the home, without passwords",
		Terms: []term{
			{"Enter", "Run the statement, or go on to its next line"},
			{"Alt-Enter", "Add a line"},
			{"Tab, Shift-Tab", "Complete, and step through the suggestions; Esc takes it back"},
			{"Up, Down", "Move between lines, and recall what starts like the text"},
			{"Ctrl-R", "Search history; again for an older match, Enter to take it"},
			{"Ctrl-A, Ctrl-E", "Go to the start or the end of the line"},
			{"Alt-B, Alt-F", "Go a word back or forward"},
			{"Ctrl-U, K, W", "Cut to the start, to the end, or back to a space"},
			{"Ctrl-Y, Ctrl-_", "Put back what was cut; undo"},
			{"Ctrl-L", "Clear the screen"},
			{"Ctrl-C", "Drop the statement, or cancel the one that runs"},
			{"Ctrl-Z", "Suspend the shell"},
			{"Ctrl-D", "Leave; flows keep running"},
		},
	}
}
