package state

import (
	"errors"
	"slices"

	"tap/connectors"
)

// Pack is the stored form of a list of values.
func Pack(values ...connectors.Value) []byte {
	return connectors.AppendBinary(make([]byte, 0, 256), connectors.Array(values))
}

// Packer is [Pack] for many entries, with fewer allocations. The zero Packer is ready for use by one goroutine.
type Packer struct {
	// slab is shared by entries, which live only until their transaction commits.
	slab []byte
}

// Pack is the stored form of a list of values.
func (p *Packer) Pack(values ...connectors.Value) []byte {
	const slabBytes, usualEntry = 256 << 10, 4 << 10
	if cap(p.slab) < usualEntry {
		p.slab = make([]byte, 0, slabBytes)
	}
	packed := connectors.AppendBinary(p.slab, connectors.Array(values))
	p.slab = packed[len(packed):]
	return slices.Clip(packed)
}

// Unpack reads what [Pack] stored. If that is damaged, or does not start with
// values of the given kinds, it spoils the transaction and returns false.
func (t *Txn) Unpack(data []byte, kinds ...connectors.Kind) ([]connectors.Value, bool) {
	list, err := t.decoder.Decode(data)
	if err == nil && list.Kind() != connectors.KindArray {
		err = errors.New("an entry is not a list of values")
	}
	if err != nil {
		t.Fail(err)
		return nil, false
	}
	return list.Array(), t.Expect(list.Array(), kinds...)
}

// Expect spoils the transaction and returns false, unless stored values start
// with the given kinds.
func (t *Txn) Expect(values []connectors.Value, kinds ...connectors.Kind) bool {
	for i, kind := range kinds {
		if i >= len(values) || values[i].Kind() != kind {
			t.Fail(errors.New("an entry is damaged"))
			return false
		}
	}
	return true
}

// GetValues reads and unpacks an entry.
func (t *Txn) GetValues(space Space, group, member string, kinds ...connectors.Kind) ([]connectors.Value, bool) {
	data, ok := t.peek(space, group+member)
	if !ok {
		return nil, false
	}
	return t.Unpack(data, kinds...)
}
