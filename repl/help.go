package repl

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
	"tap/flowdsl"
	"tap/internal/spell"
	"tap/repl/terminal"
)

const helpWidth = 80

// page is the help on one command, function, method or kind of data source.
type page struct {
	// names are what h finds it by; the first is its own.
	names   []string
	usage   string
	summary string
	terms   []term
	example string
}

// term is an entry in a list of definitions.
type term struct{ name, help string }

func (s *Shell) help(_ context.Context, args arguments) error {
	width := min(helpWidth, cmp.Or(terminal.Width(s.Stdout), helpWidth))
	topic := strings.TrimSuffix(args.operand.text, "()")
	if topic == "" {
		fmt.Fprint(s.Stdout, s.overview(width))
		return nil
	}
	var found []string
	for _, p := range s.pages() {
		if slices.Contains(p.names, topic) {
			found = append(found, p.format(width))
		}
	}
	if found == nil {
		return connectors.WithRemedy(fmt.Errorf("h: no help on %q%s", topic, spell.Hint(topic, s.topicNames())), "h lists the topics")
	}
	fmt.Fprint(s.Stdout, strings.Join(found, "\n"))
	return nil
}

func (s *Shell) overview(width int) string {
	var commands, language []term
	for _, c := range s.commands {
		commands = append(commands, term{strings.Replace(c.synopsis(), c.name, strings.Join(c.names(), ", "), 1), c.summary})
	}
	for _, topic := range flowdsl.Topics() {
		group := cmp.Or(topic.Receiver, "Functions")
		i := slices.IndexFunc(language, func(t term) bool { return t.name == group })
		if i < 0 {
			i, language = len(language), append(language, term{name: group})
		}
		language[i].help += " " + topic.Name
	}
	language = append(language, term{"Databases", strings.Join(s.driverNames(), " ")})
	return "Commands\n" + formatTerms(commands, width) + "\nThe language\n" + formatTerms(language, width) +
		"\nType h and any of these names for its arguments and an example.\n"
}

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
	return pages
}

func (s *Shell) topicNames() []string {
	var names []string
	for _, p := range s.pages() {
		names = append(names, p.names...)
	}
	return names
}

func commandPage(c command) page {
	p := page{names: c.names(), usage: c.usage(), summary: c.summary, example: c.example}
	if verb, _, twoWords := strings.Cut(c.name, " "); twoWords {
		p.names = append(p.names, verb)
	}
	if c.operand != "" {
		p.terms = append(p.terms, term{string(c.operand), operandHelp[c.operand]})
	}
	for _, f := range c.flags {
		p.terms = append(p.terms, term{f.synopsis(), withDefault(f.help, f.fallback)})
	}
	return p
}

func topicPage(topic flowdsl.Topic) page {
	p := page{names: append([]string{topic.Name}, topic.Aliases...), usage: topic.Signature, summary: topic.Summary, example: topic.Example}
	if len(topic.Aliases) > 0 {
		p.summary = strings.TrimSuffix(p.summary, ".") + ". Also spelled " + strings.Join(topic.Aliases, ", ") + "."
	}
	if topic.Receiver != "" {
		p.names = append(p.names, topic.Receiver+"."+topic.Name)
		p.usage = topic.Receiver + "." + p.usage
	}
	for _, param := range topic.Params {
		p.terms = append(p.terms, term{param.Name, param.Help})
	}
	return p
}

func driverPage(driver connectors.Driver) page {
	return page{
		names: []string{driver.Name}, usage: fmt.Sprintf("DataSource(%q, name, options)", driver.Name),
		summary: driver.Summary, example: driver.Example, terms: optionTerms(driver.Options, ""),
	}
}

func optionTerms(options []connectors.Option, indent string) (terms []term) {
	for _, option := range options {
		help := strings.TrimSuffix(option.Help, ".")
		if slices.ContainsFunc(option.Choices, func(choice string) bool { return !strings.Contains(help, choice) }) {
			help += " (" + strings.Join(option.Choices, ", ") + ")"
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

func (p page) format(width int) string {
	text := wrap(p.usage, 4, width) + "\n  " + wrap(p.summary, 2, width) + "\n"
	if len(p.terms) > 0 {
		text += "\n" + formatTerms(p.terms, width)
	}
	if p.example != "" {
		text += "\nExample:\n  " + strings.ReplaceAll(foldCode(strings.TrimSpace(p.example), width-2), "\n", "\n  ") + "\n"
	}
	return text
}

func formatTerms(terms []term, width int) string {
	longest := 0
	for _, t := range terms {
		longest = max(longest, len(t.name))
	}
	var out strings.Builder
	for _, t := range terms {
		fmt.Fprintf(&out, "  %-*s  %s\n", longest, t.name, wrap(t.help, longest+4, width))
	}
	return out.String()
}
