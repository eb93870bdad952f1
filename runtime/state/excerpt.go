package state

import (
	"bytes"
	"errors"
	"fmt"

	"tap/connectors"
)

// Excerpt is all that some spaces held at one moment, for another store to take in.
type Excerpt struct {
	Version Format         `json:"version"`
	Entries []excerptEntry `json:"entries"`
}

// excerptEntry is bytes, as neither a key nor a value need be text.
type excerptEntry struct {
	Key   []byte `json:"k"`
	Value []byte `json:"v"`
}

// Excerpt copies what is committed in the spaces. It may be called while a chain is in use.
func (s *Store) Excerpt(spaces ...Space) (Excerpt, error) {
	excerpt := Excerpt{Version: s.format}
	// One iterator sees one moment, whatever its bounds.
	iterator, err := s.db.NewIter(nil)
	if err != nil {
		return excerpt, fmt.Errorf("read state: %w", err)
	}
	for _, space := range spaces {
		iterator.SetBounds([]byte(space), prefixEnd(string(space)))
		for iterator.First(); iterator.Valid(); iterator.Next() {
			value, valueErr := iterator.ValueAndErr()
			err = errors.Join(err, valueErr)
			excerpt.Entries = append(excerpt.Entries, excerptEntry{bytes.Clone(iterator.Key()), bytes.Clone(value)})
		}
		err = errors.Join(err, iterator.Error())
	}
	if err = errors.Join(err, iterator.Close()); err != nil {
		return excerpt, fmt.Errorf("read state: %w", err)
	}
	return excerpt, nil
}

// Size is the bytes in the excerpt's entries.
func (e Excerpt) Size() (bytes int) {
	for _, entry := range e.Entries {
		bytes += len(entry.Key) + len(entry.Value)
	}
	return bytes
}

// Insert commits an excerpt's entries. No chain may be in use.
func (s *Store) Insert(excerpt Excerpt) error {
	if excerpt.Version != s.format {
		return connectors.WithRemedy(fmt.Errorf("the flow's progress has format %d, and this tap reads format %d", excerpt.Version, s.format), "use a newer tap, or reset the flow")
	}
	batch := s.db.NewBatch()
	for _, entry := range excerpt.Entries {
		_ = batch.Set(entry.Key, entry.Value, nil) // only an indexed batch can fail here
	}
	return s.health.commit(batch)
}
