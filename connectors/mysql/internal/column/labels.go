package column

import "strings"

// The characters that the server escapes in a label, and the letters it uses.
const (
	escapedCharacters = "\x00\n\r\\"
	escapeLetters     = `0nr\`
)

// parseLabels reads a bracketed list of quoted labels.
func parseLabels(list string) []string {
	var labels []string
	var label []byte
	quoted := false
	for i := 0; i < len(list); i++ {
		character, last := list[i], i == len(list)-1
		switch {
		case !quoted:
			quoted = character == '\''
		case character == '\'' && (last || list[i+1] != '\''):
			labels = append(labels, string(label))
			label = label[:0]
			quoted = false
		case (character == '\'' || character == '\\') && !last:
			i++
			if n := strings.IndexByte(escapeLetters, list[i]); n >= 0 {
				label = append(label, escapedCharacters[n])
			} else {
				label = append(label, list[i])
			}
		default:
			label = append(label, character)
		}
	}
	return labels
}

// FormatLabels spells the members of an ENUM or SET as SHOW COLUMNS does, which
// includes printing "?" for a character outside the Basic Multilingual Plane.
func FormatLabels(labels []string) string {
	quoted := make([]string, len(labels))
	for i, label := range labels {
		var text strings.Builder
		for _, character := range label {
			switch n := strings.IndexRune(escapedCharacters, character); {
			case n >= 0:
				text.WriteString(`\` + escapeLetters[n:n+1])
			case character == '\'':
				text.WriteString("''")
			case character > 0xFFFF:
				text.WriteByte('?')
			default:
				text.WriteRune(character)
			}
		}
		quoted[i] = "'" + text.String() + "'"
	}
	return "(" + strings.Join(quoted, ",") + ")"
}
