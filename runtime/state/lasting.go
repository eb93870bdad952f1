package state

import (
	"errors"

	"github.com/cockroachdb/pebble/v2"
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
