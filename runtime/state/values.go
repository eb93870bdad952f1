package state

import (
	"encoding/json"
	"errors"
	"slices"

	"tap/connectors"
)

// Pack is the stored form of a list of values.
func Pack(values ...connectors.Value) []byte {
	return connectors.AppendList(make([]byte, 0, 256), values)
}

// codec is what one goroutine packs and unpacks entries with.
type codec struct {
	decoder connectors.Decoder
	// slab is shared by entries, which live only until their transaction commits.
	slab []byte
}

// Pack is [Pack] with fewer allocations, for an entry of the transaction.
func (c *codec) Pack(values ...connectors.Value) []byte {
	const slabBytes, usualEntry = 64 << 10, 1 << 10
	if cap(c.slab) < usualEntry {
		c.slab = make([]byte, 0, slabBytes)
	}
	packed := connectors.AppendList(c.slab, values)
	c.slab = packed[len(packed):]
	return slices.Clip(packed)
}

// Unpack reads what [Pack] stored. If that is damaged, or does not start with
// values of the given kinds, it spoils the transaction and returns false.
func (t *Txn) Unpack(data []byte, kinds ...connectors.Kind) ([]connectors.Value, bool) {
	return t.UnpackText(string(data), kinds...)
}

// UnpackText is Unpack with no copy. The values share data's memory.
func (t *Txn) UnpackText(data string, kinds ...connectors.Kind) ([]connectors.Value, bool) {
	values, err := t.decoder.DecodeList(data)
	t.Fail(err)
	return values, err == nil && t.Expect(values, kinds...)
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
	data, ok := t.Peek(space, group, member)
	if !ok {
		return nil, false
	}
	return t.Unpack(data, kinds...)
}

// Load reads an entry that is JSON, and reports whether it exists.
func Load[T any](txn *Txn, space Space, name string) (entry T, found bool) {
	data, found := txn.Get(space, "", name)
	if found {
		txn.Fail(json.Unmarshal(data, &entry))
	}
	return entry, found
}

// LoadAll reads every entry of a space whose entries are JSON.
func LoadAll[T any](txn *Txn, space Space) (entries []T) {
	for _, data := range txn.Scan(space, "", "") {
		var entry T
		txn.Fail(json.Unmarshal(data, &entry))
		entries = append(entries, entry)
	}
	return entries
}

// List is [LoadAll] on what a store has committed. It may be called while a chain is in use.
func List[T any](store *Store, space Space) ([]T, error) {
	txn := store.Chain().Begin()
	entries := LoadAll[T](txn, space)
	return entries, txn.Seal()
}

// Save stores an entry as JSON.
func Save[T any](txn *Txn, space Space, name string, entry T) {
	data, err := json.Marshal(entry)
	txn.Fail(err)
	txn.Set(space, "", name, data)
}

// Update runs change in a transaction of its own, outside any chain.
func (s *Store) Update(change func(*Txn) error) error {
	txn := s.Chain().Begin()
	err := change(txn)
	if sealErr := txn.Seal(); sealErr != nil {
		return sealErr
	}
	if err != nil {
		return err
	}
	return txn.Commit()
}
