package singer

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"tap/connectors"
)

const (
	// maxJSONDepth leaves room for a schema, which takes several levels for each of a record's.
	maxJSONDepth = 4*connectors.MaxDepth + 10
	// maxDigits bounds a number's length and its exponent, so that it can be a key.
	maxDigits = 10_000
)

var errTooDeep = fmt.Errorf("nested more than %d levels deep", connectors.MaxDepth)

// parseExact reads JSON in which a number is an integer or else a decimal with
// its very digits, where [connectors.ParseJSON] would round it to a float. With
// an error comes the offset at which it was found.
func parseExact(data []byte) (v connectors.Value, offset int, err error) {
	if !json.Valid(data) {
		err = json.Unmarshal(data, new(json.RawMessage))
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			offset = max(int(syntax.Offset)-1, 0)
		}
		if strings.HasSuffix(err.Error(), "exceeded max depth") {
			return v, offset, errTooDeep
		}
		return v, offset, fmt.Errorf("invalid JSON: %w", err)
	}
	p := parser{text: string(data)}
	v, err = p.value(0)
	return v, p.at, err
}

// parser walks text that is known to be valid JSON.
type parser struct {
	text string
	at   int
}

// peek skips to the next token that is not a separator.
func (p *parser) peek() byte {
	for c := p.text[p.at]; c <= ' ' || c == ',' || c == ':'; c = p.text[p.at] {
		p.at++
	}
	return p.text[p.at]
}

func (p *parser) value(depth int) (connectors.Value, error) {
	switch first := p.peek(); first {
	case '{', '[':
		if depth >= maxJSONDepth {
			return connectors.Null(), errTooDeep
		}
		return p.nested(first == '{', depth+1)
	case '"':
		text, err := p.quoted()
		return connectors.Text(text), err
	}
	word := p.text[p.at:]
	if end := strings.IndexAny(word, ",]} \t\r\n"); end >= 0 {
		word = word[:end]
	}
	p.at += len(word)
	switch word {
	case "null":
		return connectors.Null(), nil
	case "true", "false":
		return connectors.Bool(word == "true"), nil
	}
	return exactNumber(word)
}

func (p *parser) nested(isObject bool, depth int) (connectors.Value, error) {
	var r connectors.Record
	for p.at++; p.peek() != '}' && p.peek() != ']'; {
		if isObject {
			name, err := p.quoted()
			if err != nil {
				return connectors.Null(), err
			}
			r.Names = append(r.Names, name)
		}
		v, err := p.value(depth)
		if err != nil {
			return v, err
		}
		r.Values = append(r.Values, v)
	}
	if p.at++; !isObject {
		return connectors.Array(r.Values), nil
	}
	sorted := slices.Clone(r.Names)
	slices.Sort(sorted)
	for i := 1; i < len(sorted); i++ {
		if sorted[i] == sorted[i-1] {
			return connectors.Null(), fmt.Errorf("an object has the field %.60q twice", sorted[i])
		}
	}
	return connectors.Object(r), nil
}

func (p *parser) quoted() (string, error) {
	end := p.at
	for {
		end += 1 + strings.IndexByte(p.text[end+1:], '"')
		if backslashes := end - len(strings.TrimRight(p.text[:end], `\`)); backslashes%2 == 0 {
			break
		}
	}
	token := p.text[p.at : end+1]
	if !utf8.ValidString(token) {
		return "", errors.New("invalid JSON: text is not UTF-8")
	}
	p.at = end + 1
	if !strings.Contains(token, `\`) {
		return token[1 : len(token)-1], nil
	}
	var text string
	err := json.Unmarshal([]byte(token), &text)
	return text, err
}

// exactNumber reads a valid JSON number.
func exactNumber(text string) (connectors.Value, error) {
	exponent := "0"
	if e := strings.IndexAny(text, "eE"); e >= 0 {
		exponent = text[e+1:]
	} else if !strings.Contains(text, ".") {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return connectors.Int(n), nil
		}
		if n, err := strconv.ParseUint(text, 10, 64); err == nil {
			return connectors.Uint(n), nil
		}
	}
	if power, err := strconv.Atoi(exponent); err != nil || power > maxDigits || power < -maxDigits || len(text) > maxDigits {
		return connectors.Null(), fmt.Errorf("the number %.20s is out of range", text)
	}
	return connectors.Decimal(text), nil
}

func isJSONNumber(text string) bool {
	return text != "" && strings.Trim(text, "0123456789+-.eE") == "" && json.Valid([]byte(text))
}

// member reads a field of what may not be an object.
func member(v connectors.Value, name string) connectors.Value {
	if v.Kind() != connectors.KindObject {
		return connectors.Null()
	}
	return v.Object().Get(name)
}

// elements reads an array, a lone value as an array of one, and null as none.
func elements(v connectors.Value) []connectors.Value {
	switch v.Kind() {
	case connectors.KindNull:
		return nil
	case connectors.KindArray:
		return v.Array()
	default:
		return []connectors.Value{v}
	}
}

func textArray(texts []string) connectors.Value {
	values := make([]connectors.Value, len(texts))
	for i, text := range texts {
		values[i] = connectors.Text(text)
	}
	return connectors.Array(values)
}

// object builds a JSON object whose fields keep their order.
type object connectors.Record

func (o *object) add(name string, v connectors.Value) *object {
	o.Names, o.Values = append(o.Names, name), append(o.Values, v)
	return o
}

func (o *object) text(name, text string) *object { return o.add(name, connectors.Text(text)) }

func (o *object) value() connectors.Value { return connectors.Object(connectors.Record(*o)) }

// excerpt shows a value in a message.
func excerpt(v connectors.Value) string { return fmt.Sprintf("%.60s", connectors.AppendJSON(nil, v)) }
