package file

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"tap/connectors"
)

func isArray(start []byte) bool {
	return bytes.HasPrefix(bytes.TrimSpace(start), []byte("["))
}

// array feeds a decoder, counts the lines that it has taken, and bounds an element's size.
type array struct {
	*lines
	decoder *jsontext.Decoder
	// failure is what ended the input.
	failure error
}

// eachElement visits the elements of the array that source starts with.
func eachElement(source *lines, visit func(line int, text []byte) error) error {
	a := &array{lines: source}
	a.decoder = connectors.NewJSONDecoder(a)
	if _, err := a.decoder.ReadToken(); err != nil {
		return a.explain(err)
	}
	for count := 1; a.decoder.PeekKind() != ']'; count++ {
		text, err := a.decoder.ReadValue()
		switch line := a.lineAt(a.decoder.InputOffset()) - countLines(text); {
		case err != nil:
			err = a.explain(err)
		case !utf8.Valid(text):
			err = atLine(line, errNotUTF8())
		default:
			err = visit(line, text)
		}
		if err != nil {
			return fmt.Errorf("element %d: %w", count, err)
		}
	}
	_, _ = a.decoder.ReadToken() // the bracket that was seen
	if _, err := a.decoder.ReadToken(); errors.Is(err, io.EOF) {
		return nil
	} else if a.failure != nil && !errors.Is(a.failure, io.EOF) {
		return a.failure
	}
	return connectors.WithRemedy(atLine(a.lineAt(a.decoder.InputOffset()), errors.New("more text follows the array")),
		"write one array of objects, or one object on each line")
}

// Read gives little at a time, so that lineAt has little to count.
func (a *array) Read(p []byte) (n int, err error) {
	switch start := a.decoder.InputOffset(); {
	case a.ended() != nil:
		a.failure = a.ended()
	case a.offset-start > maxLineBytes:
		a.failure = atLine(a.lineAt(start), errTooLong)
	default:
		n, a.failure = a.reader.Read(p[:min(len(p), 4096)])
	}
	a.offset += int64(n)
	a.number += countLines(p[:n])
	return n, a.failure
}

// lineAt places an offset that the decoder has not passed.
func (a *array) lineAt(offset int64) int {
	return 1 + a.number - countLines(a.decoder.UnreadBuffer()[offset-a.decoder.InputOffset():])
}

func (a *array) explain(err error) error {
	if a.failure != nil && !errors.Is(a.failure, io.EOF) {
		return a.failure
	}
	fault := connectors.ExplainJSON(a.decoder, err)
	line := a.lineAt(int64(fault.Offset))
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return connectors.Transient(atLine(line, errors.New("the array is never closed")))
	}
	return atLine(line, fault)
}

func countLines(text []byte) int { return bytes.Count(text, []byte("\n")) }
