package repl

import (
	"errors"
	"strings"
	"unicode"
)

// word is one argument of a command line.
type word struct {
	text string
	// quoted words are names, never flags or variables.
	quoted bool
}

// splitCommands splits a line into words, and at each semicolon. Quotes keep a
// word together, and a word that starts with # starts a comment.
func splitCommands(line string) ([][]word, error) {
	var commands [][]word
	starting := true
	for line = strings.TrimSpace(line); line != "" && line[0] != '#'; line = strings.TrimLeft(line, " \t") {
		if line[0] == ';' {
			line, starting = line[1:], true
			continue
		}
		if starting {
			commands, starting = append(commands, nil), false
		}
		var w word
		var err error
		if w, line, err = cutWord(line); err != nil {
			return nil, err
		}
		commands[len(commands)-1] = append(commands[len(commands)-1], w)
	}
	return commands, nil
}

func cutWord(line string) (w word, rest string, err error) {
	var text strings.Builder
	var quote byte
	i := 0
	for ; i < len(line) && (quote != 0 || !strings.ContainsRune(" \t;", rune(line[i]))); i++ {
		switch c := line[i]; {
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote != 0 && c == quote:
			quote = 0
		case quote != 0 && c == '\\' && i+1 < len(line) && (line[i+1] == quote || line[i+1] == '\\'):
			i++
			text.WriteByte(line[i])
		default:
			text.WriteByte(c)
		}
	}
	if quote != 0 {
		return word{}, "", errors.New("a quote is not closed")
	}
	return word{text.String(), line[0] == '"' || line[0] == '\''}, line[i:], nil
}

// quoteWord spells name so that [splitCommands] reads it back.
func quoteWord(name string) string {
	if name != "" && !strings.ContainsFunc(name, unicode.IsSpace) && !strings.ContainsAny(name, ";\"'\\") && !strings.ContainsAny(name[:1], "#-"+operators) {
		return name
	}
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(name) + `"`
}
