package engine

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"time"

	"tap/connectors"
	"tap/runtime/state"
)

// A row that would stop the flow is set aside instead, while there is room under
// the flow's limit. Its entry commits with the position that passes it, and goes
// when the row next comes by.
const (
	asideSpace   = "set aside"
	retriesSpace = "retries"
)

// RowError is a row that has been set aside.
type RowError struct {
	// Table is the source table, as "DB.table", and Key the row's, as `id=7`.
	Table string `json:"table"`
	Key   string `json:"key"`
	// Cause starts with the node or the target that rejected the row.
	Cause string    `json:"cause"`
	At    time.Time `json:"at"`
}

type asideEntry struct {
	RowError
	InputID   string `json:"input"`
	PackedKey []byte `json:"packed_key"`
}

// RowErrors lists the rows that are set aside. It may be called while the flow runs.
func RowErrors(store *state.Store) ([]RowError, error) {
	rows := []RowError{}
	err := update(store, func(txn *state.Txn) error {
		for _, entry := range loadAll[asideEntry](txn, asideSpace) {
			rows = append(rows, entry.RowError)
		}
		return nil
	})
	return rows, err
}

// RequestRetry asks for the rows that are set aside to be read again from their
// sources, at the flow's next start or [Engine.Restart]. So a retry applies a row
// as it is now, and cannot undo a later change.
func RequestRetry(store *state.Store) error {
	return update(store, func(txn *state.Txn) error {
		save(txn, retriesSpace, "", true)
		return nil
	})
}

// asideRows names the rows that are set aside, for both of a session's goroutines.
type asideRows struct {
	mu    sync.Mutex
	names map[string]bool
}

func (a *asideRows) count() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.names)
}

func (a *asideRows) has(name string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.names[name]
}

func (a *asideRows) remove(name string) (found bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	found = a.names[name]
	delete(a.names, name)
	return found
}

// add reports whether there was room.
func (a *asideRows) add(name string, limit int) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.names) < limit {
		a.names[name] = true
	}
	return a.names[name]
}

func (a *asideRows) reset(names map[string]bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.names = names
}

// loadAside also notes each row for a recheck, if a retry has been asked for.
func (s *session) loadAside(txn *state.Txn) {
	_, retry := load[bool](txn, retriesSpace, "")
	names := map[string]bool{}
	for _, entry := range loadAll[asideEntry](txn, asideSpace) {
		key, _ := txn.Unpack(entry.PackedKey)
		row := sourceRow{entry.InputID, key}
		if names[row.name()] = true; retry {
			s.requestRecheck(txn, errorGroup, row, 0)
		}
	}
	if s.aside.reset(names); retry {
		forget(txn, retriesSpace, "")
	}
}

// setter is a transaction's Set or SetLate.
type setter func(space state.Space, group, member string, value []byte)

// giveUp sets a row aside, or returns the error that stops the flow.
func (in *input) giveUp(set setter, key connectors.Key, cause error, remedy string) error {
	s, name := in.route.session, sourceRow{in.ID, key}.name()
	if limit := s.Flow.SkipErrors; !s.aside.add(name, limit) {
		if limit > 0 {
			remedy = fmt.Sprintf("the limit of %d rows set aside is reached; see them with: errors %s\n  %s", limit, s.Flow.Name, remedy)
		}
		return connectors.WithRemedy(fmt.Errorf("%s: %w", in.describe(key), cause), "%s", remedy)
	}
	entry := asideEntry{
		RowError: RowError{Table: in.Name.String(), Key: in.describeKey(key), Cause: cause.Error(), At: time.Now().UTC()},
		InputID:  in.ID, PackedKey: state.Pack(key...),
	}
	data, err := json.Marshal(entry)
	if err != nil {
		return err
	}
	set(state.Named(asideSpace), "", name, data)
	s.Log.Warn("set a row aside", "table", entry.Table, "key", entry.Key, "error", entry.Cause)
	return nil
}

// takeBack gives rows that were set aside a new try, as they have come by
// again. One that fails it goes straight back, in the same transaction.
func (in *input) takeBack(txn *state.Txn, units []unit) {
	aside := &in.route.aside
	if aside.count() == 0 {
		return
	}
	for i := range units {
		if name := rowName(in.ID, units[i].id); aside.remove(name) {
			forget(txn, asideSpace, name)
			units[i].strikes = patienceWithOthers
		}
	}
}

// takeBackAll forgets the set-aside rows of a table that cannot be read by key.
// The whole read that follows brings those that still exist.
func (in *input) takeBackAll(txn *state.Txn) {
	prefix := rowName(in.ID, "")
	for name := range txn.Scan(state.Named(asideSpace), "", prefix) {
		if !strings.HasPrefix(name, prefix) {
			break
		}
		in.route.aside.remove(name)
		forget(txn, asideSpace, name)
	}
}
