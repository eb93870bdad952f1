package deliver

import (
	"reflect"
	"slices"
)

// Ledger stores a flow's [Ownership]. Unlike its progress, that outlasts a reset.
type Ledger interface {
	// Load gives nil before the first Save.
	Load() ([]byte, error)
	// Save replaces the content atomically and durably.
	Save(content []byte) error
}

// MemoryLedger is a [Ledger] that is its own content.
type MemoryLedger []byte

// Load implements [Ledger].
func (l *MemoryLedger) Load() ([]byte, error) { return *l, nil }

// Save implements [Ledger].
func (l *MemoryLedger) Save(content []byte) error {
	*l = content
	return nil
}

// Changes gives the entries in which a later version of the ledger differs, so
// that engines which write different tables can start from one ledger.
func (l MemoryLedger) Changes(later MemoryLedger) (MemoryLedger, error) {
	return combine(l, later, func(before, after *Ownership) {
		before.Tables = slices.DeleteFunc(after.Tables, func(e *Entry) bool { return reflect.DeepEqual(e, before.Find(e.Table)) })
		before.Baselines = after.Baselines.Since(before.Baselines)
	})
}

// With gives the ledger after some [MemoryLedger.Changes].
func (l MemoryLedger) With(changes MemoryLedger) (MemoryLedger, error) {
	return combine(l, changes, func(all, changed *Ownership) {
		for _, entry := range changed.Tables {
			*all.Enter(entry.Table) = *entry
		}
		all.Baselines = all.Baselines.With(changed.Baselines)
	})
}

// combine gives what edit makes of the first ledger.
func combine(a, b MemoryLedger, edit func(first, second *Ownership)) (MemoryLedger, error) {
	first, err := LoadOwnership(&a)
	if err != nil {
		return nil, err
	}
	second, err := LoadOwnership(&b)
	if err != nil {
		return nil, err
	}
	edit(first, second)
	err = first.Save()
	return a, err
}
