package column

import (
	"bytes"
	"compress/flate"
	"compress/zlib"
	"errors"
	"io"
)

// Inflate unpacks a logged value of one of MariaDB's COMPRESSED columns.
func Inflate(logged any) (any, error) {
	var stored []byte
	switch logged := logged.(type) {
	case string:
		stored = []byte(logged)
	case []byte:
		stored = logged
	}
	if len(stored) == 0 {
		return logged, nil
	}
	// The first byte has the method, whether zlib's wrapper is left out, and the size of a length.
	const methodZlib, unwrapped = 8, 0x08
	method, start := stored[0]>>4, 1+int(stored[0]&0x07)
	switch {
	case method == 0:
		return stored[1:], nil
	case method != methodZlib || start > len(stored):
		return nil, errors.New("a value is compressed in an unknown way")
	case stored[0]&unwrapped != 0:
		return io.ReadAll(flate.NewReader(bytes.NewReader(stored[start:])))
	}
	wrapped, err := zlib.NewReader(bytes.NewReader(stored[start:]))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(wrapped)
}
