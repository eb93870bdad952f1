package repl

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"tap/connectors"
	"tap/internal/singer"
)

func (s *Shell) discover(ctx context.Context, args arguments) error {
	name := args.operand.text
	conn, err := s.connect(ctx, name)
	if err != nil {
		return fmt.Errorf("discover: %w", err)
	}
	defer conn.Close()
	source, readable := conn.(connectors.Source)
	if !readable {
		return fmt.Errorf("discover: %s can only be written to", name)
	}
	catalog, err := singer.Discover(ctx, source)
	if err != nil {
		return fmt.Errorf("discover %s: %w", name, err)
	}
	return s.printDocument(args, catalog)
}

func (s *Shell) state(ctx context.Context, args arguments) error {
	name, err := s.flowName(args)
	if err != nil {
		return err
	}
	if args.has("--set") {
		if err := s.setState(ctx, name, args.value("--set")); err != nil {
			return err
		} else if !args.json() {
			fmt.Fprintln(s.Stdout, "Task state replaced")
			return nil
		}
	}
	bookmarks, err := s.control.Bookmarks(ctx, name)
	if err != nil {
		return err
	}
	return s.printDocument(args, bookmarks)
}

func (s *Shell) setState(ctx context.Context, name, path string) error {
	text, err := singer.ReadJSON(path)
	if err != nil {
		return fmt.Errorf("state %s: %w", name, err)
	}
	warnings, err := s.control.SetBookmarks(ctx, name, text)
	s.warn(warnings)
	if err != nil {
		return connectors.WithRemedy(err, "nothing was taken from %s", path)
	}
	return nil
}

// printDocument prints JSON indented, or under --json on one line.
func (s *Shell) printDocument(args arguments, document json.RawMessage) error {
	if args.json() {
		return s.printJSON(document)
	}
	var indented bytes.Buffer
	if err := json.Indent(&indented, bytes.TrimSpace(document), "", "  "); err != nil {
		return err
	}
	_, err := fmt.Fprintln(s.Stdout, indented.String())
	return err
}
