package repl

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
	"tap/internal/canvas"
	"tap/internal/rowtext"
	"tap/internal/spell"
)

const helpWidth = 80

func (s *Shell) help(_ context.Context, args arguments) error {
	columns, rows := canvas.Window(s.Stdout)
	width := min(helpWidth, cmp.Or(columns, helpWidth))
	topic, pages := strings.TrimSuffix(args.operand.text, "()"), s.pages()
	if topic != "" {
		if pages = findPages(pages, topic); pages == nil {
			return connectors.WithRemedy(fmt.Errorf("h: no help on %q%s", topic, spell.Hint(topic, s.topicNames())), "h lists the topics")
		}
	}
	if args.json() {
		return s.printJSON(pages)
	}
	if topic == "" {
		fmt.Fprint(s.Stdout, s.overview(width, rows))
		return nil
	}
	texts := make([]string, len(pages))
	for i, p := range pages {
		texts[i] = p.format(width)
	}
	fmt.Fprint(s.Stdout, strings.Join(texts, "\n"))
	return nil
}

// findPages ignores letter case only where nothing has the name as it is written.
func findPages(pages []page, topic string) []page {
	for _, same := range []func(a, b string) bool{func(a, b string) bool { return a == b }, strings.EqualFold} {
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
func (s *Shell) overview(width, height int) string {
	const tie = "~" // keeps the words of a name on one line
	var groups []term
	for _, p := range s.pages() {
		i := slices.IndexFunc(groups, func(t term) bool { return t.Name == p.Group })
		if i < 0 {
			i, groups = len(groups), append(groups, term{Name: p.Group})
		} else {
			groups[i].Help += ", "
		}
		groups[i].Help += strings.ReplaceAll(p.Names[0], " ", tie)
	}
	ending := "\n" + rowtext.Fill("Type h and any name for its arguments and an example, as in h lookup.", 0, width) + "\n"
	full := "Commands\n" + formatTerms(s.commandTerms(), width) + "\nThe language\n" + formatTerms(groups[1:], width) + ending
	if height == 0 || strings.Count(full, "\n") < height {
		return full
	}
	return strings.ReplaceAll(formatTerms(groups, width), tie, " ") + ending[1:]
}

func (s *Shell) topicNames() []string {
	var names []string
	for _, p := range s.pages() {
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
