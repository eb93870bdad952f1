package removal

import (
	"slices"

	"github.com/cespare/xxhash/v2"
)

// sampleSize keeps an estimate of one half within about five points.
const sampleSize = 128

// Sample stands for a set of rows of any size. It has the lowest hashes of their
// keys, so two samples of one table pick the same rows. The zero Sample is empty.
type Sample struct {
	// Rows counts the calls of Add.
	Rows   int64    `json:"rows,omitempty"`
	Hashes []uint32 `json:"hashes,omitempty"`
}

// Add notes the row that has this id.
func (s *Sample) Add(id string) {
	s.Rows++
	s.insert(uint32(xxhash.Sum64String(id)))
}

func (s *Sample) insert(hash uint32) {
	if !s.covers(hash) {
		return
	}
	if i, found := slices.BinarySearch(s.Hashes, hash); !found {
		s.Hashes = slices.Insert(s.Hashes, i, hash)
		s.Hashes = s.Hashes[:min(len(s.Hashes), sampleSize)]
	}
}

// covers reports whether the sample would have a row with this hash, if the set did.
func (s *Sample) covers(hash uint32) bool {
	return len(s.Hashes) < sampleSize || hash <= s.Hashes[len(s.Hashes)-1]
}

// lacksMostOf reports whether more than half of an earlier set's rows are not in this one.
func (s *Sample) lacksMostOf(earlier []uint32) bool {
	compared, missing := 0, 0
	for _, hash := range earlier {
		if !s.covers(hash) {
			break
		}
		compared++
		if _, found := slices.BinarySearch(s.Hashes, hash); !found {
			missing++
		}
	}
	return 2*missing > compared
}
