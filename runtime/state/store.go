// Package state keeps a flow's positions and operator state on disk.
//
// An entry is found by a [Space] and a key, which is a group followed by a
// member. To list a group is to list the keys that start with it, in the order
// of their bytes. All access goes through a [Chain] of transactions, in
// which each sees the ones before it even while they wait to commit. That lets
// the engine build one batch while the target writes the last.
package state

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/renameio/v2"

	"tap/connectors"
)

const (
	memtableBytes = 8 << 20
	// Pebble counts its memtables against the cache: one that fills, and up to two being flushed or kept.
	cacheBytes = 3*memtableBytes + 16<<20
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
	db     *pebble.DB
	health *health
	dir    string
	format Format
}

// Open opens the store in dir, and makes it if it is missing.
func Open(dir string) (*Store, error) { return OpenOn(vfs.Default, dir) }

// OpenOn is Open through a wrapper of the real file system.
func OpenOn(files vfs.FS, dir string) (*Store, error) {
	health := newHealth(dir)
	format, err := prepare(dir)
	if errors.As(err, new(syscall.Errno)) {
		return nil, health.explainRead(err)
	} else if err != nil {
		return nil, fmt.Errorf("open state: %w", err)
	}
	return open(privateFS{files}, dir, format, health)
}

// Memory is a store's files, kept in memory. They outlast its Close.
type Memory struct{ files vfs.FS }

// NewMemory gives the files of an empty store.
func NewMemory() Memory { return Memory{vfs.NewMem()} }

// Open opens the store, with all that was committed to it.
func (m Memory) Open() (*Store, error) {
	const dir = "memory"
	return open(m.files, dir, CurrentFormat, newHealth(dir))
}

func open(files vfs.FS, dir string, format Format, health *health) (*Store, error) {
	options := &pebble.Options{
		CacheSize:          cacheBytes,
		MemTableSize:       memtableBytes,
		FormatMajorVersion: pebble.FormatColumnarBlocks,
		Logger:             health,
		EventListener:      &pebble.EventListener{BackgroundError: health.abandon, DataCorruption: health.corrupted},
		FS:                 files,
		// An index by join key takes writes all over, so each compaction rewrites most of it. This makes them four times rarer.
		L0CompactionThreshold: 16,
		// Loads write faster than two cores compact, and catch up afterwards.
		L0StopWritesThreshold: 48,
	}
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	options.Levels[0].IndexBlockSize = 128 << 10
	options.Experimental.SpanPolicyFunc = splitBySpace
	store := &Store{health: health, dir: dir, format: format}
	err := health.guard(func() (err error) {
		store.db, err = pebble.Open(dir, options)
		return err
	})
	if err != nil {
		return nil, health.explainRead(err)
	}
	return store, nil
}

// splitBySpace keeps most spaces in files of their own, so that those which a load fills in key order are not rewritten
// along with the others. It goes by six bits of a space's hash, or each flush of a wide flow would make thousands of files.
func splitBySpace(first []byte) (_ pebble.SpanPolicy, end []byte, _ error) {
	prefix := make([]byte, 2)
	copy(prefix, first)
	prefix[1] |= 0b11
	return pebble.SpanPolicy{}, endOf(prefix), nil
}

// Close closes the store. Every transaction must have been sealed. A store that
// has failed may stay locked until the process ends.
func (s *Store) Close() error {
	if s.health.stuck.Load() {
		return nil
	}
	err := s.db.Close()
	if s.Err() == nil {
		return err
	}
	return nil // it would only repeat Err
}

// Size is the disk space that the store takes, in bytes.
func (s *Store) Size() int64 { return int64(s.db.Metrics().DiskSpaceUsage()) }

// Err is the fault of the disk after which the store takes no more writes, or nil.
func (s *Store) Err() error { return s.health.err() }

// Chain starts a sequence of transactions from what has been committed.
func (s *Store) Chain() *Chain { return &Chain{db: s.db, health: s.health} }

// Wipe removes every entry outside one space. No chain may be in use.
func (s *Store) Wipe(keep Space) error {
	batch := s.db.NewBatch()
	return errors.Join(
		batch.DeleteRange([]byte("s"), []byte(keep), nil),
		batch.DeleteRange(prefixEnd(string(keep)), prefixEnd("s"), nil),
		s.health.commit(batch))
}

// prefixEnd is the first key after all those that start with prefix, which
// starts with a byte below 0xFF.
func prefixEnd(prefix string) []byte { return endOf([]byte(prefix)) }

// endOf is prefixEnd in place.
func endOf(end []byte) []byte {
	for end[len(end)-1] == 0xFF {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	return end
}

// privateFS closes the store's files to other users, whatever the umask. They
// hold copies of source rows.
type privateFS struct{ vfs.FS }

func (p privateFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := p.FS.Create(name, category)
	if err != nil {
		return nil, err
	}
	return file, restrict(name, file)
}

func (p privateFS) Lock(name string) (io.Closer, error) {
	lock, err := p.FS.Lock(name)
	if err != nil {
		return nil, err
	}
	return lock, restrict(name, lock)
}

// restrict closes the file if it fails.
func restrict(name string, file io.Closer) error {
	if err := os.Chmod(name, 0o600); err != nil {
		return errors.Join(err, file.Close())
	}
	return nil
}

// Format is the version of everything in a store, the engine's entries included.
type Format int

// CurrentFormat is that of a new store. Package migrate brings an earlier one up to it.
const CurrentFormat Format = 3

// versionFile lies beside Pebble's files, since to open Pebble is to rewrite them.
const versionFile = "VERSION"

// prepare makes the folder of a new store, and refuses one of another format untouched.
func prepare(dir string) (Format, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return 0, err
	}
	text, err := os.ReadFile(filepath.Join(dir, versionFile))
	if errors.Is(err, fs.ErrNotExist) {
		return CurrentFormat, markCurrent(dir)
	} else if err != nil {
		return 0, err
	}
	found := strings.TrimSpace(string(text))
	number, err := strconv.Atoi(found)
	if format := Format(number); err == nil && format >= 1 && format <= CurrentFormat {
		return format, nil
	}
	return 0, connectors.WithRemedy(fmt.Errorf("it has format %.20q, and this tap reads formats up to %d", found, CurrentFormat), "use a newer tap, or reset the flow")
}

func markCurrent(dir string) error {
	return renameio.WriteFile(filepath.Join(dir, versionFile), fmt.Appendln(nil, CurrentFormat), 0o600, renameio.WithTempDir(dir))
}

// Format is that of the store's entries.
func (s *Store) Format() Format { return s.format }

// MarkCurrent says that every entry has been brought to [CurrentFormat].
func (s *Store) MarkCurrent() error {
	if err := markCurrent(s.dir); err != nil {
		return fmt.Errorf("write state: %w", err)
	}
	s.format = CurrentFormat
	return nil
}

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

// Find gives the value of a space's first entry.
func (e Excerpt) Find(space Space) (value []byte, found bool) {
	for _, entry := range e.Entries {
		if space.holds(string(entry.Key)) {
			return entry.Value, true
		}
	}
	return nil, false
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
	// The spaces that flows take excerpts of are as they were in format 2, the first that had any.
	if excerpt.Version > s.format {
		return connectors.WithRemedy(fmt.Errorf("the flow's progress has format %d, and this tap reads format %d", excerpt.Version, s.format), "use a newer tap, or reset the flow")
	}
	batch := s.db.NewBatch()
	for _, entry := range excerpt.Entries {
		_ = batch.Set(entry.Key, entry.Value, nil) // only an indexed batch can fail here
	}
	return s.health.commit(batch)
}
