package file

import (
	"strings"
	"unicode/utf8"

	"tap/connectors"
)

// replacement is what a decoder gives for bytes that its encoding lacks.
const replacement = string(utf8.RuneError)

// lacksReplacement reports whether the file's encoding has no code for U+FFFD,
// so that any in its text stands for bytes that were lost.
func (in input) lacksReplacement() bool {
	if in.isWorkbook() || in.encoding == nil {
		return false
	}
	_, err := in.encoding.NewEncoder().String(replacement)
	return err != nil
}

// markUndecodable makes each value with such a loss unreadable.
func (in input) markUndecodable(row connectors.Record) {
	for i, v := range row.Values {
		if text := v.String(); strings.Contains(text, replacement) {
			row.Values[i] = connectors.Undecodable(text, in.encodingName)
		}
	}
}
