package engine

import (
	"reflect"
	"slices"
)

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
	return combine(l, later, func(before, after *ownership) {
		before.Tables = slices.DeleteFunc(after.Tables, func(d *deed) bool { return reflect.DeepEqual(d, before.deed(d.Table)) })
		before.Baselines = after.Baselines.since(before.Baselines)
	})
}

// With gives the ledger after some [MemoryLedger.Changes].
func (l MemoryLedger) With(changes MemoryLedger) (MemoryLedger, error) {
	return combine(l, changes, func(all, changed *ownership) {
		for _, d := range changed.Tables {
			*all.deed(d.Table) = *d
		}
		all.Baselines = all.Baselines.with(changed.Baselines)
	})
}

// combine gives what edit makes of the first ledger.
func combine(a, b MemoryLedger, edit func(first, second *ownership)) (result MemoryLedger, err error) {
	first, err := loadOwnership(&a)
	if err != nil {
		return nil, err
	}
	second, err := loadOwnership(&b)
	if err != nil {
		return nil, err
	}
	edit(first, second)
	err = first.save(&result)
	return result, err
}
