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

// The shell's short names for the layout of text.

func printable(text string) string               { return rowtext.Printable(text) }
func printableLines(text string) string          { return rowtext.PrintableLines(text) }
func displayWidth(text string) int               { return rowtext.Width(text) }
func align(rows [][]string, right []bool) string { return rowtext.Align(rows, right) }
func wrap(text string, margin, width int) string { return rowtext.Fill(text, margin, width) }
