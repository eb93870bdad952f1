package connectors

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"runtime"
	"testing"
	"time"
)

func TestBinaryFormRoundTrips(t *testing.T) {
	var decoder Decoder
	for _, v := range append(examples(anyValues(3), 1000), skippedReading(t), JSONNull()) {
		data := AppendBinary(nil, v)
		got, err := decoder.Decode(data)
		clear(data)
		if err != nil || !got.Equal(v) {
			t.Fatalf("%s %v came back as %s %v, %v", v.Kind(), v, got.Kind(), got, err)
		}
	}
}

func TestStoredFormsDoNotChange(t *testing.T) {
	v := Object(Record{[]string{"a", "b"}, []Value{Int32(-3), Array([]Value{Text("x"), Instant(time.UnixMicro(1))})}})
	if got, want := hex.EncodeToString(AppendBinary(nil, v)), "0d0802610262"+"04"+"8205"+"0e04"+"060278"+"0b02"; got != want {
		t.Errorf("binary form: got %s, want %s", got, want)
	}
	if got, want := hex.EncodeToString([]byte(id(Int(120), Text("x")))), "068003313200"+"08780001"; got != want {
		t.Errorf("key: got %s, want %s", got, want)
	}
}

func TestDecodedRecordsShareTheirNames(t *testing.T) {
	var decoder Decoder
	data := AppendBinary(nil, Object(Record{[]string{"id"}, []Value{Int(1)}}))
	first, _ := decoder.Decode(data)
	second, _ := decoder.Decode(data)
	if &first.Object().Names[0] != &second.Object().Names[0] {
		t.Error("each record has its own names")
	}
}

func TestCutOrPaddedDataIsRefused(t *testing.T) {
	var decoder Decoder
	for _, v := range examples(anyValues(2), 200) {
		data := AppendBinary(nil, v)
		for size := range data {
			if got, err := decoder.Decode(data[:size]); !errors.Is(err, errDamaged) {
				t.Fatalf("%d bytes of %v read as %v", size, v, got)
			}
		}
		if _, err := decoder.Decode(append(data, 0)); !errors.Is(err, errDamaged) {
			t.Fatalf("a byte after %v was accepted", v)
		}
	}
}

func TestChangedBytesGiveAnErrorOrAUsableValue(t *testing.T) {
	var decoder Decoder
	for _, v := range examples(anyValues(2), 100) {
		data := AppendBinary(nil, v)
		for i := range min(len(data), 40) {
			for _, replacement := range []byte{0, byte(KindObjectID), byte(KindObject), byte(KindAny), 0xFF} {
				changed := bytes.Clone(data)
				changed[i] = replacement
				got, err := decoder.Decode(changed)
				if err != nil {
					continue
				}
				again, err := decoder.Decode(AppendBinary(nil, got))
				if err != nil || again.String() != got.String() || got.Kind() == KindObjectID && len(got.Text()) != 12 {
					t.Fatalf("%x gave the unusable value %v", changed, got)
				}
			}
		}
	}
}

func TestDamagedCountsDoNotExhaustMemory(t *testing.T) {
	data := append(bytes.Repeat(binary.AppendVarint([]byte{byte(KindArray)}, 4000), 1000), make([]byte, 4000)...)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := new(Decoder).Decode(data)
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, errDamaged) || used > 8<<20 {
		t.Errorf("got %v after allocating %d bytes for %d", err, used, len(data))
	}
}
