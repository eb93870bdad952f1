package state

import "encoding/json"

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
