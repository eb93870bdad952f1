package file

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"tap/connectors"
	"tap/internal/decode"
)

// head is how an output begins, which the rows that are added must match.
type head struct {
	// names is a CSV file's header, and length its bytes.
	names              []string
	length             int64
	delimiter, lineEnd string
	// hasMark means that the file begins with UTF-8's byte-order mark.
	hasMark bool
	hasRows bool
	isLog   bool
	// fields names those of the first row.
	fields []string
}

// peek reads the head without the lock. A file that is unfit counts as having rows.
func (o *output) peek(ctx context.Context) (head, error) {
	file, err := os.Open(o.path)
	if err != nil {
		return head{}, err
	}
	defer file.Close()
	h, err := o.readHead(ctx, file)
	if errors.Is(err, errUnfit) {
		return head{hasRows: true}, nil
	}
	return h, err
}

func (o *output) readHead(ctx context.Context, file io.ReaderAt) (head, error) {
	h := head{delimiter: cmp.Or(o.delimiter, ","), lineEnd: "\n"}
	start := make([]byte, len(byteOrderMark))
	n, _ := file.ReadAt(start, 0) // an error comes again with the first line
	h.hasMark = !bytes.Equal(decode.Bytes(start[:n]), start[:n])
	if h.hasMark {
		h.length = int64(n)
	}
	if h.hasMark && (string(start) != byteOrderMark || o.encodingName != "utf-8") {
		return h, fmt.Errorf("%s: %w", o.path, unfit(fmt.Errorf("its byte-order mark is not that of %s", o.encodingName)))
	}
	source := linesAt(ctx, file, h.length)
	if o.isCSV {
		if err := o.readHeader(ctx, file, &h); err != nil {
			return h, fmt.Errorf("%s: %w", o.path, err)
		}
		source = linesAt(ctx, file, h.length)
	}
	for {
		text, err := source.next()
		if errors.Is(err, io.EOF) {
			return h, nil
		} else if err != nil || !isBlank(text) {
			h.hasRows, h.isLog = true, slices.Contains(h.names, connectors.OpField) || strings.HasPrefix(text, `{"`+connectors.OpField+`":`)
			h.fields = h.names
			if !o.isCSV {
				first, _ := new(jsonSplitter).split(text) // a malformed line has no fields
				h.fields = first.names
			}
			return h, err
		}
	}
}

// readHeader takes the delimiter that gives the most names, unless one is stated.
func (o *output) readHeader(ctx context.Context, file io.ReaderAt, h *head) error {
	var header record
	start := h.length
	for _, delimiter := range strings.Split(cmp.Or(o.delimiter, usualDelimiters), "") {
		source := &records{lines: linesAt(ctx, file, start), delimiter: delimiter}
		row, err := source.next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil && !errors.Is(err, errStrayQuote) && !errors.Is(err, errOpenQuote) {
			return err
		}
		if err == nil && len(row.cells) > len(header.cells) {
			header, h.delimiter, h.length = row, delimiter, start+source.offset
			if source.end == "\r\n" {
				h.lineEnd = source.end
			}
		}
	}
	for _, c := range header.cells {
		name, err := o.encoding.NewDecoder().String(c.text)
		if o.escapesFormulas {
			name = unescapeFormula(name)
		}
		if err != nil || name == "" && !c.quoted || slices.Contains(h.names, name) || len(header.cells) == 1 && !c.quoted && strings.ContainsAny(name, usualDelimiters) {
			h.names = nil
			break
		}
		h.names = append(h.names, name)
	}
	if h.names == nil {
		return unfit(fmt.Errorf("line 1 does not give each column a name of its own, separated by %q", h.delimiter))
	}
	return nil
}

// setHeader gives the file names, whose first are the present columns unless
// it has no rows. Every row is copied as it is, with an empty cell for each new column.
func (o *output) setHeader(ctx context.Context, file *os.File, names []string) error {
	header, err := o.formatHeader(names)
	if err != nil {
		return err
	}
	if !o.head.hasRows {
		return o.replaceWith(header)
	}
	o.log.Info("rewriting the file with a new header", "file", o.path, "columns", names)
	padding := strings.Repeat(o.head.delimiter, len(names)-len(o.head.names))
	source := &records{lines: linesAt(ctx, file, o.head.length), delimiter: o.head.delimiter}
	original := linesAt(ctx, file, o.head.length).reader
	return o.replace(func(w *bufio.Writer) error {
		_, _ = w.Write(header) // the writer keeps its first error for Flush
		for {
			start := source.offset
			if _, err := source.next(); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return fmt.Errorf("%s, counting from below the header: %w", o.path, err)
			}
			if _, err := io.CopyN(w, original, source.offset-start-int64(len(source.end))); err != nil {
				return err
			}
			_, _ = original.Discard(len(source.end))
			_, _ = w.WriteString(padding + source.end)
		}
	})
}

func (o *output) formatHeader(names []string) ([]byte, error) {
	if !o.isCSV || len(names) == 0 {
		return nil, nil
	}
	if len(names) > maxColumns {
		return nil, fmt.Errorf("%s would have more than the limit of %d columns", o.path, maxColumns)
	}
	values := make([]connectors.Value, len(names))
	for i, name := range names {
		values[i] = connectors.Text(name)
	}
	var line []byte
	if o.head.hasMark {
		line = []byte(byteOrderMark)
	}
	line, err := o.endLine(o.appendCells(line, values), 0)
	if err != nil {
		return nil, fmt.Errorf("the header of %s: %w", o.path, err)
	}
	return line, nil
}
