package repl

import (
	"encoding/json"
	"fmt"
	"strings"

	"tap/internal/rowtext"
)

// printJSON prints value on one line.
func (s *Shell) printJSON(value any) error {
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := fmt.Fprintln(s.Stdout, rowtext.PrintableJSON(strings.TrimSuffix(line.String(), "\n")))
	return err
}

// report prints text, or value if the command asks for JSON.
func (s *Shell) report(args arguments, value any, text string) error {
	if args.json() {
		return s.printJSON(value)
	}
	_, err := fmt.Fprintln(s.Stdout, text)
	return err
}
