package file

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"tap/connectors"
)

const jsonSpace = " \t\r\n"

func isArray(start []byte) bool {
	return bytes.HasPrefix(bytes.TrimLeft(start, jsonSpace), []byte("["))
}

// elements splits a JSON array, and leaves each element's syntax to the parser.
// Unlike json.Decoder, it counts lines and bounds an element's size.
type elements struct {
	*lines
}

// eachElement visits the elements of the array that source starts with.
func eachElement(source *lines, visit func(line int, text string) error) error {
	e := elements{source}
	e.number = 1
	if _, err := e.skipSpace(); err != nil {
		return err
	}
	for count, isLast := 1, false; !isLast; count++ {
		first, err := e.skipSpace()
		if first == ']' && count == 1 {
			break
		}
		line := e.number
		if err == nil {
			isLast, err = e.readElement(first)
		}
		if errors.Is(err, io.EOF) {
			err = connectors.Transient(atLine(line, errors.New("the array is never closed")))
		} else if err == nil {
			err = visit(line, string(e.buffer))
		}
		if err != nil {
			return fmt.Errorf("element %d: %w", count, err)
		}
	}
	if _, err := e.skipSpace(); err == nil {
		return connectors.WithRemedy(atLine(e.number, errors.New("more text follows the array")), "write one array of objects, or one object on each line")
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func (e elements) readByte() (byte, error) {
	if e.reader.Buffered() == 0 && e.ended() != nil {
		return 0, e.ended()
	}
	c, err := e.reader.ReadByte()
	if c == '\n' {
		e.number++
	}
	return c, err
}

// skipSpace takes the next byte that is not a space.
func (e elements) skipSpace() (byte, error) {
	for {
		if c, err := e.readByte(); err != nil || strings.IndexByte(jsonSpace, c) < 0 {
			return c, err
		}
	}
}

// readElement fills the buffer, from c to the comma or bracket that ends the element.
func (e elements) readElement(c byte) (isLast bool, err error) {
	line, depth, isQuoted, isEscaped := e.number, 0, false, false
	for e.buffer = e.buffer[:0]; err == nil; c, err = e.readByte() {
		switch {
		case isQuoted:
			isQuoted, isEscaped = isEscaped || c != '"', !isEscaped && c == '\\'
		case depth <= 0 && (c == ',' || c == ']'):
			if !utf8.Valid(e.buffer) {
				return false, atLine(line, errNotUTF8())
			}
			return c == ']', nil
		case c == '"':
			isQuoted = true
		case c == '{', c == '[':
			depth++
		case c == '}', c == ']':
			depth--
		}
		if len(e.buffer) == maxLineBytes {
			return false, atLine(line, errTooLong)
		}
		e.buffer = append(e.buffer, c)
	}
	return false, err
}
