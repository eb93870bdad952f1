package connectors

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// MaxDepth is the deepest nesting of objects and arrays that is accepted.
const MaxDepth = 200

// MaxRowValues is the most values that one row of JSON text may have. A parsed
// value takes some fifty times the two bytes that can spell it, so a limit on
// bytes does not bound memory.
const MaxRowValues = 1_000_000

// ErrTooDeep is the cause for nesting past [MaxDepth].
var ErrTooDeep = fmt.Errorf("nested more than %d levels deep", MaxDepth)

// ErrTooManyValues is wrapped by the error for text past [JSONRules.MaxValues].
var ErrTooManyValues = errors.New("the JSON has more than the limit")

// ParseJSON reads one JSON value, keeping the order of fields. A number with a
// fraction or an exponent is a float, and any other is an exact integer. Of two
// fields with one name, the last value counts.
func ParseJSON(text string) (Value, error) {
	return JSONRules{Number: roundedNumber}.Parse([]byte(text))
}

// ParseExactJSON is [ParseJSON], except that a number which a float would round
// is a decimal.
func ParseExactJSON(text string) (Value, error) {
	return JSONRules{Number: exactNumber}.Parse([]byte(text))
}

// ParseJSONRow is [ParseExactJSON] within [MaxRowValues].
func ParseJSONRow(text []byte) (Value, error) {
	return JSONRules{Number: exactNumber, MaxValues: MaxRowValues}.Parse(text)
}

// InJSONColumn takes what was parsed as the whole value of a JSON column, so that null is [JSONNull].
func InJSONColumn(v Value, err error) (Value, error) {
	if err == nil && v.IsNull() {
		return JSONNull(), nil
	}
	return v, err
}

// JSONRules says how JSON text becomes a value.
type JSONRules struct {
	// Number types the text of a valid number.
	Number func(text string) (Value, error)
	// MaxDepth is zero for the package's own.
	MaxDepth int
	// MaxValues bounds the fields and elements at all depths, unless it is zero.
	MaxValues int
	// Strict refuses a repeated name, and text that is not UTF-8.
	Strict bool
}

// JSONError is a fault in JSON text.
type JSONError struct {
	Cause error
	// Offset is the byte at which it was found. Path leads to the value there, if the fault is one of syntax.
	Offset int
	Path   []string
}

func (e *JSONError) Error() string {
	if errors.Is(e.Cause, ErrTooManyValues) {
		return e.Cause.Error()
	}
	return "invalid JSON: " + e.Cause.Error()
}

func (e *JSONError) Unwrap() error { return e.Cause }

// NewJSONDecoder reads JSON as APIs and databases write it, with repeated names
// and escapes for half of a surrogate pair. It leaves UTF-8 unchecked.
func NewJSONDecoder(r io.Reader) *jsontext.Decoder {
	return jsontext.NewDecoder(r, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// ExplainJSON words and places an error that arose while decoder was read.
func ExplainJSON(decoder *jsontext.Decoder, err error) *JSONError {
	fault := &JSONError{Cause: err, Offset: int(decoder.InputOffset())}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		fault = &JSONError{syntax.Err, int(syntax.ByteOffset), slices.Collect(syntax.JSONPointer.Tokens())}
	}
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		fault.Cause = errors.New("the text ends too early")
	case errors.Is(err, jsontext.ErrDuplicateName):
		fault.Cause = fmt.Errorf("an object has the field %.60q twice", fault.Path[len(fault.Path)-1])
	case fault.Cause.Error() == "exceeded max depth":
		fault.Cause = ErrTooDeep
	}
	return fault
}

// Parse reads one value, which shares no memory with text. An error is a [*JSONError].
func (r JSONRules) Parse(text []byte) (Value, error) {
	p := jsonParsers.Get().(*jsonParser)
	p.JSONRules, p.text, p.count = r, text, 0
	p.decoder.Reset(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(!r.Strict), jsontext.AllowInvalidUTF8(true))
	v, err := p.value(0)
	if err != nil {
		return Value{}, ExplainJSON(&p.decoder, err)
	}
	if rest := bytes.TrimLeft(text[p.decoder.InputOffset():], " \t\r\n"); len(rest) > 0 {
		return Value{}, &JSONError{Cause: errors.New("more text follows the value"), Offset: len(text) - len(rest)}
	}
	const mostKept = 64 << 10 // a parser holds on to its last text
	if len(text) <= mostKept {
		jsonParsers.Put(p)
	}
	return v, nil
}

var jsonParsers = sync.Pool{New: func() any { return new(jsonParser) }}

type jsonParser struct {
	JSONRules
	decoder jsontext.Decoder
	text    []byte
	count   int
	// open has the fields and elements so far of every unfinished object and
	// array, so that each is allocated once, at its size.
	open Record
}

func (p *jsonParser) value(depth int) (Value, error) {
	start := p.decoder.InputOffset()
	token, err := p.decoder.ReadToken()
	if err != nil {
		return Value{}, err
	}
	switch kind := token.Kind(); kind {
	case '"':
		if p.Strict && !utf8.Valid(p.text[start:p.decoder.InputOffset()]) {
			return Value{}, errors.New("text is not UTF-8")
		}
		return Text(token.String()), nil
	case '0':
		return p.Number(token.String())
	case 't', 'f':
		return Bool(kind == 't'), nil
	case '{', '[':
		if depth >= cmp.Or(p.MaxDepth, MaxDepth) {
			return Value{}, ErrTooDeep
		}
		return p.nested(kind == '{', depth+1)
	default:
		return Null(), nil
	}
}

func (p *jsonParser) nested(isObject bool, depth int) (Value, error) {
	firstName, firstValue := len(p.open.Names), len(p.open.Values)
	for next := p.decoder.PeekKind(); next != '}' && next != ']'; next = p.decoder.PeekKind() {
		p.count++
		if p.MaxValues > 0 && p.count > p.MaxValues {
			return Value{}, fmt.Errorf("%w of %d fields and elements", ErrTooManyValues, p.MaxValues)
		}
		if isObject {
			name, err := p.value(depth)
			if err != nil {
				return Value{}, err
			}
			p.open.Names = append(p.open.Names, name.text)
		}
		v, err := p.value(depth)
		if err != nil {
			return Value{}, err
		}
		p.open.Values = append(p.open.Values, v)
	}
	if _, err := p.decoder.ReadToken(); err != nil {
		return Value{}, err
	}
	r := Record{popFrom(&p.open.Names, firstName), popFrom(&p.open.Values, firstValue)}
	switch {
	case !isObject:
		return Array(r.Values), nil
	case p.Strict:
		return Object(r), nil
	default:
		return Object(withoutRepeats(r)), nil
	}
}

func popFrom[T any](stack *[]T, first int) []T {
	top := append([]T(nil), (*stack)[first:]...)
	*stack = slices.Delete(*stack, first, len(*stack))
	return slices.Clip(top)
}

// withoutRepeats overwrites r, giving each name its first place and its last value.
func withoutRepeats(r Record) Record {
	places := map[string]int{}
	for i, name := range r.Names {
		place, seen := places[name]
		if !seen {
			place = len(places)
			places[name] = place
		}
		r.Names[place], r.Values[place] = name, r.Values[i]
	}
	return Record{r.Names[:len(places)], r.Values[:len(places)]}
}

func roundedNumber(text string) (Value, error) { return parseJSONNumber(text, false) }

func exactNumber(text string) (Value, error) { return parseJSONNumber(text, true) }

func parseJSONNumber(text string, exact bool) (Value, error) {
	if strings.ContainsAny(text, ".eE") {
		if f, err := strconv.ParseFloat(text, 64); err == nil && (!exact || spells(f, text)) {
			return Float(f), nil
		}
	} else if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		if n == int64(int32(n)) {
			return Int32(int32(n)), nil
		}
		return Int(n), nil
	} else if n, err := strconv.ParseUint(text, 10, 64); err == nil {
		return Uint(n), nil
	}
	// A key has 16 bits for the position of the decimal point.
	if _, point := significantDigits([]byte(strings.TrimPrefix(text, "-"))); point != int(int16(point)) {
		return Value{}, fmt.Errorf("the number %.20s is out of range", text)
	}
	return Decimal(text), nil
}

// spells reports whether the shortest spelling of f has the value of text.
func spells(f float64, text string) bool {
	return bytes.Equal(appendNumberKey(nil, strconv.AppendFloat(nil, f, 'e', -1, 64)), appendNumberKey(nil, []byte(text)))
}
