// Package decode turns the bytes of a script, a catalog or a data file into
// UTF-8. A byte-order mark names the encoding, and is dropped.
package decode

import (
	"bytes"
	"io"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Reader decodes r, which is in unmarked unless it has a byte-order mark. With
// [encoding.Nop], invalid UTF-8 is passed on, for a parser to report with its line.
func Reader(r io.Reader, unmarked encoding.Encoding) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(unmarked.NewDecoder()))
}

// UTF8 is [Reader] for text that is UTF-8 unless it has a byte-order mark.
func UTF8(r io.Reader) io.Reader { return Reader(r, encoding.Nop) }

// Bytes is [UTF8] for text in memory.
func Bytes(data []byte) []byte {
	text := bytes.NewBuffer(make([]byte, 0, len(data)+bytes.MinRead))
	_, _ = text.ReadFrom(UTF8(bytes.NewReader(data))) // neither memory nor these decoders fail
	return text.Bytes()
}
