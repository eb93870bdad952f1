package repl

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
	"tap/flowdsl"
)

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

// pages starts with the commands.
func (s *Shell) pages() []page {
	var pages []page
	for _, c := range s.commands {
		pages = append(pages, commandPage(c))
	}
	for _, topic := range flowdsl.Topics() {
		pages = append(pages, topicPage(topic))
	}
	for _, driver := range s.home.Drivers() {
		pages = append(pages, driverPage(driver))
	}
	return append(pages, s.commandsPage(), keysPage())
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

func (s *Shell) commandTerms() (terms []term) {
	for _, c := range s.commands {
		terms = append(terms, term{strings.Replace(c.synopsis(), c.name, strings.Join(c.names(), ", "), 1), c.summary})
	}
	return terms
}

func (s *Shell) commandsPage() page {
	return page{
		Names: []string{"commands"}, Group: "Guides", Usage: "Commands", Terms: s.commandTerms(), Example: "show dbs; show flows",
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
