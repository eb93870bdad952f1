package connectors

import "testing"

func TestBSONValuesHaveReadableText(t *testing.T) {
	const id = "\x00\x11\x22\x33\x44\x55\x66\x77\x88\x99\xaa\xbb\xcc\xdd\xee\xff"
	for want, v := range map[string]Value{
		"00112233-4455-6677-8899-aabbccddeeff":                             BSON(0x05, []byte(uuidHeader+id)),
		`{"$binary":{"base64":"ABEiM0RVZneImaq7zN3u/w==","subType":"03"}}`: BSON(0x05, []byte("\x10\x00\x00\x00\x03"+id)),
		`{"$binary":{"base64":"AQ==","subType":"04"}}`:                     BSON(0x05, []byte("\x01\x00\x00\x00\x04\x01")),
		`{"$timestamp":{"t":2,"i":1}}`:                                     BSON(0x11, []byte("\x01\x00\x00\x00\x02\x00\x00\x00")),
		`{"$regularExpression":{"pattern":"a.","options":"i"}}`:            BSON(0x0B, []byte("a.\x00i\x00")),
		"AgAAAP8A": BSON(0x02, []byte("\x02\x00\x00\x00\xff\x00")),
		"/wAA":     BSON(0x0B, []byte("\xff\x00\x00")),
	} {
		if got := v.String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
