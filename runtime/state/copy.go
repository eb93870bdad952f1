package state

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"tap/connectors"
)

const (
	lastingPrefix  = "l"
	copyBatchBytes = 4 << 20
)

// Lasting is [Named] for entries that say what a flow has put into its targets.
// They outlast a [Store.Wipe] and a reset, as those rows do.
func Lasting(name string) Space { return lastingPrefix + Named(name)[1:] }

// CopyLasting makes a store in dir that has only the lasting entries.
func (s *Store) CopyLasting(dir string) (err error) {
	copied, err := Open(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, copied.Close()) }()
	entries, err := s.db.NewIter(&pebble.IterOptions{LowerBound: []byte(lastingPrefix), UpperBound: prefixEnd(lastingPrefix)})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, entries.Close()) }()
	for entries.First(); entries.Valid(); {
		batch := copied.db.NewBatch()
		for ; entries.Valid() && batch.Len() < copyBatchBytes; entries.Next() {
			value, err := entries.ValueAndErr()
			if err != nil {
				return err
			}
			_ = batch.Set(entries.Key(), value, nil) // only an indexed batch can fail here
		}
		if err := copied.health.commit(batch); err != nil {
			return err
		}
	}
	return nil
}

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
