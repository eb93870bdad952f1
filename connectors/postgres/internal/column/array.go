package column

import (
	"bytes"
	"errors"

	"tap/connectors"
)

var errArray = errors.New("malformed array")

// array reads an array of any number of dimensions. One that does not start at
// index 1 is printed behind its bounds, which only its text can keep. So too
// for the dimensions of an array of JSON, which would pass for its elements' own.
func (d *Decoder) array(f form, cell []byte) (connectors.Value, error) {
	if !bytes.HasPrefix(cell, []byte("{")) || f.kind == connectors.KindAny && bytes.HasPrefix(cell, []byte("{{")) {
		return connectors.Text(d.keep(cell)), nil
	}
	v, _, err := d.elements(f, cell[1:])
	return v, err
}

// elements reads from after an opening brace to after its closing one.
func (d *Decoder) elements(f form, text []byte) (array connectors.Value, rest []byte, err error) {
	var elements []connectors.Value
	for len(text) > 0 && text[0] != '}' {
		var element connectors.Value
		if element, text, err = d.element(f, text); err != nil {
			return array, nil, err
		}
		elements = append(elements, element)
		text = bytes.TrimPrefix(text, []byte(","))
	}
	if len(text) == 0 {
		return array, nil, errArray
	}
	return connectors.Array(elements), text[1:], nil
}

func (d *Decoder) element(f form, text []byte) (v connectors.Value, rest []byte, err error) {
	switch text[0] {
	case '{':
		return d.elements(f, text[1:])
	case '"':
		content, rest := unquote(text[1:])
		v, err = d.scalar(f, content)
		return v, rest, err
	}
	end := bytes.IndexAny(text, ",}")
	if end < 0 {
		return v, nil, errArray
	}
	if string(text[:end]) != "NULL" {
		v, err = d.scalar(f, text[:end])
	}
	return v, text[end:], err
}

// unquote reads from after an opening quote to after its closing one.
func unquote(text []byte) (content, rest []byte) {
	for {
		i := bytes.IndexAny(text, `"\`)
		switch {
		case i < 0 || i == len(text)-1:
			return content, nil
		case text[i] == '"' && content == nil:
			return text[:i], text[i+1:]
		case text[i] == '"':
			return append(content, text[:i]...), text[i+1:]
		}
		content = append(append(content, text[:i]...), text[i+1])
		text = text[i+2:]
	}
}
