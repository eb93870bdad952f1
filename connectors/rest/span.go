package rest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strings"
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
	if syntax, invalid := errors.AsType[*json.SyntaxError](json.Unmarshal(body, new(length))); invalid {
		at := span{body: body, start: max(int(syntax.Offset)-1, 0)}
		if strings.HasSuffix(syntax.Error(), "max depth") {
			return span{}, at.errorf("the response is nested more than %d levels deep", connectors.MaxDepth)
		}
		return span{}, at.errorf("the response is not JSON: %w", syntax)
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

// length decodes any JSON value as the number of its bytes.
type length int

func (l *length) UnmarshalJSON(text []byte) error {
	*l = length(len(text))
	return nil
}

func (s span) text() []byte { return s.body[s.start:s.end] }

func (s span) value() (connectors.Value, error) {
	if err := connectors.CheckJSONValues(s.text(), connectors.MaxRowValues); err != nil {
		return connectors.Null(), connectors.WithRemedy(err, "check that the stream's records is the path of the list itself")
	}
	return connectors.ParseExactJSON(string(s.text()))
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
		decoder := json.NewDecoder(bytes.NewReader(s.text()))
		_, _ = decoder.Token()
		for decoder.More() {
			var name string
			if s.kind() == anObject {
				token, _ := decoder.Token()
				name, _ = token.(string)
			}
			var size length
			_ = decoder.Decode(&size)
			end := s.start + int(decoder.InputOffset())
			if !yield(name, span{s.body, end - int(size), end}) {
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
