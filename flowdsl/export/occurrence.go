package export

import (
	"regexp"
	"strings"
)

var (
	// commonText is what any code may have for its own reasons, as a name, a word or a small number.
	commonText = regexp.MustCompile(`^([A-Za-z][a-z_]{0,11}|.{1,3})$`)
	// beforeValue ends where an address, a connection string or a header has a value.
	beforeValue = regexp.MustCompile(`(?i)([?&][\w-]+=|(password|pwd|secret|token)=|bearer |://[^/:]*:)$`)
	// beforeField ends where code names a field in quotes.
	beforeField = regexp.MustCompile(`([\w\])]\[|\.(get|pop)\().$`)
)

// mayBeChance reports whether code could hold the text without meaning the secret.
func (c credential) mayBeChance() bool {
	return len(c.text) < shortestToken || commonText.MatchString(c.text)
}

// standsAt takes a short credential only as a whole word, and a common one only
// as a whole value. To blank it out of a name would also give it away.
func (c credential) standsAt(code string, at int) bool {
	const lookBack = 100
	after, found := strings.CutPrefix(code[at:], c.text)
	before := code[max(0, at-lookBack):at]
	switch {
	case !found || !c.mayBeChance():
		return found
	case isWordAt(code, at-1) || isWordAt(after, 0):
		return false
	case !commonText.MatchString(c.text):
		return true
	}
	return beforeValue.MatchString(before) || areQuotes(before, after) && !beforeField.MatchString(before)
}

func isWordAt(code string, i int) bool {
	return i >= 0 && i < len(code) && (code[i] == '_' || code[i] >= '0' && code[i] <= '9' || code[i]|0x20 >= 'a' && code[i]|0x20 <= 'z')
}

// areQuotes reports whether before ends with the quote that after starts with, escaped or not.
func areQuotes(before, after string) bool {
	after = strings.TrimLeft(after, `\`)
	return strings.IndexAny(after, "'\"`") == 0 && strings.HasSuffix(before, after[:1])
}
