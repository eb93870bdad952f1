// Package state keeps a flow's positions and operator state on disk.
//
// An entry is found by a [Space], a group and a member. A group is listed in
// the order of its members' bytes; within a space, no group's name may be a
// prefix of another's. All access goes through a [Chain] of transactions, in
// which each sees the ones before it even while they wait to commit. That lets
// the engine build one batch while the target writes the last.
package state

import (
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	cacheBytes    = 64 << 20
	memtableBytes = 32 << 20
)

// Space is the key prefix that sets one kind of entry apart.
type Space string

// Named gives the space of a name, which must stay the same across versions.
func Named(name string) Space {
	sum := sha256.Sum256([]byte(name))
	return Space("s" + string(sum[:8]))
}

// Store is an open state folder. One process opens it at a time.
type Store struct {
	db *pebble.DB
}

// Open opens the store in dir, and makes it if it is missing.
func Open(dir string) (*Store, error) {
	if err := prepare(dir); err != nil {
		return nil, fmt.Errorf("open state: %w", err)
	}
	options := &pebble.Options{
		CacheSize:          cacheBytes,
		MemTableSize:       memtableBytes,
		FormatMajorVersion: pebble.FormatColumnarBlocks,
		Logger:             quietLogger{},
		FS:                 privateFS{vfs.Default},
		// Loads write faster than two cores compact, and catch up afterwards.
		L0StopWritesThreshold: 48,
	}
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	db, err := pebble.Open(dir, options)
	if err != nil {
		return nil, fmt.Errorf("open state: %w", err)
	}
	return &Store{db}, nil
}

// Close closes the store. Every transaction must have been sealed.
func (s *Store) Close() error { return s.db.Close() }

// Chain starts a sequence of transactions from what has been committed.
func (s *Store) Chain() *Chain { return &Chain{db: s.db} }

// Wipe removes every entry outside one space. No chain may be in use.
func (s *Store) Wipe(keep Space) error {
	batch := s.db.NewBatch()
	return errors.Join(
		batch.DeleteRange([]byte("s"), []byte(keep), nil),
		batch.DeleteRange(prefixEnd(string(keep)), prefixEnd("s"), nil),
		batch.Commit(pebble.Sync), batch.Close())
}

// prefixEnd is the first key after all those that start with prefix, which
// starts with a byte below 0xFF.
func prefixEnd(prefix string) []byte {
	end := []byte(prefix)
	for end[len(end)-1] == 0xFF {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	return end
}

// quietLogger drops Pebble's chatter. A fault that it cannot go on from ends
// the process, whose stderr is the flow's log.
type quietLogger struct{}

func (quietLogger) Infof(string, ...any) {}

func (quietLogger) Errorf(format string, args ...any) {
	pebble.DefaultLogger.Errorf("state store: "+format, args...)
}

func (quietLogger) Fatalf(format string, args ...any) {
	pebble.DefaultLogger.Fatalf("state store: "+format, args...)
}
