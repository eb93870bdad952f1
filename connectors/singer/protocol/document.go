package protocol

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"

	"tap/connectors"
	"tap/internal/decode"
)

// maxDocumentValues leaves room for a catalog of some 300,000 fields.
const maxDocumentValues = 4_000_000

// document is a catalog or a state, with the name that its errors start with.
type document struct {
	name string
	data []byte
}

// ReadJSON reads a config, or a state whose shape only its tap knows, and checks
// its size and syntax. Errors start with the path and the line.
func ReadJSON(path string) (json.RawMessage, error) {
	data, err := readDocument(path)
	if err != nil {
		return nil, err
	}
	d, err := newDocument(path, data)
	return d.data, err
}

func readDocument(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, MaxBytes+1))
}

// newDocument decodes data, and checks its size and syntax.
func newDocument(name string, data []byte) (document, error) {
	if len(data) > MaxBytes {
		return document{name: name}, fmt.Errorf("%s is larger than %d MB", name, MaxBytes>>20)
	}
	d := document{name, decode.Bytes(data)}
	_, err := parseWithin(d.data, maxDocumentValues)
	if fault, ok := errors.AsType[*connectors.JSONError](err); ok {
		return d, d.errorAt(fault.Offset, err)
	}
	return d, nil
}

func (d document) errorAt(offset int, err error) error {
	return fmt.Errorf("%s, line %d: %w", d.name, 1+bytes.Count(d.data[:min(offset, len(d.data))], []byte("\n")), err)
}

// partError is a fault at an offset in a part of a document.
type partError struct {
	part   []byte
	offset int
	error
}

// locate puts the document's name and the line before an error that wraps a partError.
func (d document) locate(err error) error {
	found, _ := errors.AsType[partError](err)
	return d.errorAt(max(bytes.Index(d.data, found.part), 0)+found.offset, err)
}

// unmarshal reads a part of a document, and words a mismatch for the user.
func unmarshal(what string, part []byte, into any) error {
	err := json.Unmarshal(part, into)
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return err
	}
	if mismatch.Field != "" {
		what = fmt.Sprintf("%q", mismatch.Field)
	}
	wanted := map[reflect.Kind]string{reflect.Bool: "true or false", reflect.String: "text", reflect.Slice: "a list"}[mismatch.Type.Kind()]
	if mismatch.Type == reflect.TypeFor[names]() {
		wanted = "a list of names"
	} else if wanted == "" {
		wanted = "an object"
	}
	return partError{part, max(int(mismatch.Offset)-1, 0), fmt.Errorf("%s must be %s, and is a JSON %s", what, wanted, mismatch.Value)}
}

// names is a list of fields, which some taps write as a lone name.
type names []string

func (n *names) UnmarshalJSON(data []byte) error {
	var lone string
	if json.Unmarshal(data, &lone) != nil {
		if json.Unmarshal(data, (*[]string)(n)) != nil {
			return &json.UnmarshalTypeError{Value: "value of another shape", Type: reflect.TypeFor[names]()}
		}
	} else if lone != "" {
		*n = names{lone}
	}
	return nil
}
