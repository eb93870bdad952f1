package file

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// needsEscape reports whether a spreadsheet would run text as a formula. So that
// escaping can be undone, it is also true of such text behind apostrophes.
func needsEscape(text string) bool {
	text = strings.TrimLeft(text, "'")
	if strings.HasPrefix(text, "\t") || strings.HasPrefix(text, "\r") {
		return true
	}
	first, _ := utf8.DecodeRuneInString(strings.TrimLeftFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }))
	return strings.ContainsRune("=+-@＝＋－＠", first)
}

func escapeFormula(text string) string {
	if needsEscape(text) {
		return "'" + text
	}
	return text
}

func unescapeFormula(text string) string {
	if strings.HasPrefix(text, "'") && needsEscape(text) {
		return text[1:]
	}
	return text
}
