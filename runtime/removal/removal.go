// Package removal decides whether to believe a pass that would remove most of a table.
//
// A source with no log shows a delete only by leaving the row out, and so does an
// API that fails quietly, or a file that is being replaced. A [Guard] remembers a
// [Sample] of each table. A pass that lacks most of it is doubted until two more
// passes, spread over some seconds, agree.
package removal

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
)

// defaultPeriod is the least time from a doubted pass to the one that confirms it.
const defaultPeriod = 10 * time.Second

// Store keeps a guard's samples.
type Store interface {
	// Load gives nil before the first Save.
	Load() ([]byte, error)
	// Save replaces the content atomically.
	Save(content []byte) error
}

// Guard judges the passes of one flow, for one goroutine. Doubts are not stored,
// so a new process gathers its evidence afresh.
type Guard struct {
	store   Store
	period  time.Duration
	samples map[string][]uint32
	unsaved bool
	doubts  map[string]doubt
}

// doubt is a run of passes that each lacked most of a table.
type doubt struct {
	passes int
	// rows is the size of the latest, and next is when another would count.
	rows int64
	next time.Time
}

// Verdict is what a pass may do.
type Verdict int

// The verdicts.
const (
	// Believed is for a pass that keeps at least half of the table.
	Believed Verdict = iota
	// Doubted means that nothing may be removed, and that the table must be read again at [Guard.Due].
	Doubted
	// Confirmed is for a pass that ends a doubt by agreeing with it.
	Confirmed
)

// NewGuard takes a store, which may be nil, and a period, which is 10 seconds if zero.
// Samples that cannot be read count as unknown, since the next pass makes new ones.
func NewGuard(store Store, period time.Duration) *Guard {
	g := &Guard{store: store, period: cmp.Or(period, defaultPeriod), doubts: map[string]doubt{}}
	if store != nil {
		if content, err := store.Load(); err == nil && json.Unmarshal(content, &g.samples) != nil {
			g.samples = nil
		}
	}
	if g.samples == nil {
		g.samples = map[string][]uint32{}
	}
	return g
}

// Knows reports whether the guard has a sample of a table.
func (g *Guard) Knows(table string) bool {
	_, known := g.samples[table]
	return known
}

// HasRows reports whether the passes that were believed have left a table any rows.
func (g *Guard) HasRows(table string) bool { return len(g.samples[table]) > 0 }

// Judge takes a pass that has read a whole table. Of a table that the guard does
// not know, only an empty pass is doubted.
func (g *Guard) Judge(table string, pass Sample, now time.Time) Verdict {
	lacksMost := pass.lacksMostOf(g.samples[table]) || pass.Rows == 0 && !g.Knows(table)
	if !lacksMost {
		g.Accept(table, pass)
		return Believed
	}
	d := g.doubts[table]
	if now.Before(d.next) {
		return Doubted
	}
	// A pass that is much shorter again agrees with nothing.
	if d.passes >= 2 && 2*pass.Rows >= d.rows {
		g.Accept(table, pass)
		return Confirmed
	}
	// The second pass comes soon, as it mostly shows that all is well.
	wait := g.period / 5
	if d.passes > 0 {
		wait = g.period - wait
	}
	g.doubts[table] = doubt{passes: d.passes + 1, rows: pass.Rows, next: now.Add(wait)}
	return Doubted
}

// Due is when a doubted table is to be read again, and zero for any other.
func (g *Guard) Due(table string) time.Time { return g.doubts[table].next }

// Accept takes a pass for the whole table, without judging it.
func (g *Guard) Accept(table string, pass Sample) {
	delete(g.doubts, table)
	if !g.Knows(table) || !slices.Equal(g.samples[table], pass.Hashes) {
		g.samples[table] = slices.Clone(pass.Hashes)
		g.unsaved = true
	}
}

// Extend takes a pass that has read only some rows, and removes none.
func (g *Guard) Extend(table string, pass Sample) {
	delete(g.doubts, table)
	if pass.Rows == 0 {
		return
	}
	all := Sample{Hashes: slices.Clone(g.samples[table])}
	for _, hash := range pass.Hashes {
		all.insert(hash)
	}
	g.Accept(table, all)
}

// Save stores the samples, if they have changed.
func (g *Guard) Save() error {
	if g.store == nil || !g.unsaved {
		return nil
	}
	content, _ := json.Marshal(g.samples) // text and numbers always encode
	if err := g.store.Save(content); err != nil {
		return fmt.Errorf("write the samples of the source's keys: %w", err)
	}
	g.unsaved = false
	return nil
}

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
