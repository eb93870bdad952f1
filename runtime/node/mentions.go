package node

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// Mentions reports whether a name is a whole word of some code. Letter case does not count, since code may compare names so.
func Mentions(code, name string) bool {
	code, name = strings.ToLower(code), strings.ToLower(name)
	for from := 0; from < len(code); from++ {
		offset := strings.Index(code[from:], name)
		if offset < 0 {
			return false
		}
		from += offset
		before, _ := utf8.DecodeLastRuneInString(code[:from])
		after, _ := utf8.DecodeRuneInString(code[from+len(name):])
		if !isInWord(before) && !isInWord(after) {
			return true
		}
	}
	return false
}

func isInWord(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }
