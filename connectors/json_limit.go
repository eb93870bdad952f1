package connectors

import "fmt"

// MaxRowValues is the most values that one row of JSON text may have. A parsed
// value takes some fifty times the two bytes that can spell it, so a limit on
// bytes does not bound memory.
const MaxRowValues = 1_000_000

// CheckJSONValues refuses JSON text that has more than that many fields and
// elements at all depths. It does not parse the text, and allocates nothing.
func CheckJSONValues[Text string | []byte](text Text, most int) error {
	if len(text) <= most {
		return nil
	}
	values, quoted := 0, false
	var previous byte
	for i := 0; i < len(text) && values <= most; i++ {
		c := text[i]
		switch {
		case quoted && c == '\\':
			i++
		case quoted:
			quoted = c != '"'
		case c > ' ':
			opens := (previous == '[' || previous == '{') && c != ']' && c != '}'
			if opens || c == ',' {
				values++
			}
			previous, quoted = c, c == '"'
		}
	}
	if values > most {
		return fmt.Errorf("the JSON has more than the limit of %d fields and elements", most)
	}
	return nil
}
