package repl

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"tap/connectors/rowtext"
	"tap/repl/terminal"
)

var errNobodyToAsk = errors.New("there is no terminal to confirm it at")

// console is where commands print, and ask their questions.
type console struct {
	*Options
	// input is where statements come from, and is nil while a file runs.
	input input
}

func (c *console) warn(warnings []string) { rowtext.Warn(c.Stderr, warnings) }

// printJSON prints value on one line.
func (c *console) printJSON(value any) error {
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := fmt.Fprintln(c.Stdout, rowtext.PrintableJSON(strings.TrimSuffix(line.String(), "\n")))
	return err
}

// report prints text, or value if the command asks for JSON.
func (c *console) report(args arguments, value any, text string) error {
	if args.json() {
		return c.printJSON(value)
	}
	_, err := fmt.Fprintln(c.Stdout, text)
	return err
}

// printDocument prints JSON indented, or under --json on one line.
func (c *console) printDocument(args arguments, document json.RawMessage) error {
	if args.json() {
		return c.printJSON(document)
	}
	var indented bytes.Buffer
	if err := json.Indent(&indented, bytes.TrimSpace(document), "", "  "); err != nil {
		return err
	}
	_, err := fmt.Fprintln(c.Stdout, indented.String())
	return err
}

// inWindow reports whether a person reads the output, and no script.
func (c *console) inWindow() bool { return rowtext.WindowWidth(c.Stdout) > 0 }

// rowWidth is the width that rows are fitted to.
func (c *console) rowWidth(args arguments) int {
	if args.has("--full") {
		return 0
	}
	return rowtext.WindowWidth(c.Stdout)
}

// confirm asks whoever can answer: the input, or else a terminal on Stdin.
func (c *console) confirm(ctx context.Context, question string) (bool, error) {
	if c.input != nil {
		if yes, err := c.input.confirm(ctx, question); !errors.Is(err, errNobodyToAsk) {
			return yes, err
		}
	}
	file, ok := c.Stdin.(*os.File)
	if !ok || !terminal.Is(file) {
		return false, errNobodyToAsk
	}
	tty, err := terminal.Open(file, nil)
	if err != nil {
		return false, err
	}
	defer tty.Close()
	return tty.Confirm(ctx, question)
}

func (c *console) showFullScreen(ctx context.Context, keyboard *os.File, view terminal.View) error {
	if at, isPrompt := c.input.(*terminalInput); isPrompt {
		return at.tty.Show(ctx, c.Stdout, view)
	}
	tty, err := terminal.Open(keyboard, nil)
	if err != nil {
		return err
	}
	defer tty.Close()
	return tty.Show(ctx, c.Stdout, view)
}
