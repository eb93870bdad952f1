package file

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	"github.com/google/uuid"

	"tap/connectors"
)

// errUnfit is wrapped by the error for a file whose content rules out appending.
var errUnfit = errors.New("rows cannot be added to the file")

func unfit(cause error) error {
	return connectors.WithRemedy(fmt.Errorf("%w: %v", errUnfit, cause), //nolint:errorlint // a retry would not cure it, so its marks are dropped
		"correct the file, call clean_table() on the Sink to replace it, or write to another table")
}

func linesAt(ctx context.Context, file io.ReaderAt, offset int64) *lines {
	return rawLines(ctx, io.NewSectionReader(file, offset, math.MaxInt64-offset))
}

// repair cuts off what follows the last whole row. It reads on from a known
// line end, since a line end alone may be inside a quoted cell.
func (o *output) repair(ctx context.Context, file *os.File, from int64) error {
	source := &records{lines: linesAt(ctx, file, from), delimiter: o.head.delimiter}
	for whole := from; ; whole = from + source.offset {
		var text string
		var err error
		if o.isCSV {
			_, err = source.next()
		} else {
			text, err = source.lines.next()
		}
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil && !errors.Is(err, errOpenQuote) && !errors.Is(err, errStrayQuote):
			return err
		case strings.HasSuffix(source.end, "\n"):
		case source.end == "\r" && !source.isAtEnd():
		case !o.isCSV && json.Valid([]byte(text)):
			_, err := file.WriteString("\n")
			return err
		default:
			o.log.Warn("removed an unfinished last line", "file", o.path, "bytes", from+source.offset-whole)
			return file.Truncate(whole)
		}
	}
}

func (l *lines) isAtEnd() bool {
	_, err := l.reader.Peek(1)
	return err != nil
}

// adopt takes on somebody else's file. It cuts nothing: a last line is ended if
// it is whole, and otherwise refused.
func (o *output) adopt(ctx context.Context, file *os.File) error {
	source := decodedLines(ctx, io.NewSectionReader(file, 0, math.MaxInt64), o.settings)
	isEnded, err := o.checkRows(source)
	if err != nil && ctx.Err() == nil {
		return unfit(err)
	} else if err != nil {
		return err
	}
	if !isEnded {
		if _, err := file.WriteString(o.head.lineEnd); err != nil {
			return err
		}
	}
	o.note = note{ID: uuid.NewString(), Adopted: len(o.head.names) > 0}
	return o.sync(file, true)
}

func (o *output) checkRows(source *lines) (isEnded bool, err error) {
	rows := &records{lines: source, delimiter: o.head.delimiter}
	for isEnded = true; ; isEnded = strings.HasSuffix(source.end, "\n") {
		if o.isCSV {
			var row record
			if row, err = rows.next(); err == nil && row.filled() > 0 && len(row.cells) != len(o.head.names) {
				err = atLine(row.line, fmt.Errorf("the row has %d cells, and line 1 has %d", len(row.cells), len(o.head.names)))
			}
		} else {
			var text string
			if text, err = source.next(); err == nil && !isBlank(text) {
				if _, err = parseObject([]byte(strings.TrimSpace(text))); err != nil {
					err = atLine(source.number, err)
				}
			}
		}
		if errors.Is(err, io.EOF) {
			return isEnded, nil
		} else if err != nil {
			return false, err
		}
	}
}
