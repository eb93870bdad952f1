package repl

import (
	"context"
	"fmt"

	"tap/internal/rowtext"
)

func (s *Shell) rowErrors(ctx context.Context, args arguments) error {
	name, err := s.flowName(args)
	if err != nil {
		return err
	}
	if args.has("--retry") {
		if tried, err := s.control.RetryRows(ctx, name); err != nil {
			return err
		} else if !tried {
			s.warn([]string{"the flow is not running, so it tries these rows at its next start"})
		}
	}
	rows, err := s.control.RowErrors(ctx, name)
	if err != nil {
		return err
	}
	if args.json() {
		return s.printJSON(rows)
	}
	fmt.Fprintf(s.Stdout, "rows set aside by %s: %d\n", rowtext.Printable(name), len(rows))
	for _, row := range rows {
		fmt.Fprintln(s.Stdout, rowtext.PrintableLines(fmt.Sprintf("%s %s: %s", row.Table, row.Key, row.Cause)))
	}
	return nil
}
