package rest

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"unicode/utf8"

	"tap/connectors"
	"tap/internal/decode"
)

// span is one value in a body of valid JSON. It lets records be decoded one at
// a time, and an error name its line.
type span struct {
	body       []byte
	start, end int
}

// parseBody checks that a body is one JSON value in UTF-8.
func parseBody(body []byte) (span, error) {
	body = decode.Bytes(body)
	const space = " \t\r\n"
	whole := span{body, len(body) - len(bytes.TrimLeft(body, space)), len(bytes.TrimRight(body, space))}
	if whole.end == 0 {
		return span{}, errors.New("the response is empty, and so not JSON")
	}
	decoder := connectors.NewJSONDecoder(bytes.NewBuffer(body))
	if _, err := decoder.ReadValue(); err != nil {
		fault := connectors.ExplainJSON(decoder, err)
		at := span{body: body, start: fault.Offset}
		if errors.Is(fault, connectors.ErrTooDeep) {
			return span{}, at.errorf("the response is %w", fault.Cause)
		}
		return span{}, at.errorf("the response is not JSON: %w", fault.Cause)
	}
	if rest := bytes.TrimLeft(body[decoder.InputOffset():], space); len(rest) > 0 {
		return span{}, span{body: body, start: len(body) - len(rest)}.errorf("the response is not JSON: more text follows the value")
	}
	if !utf8.Valid(body) {
		return span{}, span{body: body, start: validPrefix(body)}.errorf("the response is not UTF-8")
	}
	return whole, nil
}

func validPrefix(text []byte) (n int) {
	for {
		r, size := utf8.DecodeRune(text[n:])
		if r == utf8.RuneError && size <= 1 {
			return n
		}
		n += size
	}
}

func (s span) text() []byte { return s.body[s.start:s.end] }

func (s span) value() (connectors.Value, error) {
	v, err := connectors.ParseJSONRow(s.text())
	if errors.Is(err, connectors.ErrTooManyValues) {
		err = connectors.WithRemedy(err, "check that the stream's records is the path of the list itself")
	}
	return v, err
}

// kind names the value's type for a message.
func (s span) kind() string {
	switch s.body[s.start] {
	case '{':
		return anObject
	case '[':
		return anArray
	case '"':
		return someText
	case 't', 'f':
		return aBoolean
	case 'n':
		return null
	default:
		return aNumber
	}
}

const (
	anObject = "an object"
	anArray  = "an array"
	someText = "text"
	aBoolean = "a boolean"
	aNumber  = "a number"
	null     = "null"
)

// children yields an object's fields, or an array's elements with no names.
func (s span) children() iter.Seq2[string, span] {
	return func(yield func(string, span) bool) {
		// The text is valid, so the decoder cannot fail.
		decoder := connectors.NewJSONDecoder(bytes.NewBuffer(s.text()))
		_, _ = decoder.ReadToken()
		for next := decoder.PeekKind(); next != '}' && next != ']' && next != 0; next = decoder.PeekKind() {
			var name string
			if s.kind() == anObject {
				token, _ := decoder.ReadToken()
				name = token.String()
			}
			child, _ := decoder.ReadValue()
			end := s.start + int(decoder.InputOffset())
			if !yield(name, span{s.body, end - len(child), end}) {
				return
			}
		}
	}
}

func (s span) errorf(format string, args ...any) error {
	before := s.body[:s.start]
	line := 1 + bytes.Count(before, []byte("\n"))
	column := 1 + utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:])
	return fmt.Errorf("line %d, column %d: %w", line, column, fmt.Errorf(format, args...))
}
