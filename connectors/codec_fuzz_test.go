package connectors

import (
	"bytes"
	"errors"
	"testing"
)

func FuzzStoredBytesGiveAnErrorOrAUsableValue(f *testing.F) {
	for _, v := range append(examples(anyValues(2), 30), Decimal("-1.50E+3"), BSON(0x11, make([]byte, 8))) {
		f.Add(AppendBinary(nil, v))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var decoder Decoder
		v, err := decoder.Decode(data)
		if err != nil {
			return
		}
		again, err := decoder.Decode(AppendBinary(nil, v))
		if err != nil || !again.Equal(v) || again.String() != v.String() || id(again) != id(v) || !bytes.Equal(AppendJSON(nil, again), AppendJSON(nil, v)) {
			t.Fatalf("%v was stored again as %v, %v", v, again, err)
		}
	})
}

func TestEndlessNestingDoesNotExhaustTheStack(t *testing.T) {
	data := append(bytes.Repeat([]byte{byte(KindArray), 2}, 4<<20), byte(KindNull))
	if _, err := new(Decoder).Decode(data); !errors.Is(err, errDamaged) {
		t.Errorf("got %v", err)
	}
}
