package lookup

import (
	"encoding/binary"
	"hash/maphash"
	"strings"
	"sync"

	"tap/runtime/state"
)

const (
	cacheShards = 16
	// generationBytes is half of what a shard holds.
	generationBytes = 256 << 10
	entryOverhead   = 24
)

// Cache keeps the listings of the join keys that were used lately. The joins of one chain of
// transactions share it. The zero Cache is ready, and safe for concurrent use.
//
// The rows stay packed, in a few large strings: to unpack one costs less than to
// fetch it from all over the heap, and the collector has nothing to scan.
type Cache struct{ shards [cacheShards]cacheShard }

type cacheShard struct {
	sync.Mutex
	// recent becomes older once it is full, and what older had is then dropped.
	recent, older *generation
}

type generation struct {
	// text has each entry's space, join key and listing, the last two with their sizes. starts finds one by the hash of the first two.
	text   strings.Builder
	starts map[uint64]uint32
}

type cacheKey struct {
	rows    state.Space
	joinKey string
}

var cacheSeed = maphash.MakeSeed()

func (c *Cache) shardOf(key cacheKey) (*cacheShard, uint64) {
	hash := maphash.Comparable(cacheSeed, key)
	return &c.shards[hash%cacheShards], hash
}

// listing calls read if the key is not cached.
func (c *Cache) listing(key cacheKey, read func() listing) listing {
	shard, hash := c.shardOf(key)
	shard.Lock()
	found, isRecent := shard.recent.get(hash, key)
	isCached := isRecent
	if !isRecent {
		found, isCached = shard.older.get(hash, key)
	}
	shard.Unlock()
	if !isCached {
		found = read()
	}
	if !isRecent && len(found) < generationBytes {
		shard.add(hash, key, found)
	}
	return found
}

func (g *generation) get(hash uint64, key cacheKey) (listing, bool) {
	if g == nil {
		return "", false
	}
	start, isListed := g.starts[hash]
	entry, isOfSpace := strings.CutPrefix(g.text.String()[start:], string(key.rows))
	if !isListed || !isOfSpace {
		return "", false
	}
	joinKey, rest := cutSized(entry)
	found, _ := cutSized(rest)
	return listing(found), joinKey == key.joinKey
}

func (s *cacheShard) add(hash uint64, key cacheKey, found listing) {
	s.Lock()
	defer s.Unlock()
	if s.recent == nil || s.recent.text.Len()+entryOverhead*len(s.recent.starts) > generationBytes {
		s.recent, s.older = &generation{starts: map[uint64]uint32{}}, s.recent
	}
	entry := appendSized(appendSized(append(make([]byte, 0, 256), key.rows...), key.joinKey), found)
	s.recent.starts[hash] = uint32(s.recent.text.Len())
	s.recent.text.Write(entry)
}

func (c *Cache) forget(key cacheKey) {
	shard, hash := c.shardOf(key)
	shard.Lock()
	defer shard.Unlock()
	for _, g := range []*generation{shard.recent, shard.older} {
		if g != nil {
			delete(g.starts, hash)
		}
	}
}

// listing is the first rows under a join key as they are stored, each with its size. In a ranked lookup, each is followed by its rank.
type listing string

func appendSized[T ~string | ~[]byte](dst []byte, part T) []byte {
	return append(binary.LittleEndian.AppendUint32(dst, uint32(len(part))), part...)
}

func cutSized[T ~string](text T) (part string, rest T) {
	const sizeBytes = 4
	end := sizeBytes + binary.LittleEndian.Uint32([]byte(text[:sizeBytes]))
	return string(text[sizeBytes:end]), text[end:]
}
