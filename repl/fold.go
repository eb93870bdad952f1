package repl

import (
	"strings"

	"tap/connectors/rowtext"
)

const foldIndent = "    "

// foldCode breaks the lines of an example that are wider than width, at places
// that keep it fit to type. Each line must close the brackets that it opens.
func foldCode(code string, width int) string {
	var folded []string
	for line := range strings.Lines(code) {
		line = strings.TrimSuffix(line, "\n")
		margin := line[:len(line)-len(strings.TrimLeft(line, " "))] + foldIndent
		start, indent := 0, ""
		for rowtext.Width(indent+line[start:]) > width {
			at, ending := bestBreak(line, start, width-len(indent))
			if at == start {
				break
			}
			folded = append(folded, indent+strings.TrimSuffix(line[start:at], " ")+ending)
			start, indent = at, margin
		}
		folded = append(folded, indent+line[start:])
	}
	return strings.Join(folded, "\n")
}

// bestBreak finds the last of the least nested places after start that leave at
// most room columns before them: between two calls, or after a comma in brackets.
// It gives start if there is none.
func bestBreak(line string, start, room int) (at int, ending string) {
	at, least := start, len(line)
	var depth int
	var quote byte
	for i := 0; i < len(line); i++ {
		next, mark := 0, ""
		switch c := line[i]; {
		case quote != 0 && c == '\\':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '"' || c == '\'':
			quote = c
		case c == '#':
			return at, ending
		case strings.IndexByte("([{", c) >= 0:
			depth++
		case strings.IndexByte(")]}", c) >= 0:
			depth--
			if depth == 0 && strings.HasPrefix(line[i:], ").") {
				next, mark = i+1, ` \`
			}
		case depth > 0 && strings.HasPrefix(line[i:], ", "):
			next = i + 2
		}
		if next > start && depth <= least && rowtext.Width(strings.TrimSuffix(line[start:next], " ")+mark) <= room {
			at, ending, least = next, mark, depth
		}
	}
	return at, ending
}
