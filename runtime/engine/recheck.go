package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"

	"tap/connectors"
	"tap/runtime/node"
	"tap/runtime/state"
)

// A rejected row may be an old version that has since been mended. So it is
// noted durably, the flow goes on, and the row is read again once the logs are
// caught up. Only if it is still rejected does it stop the flow, and the note
// stays for the next start.
const (
	rechecksSpace = "rechecks"
	// errorGroup has rejected rows. clashGroup has rows that share an output
	// key, or did, and waits until no load is under way.
	errorGroup = "e"
	clashGroup = "c"

	recheckBatch = 200
)

// The rejections that a row survives. One that depends on other rows gets a
// second chance, as it may have been read ahead of them.
const (
	patienceAlone      = 1
	patienceWithOthers = 2
)

// sourceRow identifies a row of any input.
type sourceRow struct {
	inputID string
	key     connectors.Key
}

func rowName(inputID, id string) string { return strconv.Quote(inputID) + id }

func (r sourceRow) name() string { return rowName(r.inputID, r.key.ID()) }

func (r sourceRow) pack(strikes int) []byte {
	return state.Pack(connectors.Text(r.inputID), connectors.Array(r.key), connectors.Int(int64(strikes)))
}

func (s *session) inputByID(id string) *input {
	if i := slices.IndexFunc(s.inputs, func(in *input) bool { return in.ID == id }); i >= 0 {
		return s.inputs[i]
	}
	return nil
}

func (s *session) describe(row sourceRow) string {
	if in := s.inputByID(row.inputID); in != nil {
		return in.describe(row.key)
	}
	return "a row of a table that the flow no longer reads"
}

func (in *input) describe(key connectors.Key) string {
	return in.Name.String() + " " + in.describeKey(key)
}

func (in *input) describeKey(key connectors.Key) string {
	if in.isKeyless() {
		return "row " + key[0].String()
	}
	return key.Describe(in.Table.Key)
}

// canRecheck reports whether a rejected row is read again. A sequential table has
// to be read whole, which is worth it only if another table may be at fault.
func (in *input) canRecheck() bool {
	return !in.isKeyless() && (!in.Table.Sequential || in.isRoot() && in.route.hasJoin() && in.route.live)
}

// forgetNullKeys drops the note of a row with a null in its declared key, once
// that is gone. No read by key can find such a row, so a note means it is still there.
func (in *input) forgetNullKeys(txn *state.Txn, units []unit) {
	if !in.Table.KeyDeclared {
		return
	}
	for i := range units {
		if u := &units[i]; len(u.rows) == 0 && u.key.HasNull() {
			txn.Delete(state.Named(rechecksSpace), errorGroup, rowName(in.ID, u.id))
		}
	}
}

const mendTheRow = "mend the row, the target or the flow, and start it again; no row is lost"

// judge counts a rejection, and reports whether that was the row's last chance.
func (in *input) judge(strikes int, cause error) (_ int, final bool) {
	patience := patienceAlone
	if in.route.hasJoin() {
		patience = patienceWithOthers
	}
	switch {
	case errors.Is(cause, errPutOff):
		return strikes, false
	case errors.Is(cause, node.ErrTimeout):
		strikes = max(strikes+1, patience)
	default:
		strikes++
	}
	return strikes, strikes > patience || !in.canRecheck()
}

// reject takes a unit out of its batch, to be read again or given up.
func (in *input) reject(b *batch, u *unit, cause error) error {
	u.failed = true
	strikes, final := in.judge(u.strikes, cause)
	if final {
		return in.giveUp(b.txn.Set, u.key, cause, mendTheRow)
	}
	in.route.requestRecheck(b.txn, errorGroup, sourceRow{in.ID, u.key}, strikes)
	return nil
}

// requestRecheck notes a row, and keeps any higher count of strikes.
func (s *session) requestRecheck(txn *state.Txn, group string, row sourceRow, strikes int) {
	space, name := state.Named(rechecksSpace), row.name()
	if entry, noted := txn.GetValues(space, group, name, connectors.KindText, connectors.KindArray, connectors.KindInt); !noted || int(entry[2].Int()) < strikes {
		txn.Set(space, group, name, row.pack(strikes))
	}
	s.recheckDue.Store(true)
}

func hasRechecks(txn *state.Txn) bool {
	space := state.Named(rechecksSpace)
	return !txn.IsEmpty(space, errorGroup) || !txn.IsEmpty(space, clashGroup)
}

// recheck reads a batch of the noted rows again.
func (s *session) recheck(ctx context.Context) error {
	// A child's refresh may be what mends its parents.
	if slices.ContainsFunc(s.inputs, func(in *input) bool { return in.Refresh != nil && (!in.isRoot() || in.Refresh.Silent) }) {
		return nil
	}
	if err := s.writer.flush(ctx); err != nil {
		return err
	}
	if txn := s.begin().txn; s.dueGroup(txn) == "" {
		return txn.Seal()
	}
	if err := s.catchUp(ctx); err != nil {
		return err
	}
	s.stalled.Store(false)
	txn := s.begin().txn
	group := s.dueGroup(txn)
	noted := notedRows(txn, group)
	for _, inputID := range slices.Sorted(maps.Keys(noted)) {
		if err := s.recheckRows(ctx, group, inputID, noted[inputID]); err != nil {
			return err
		}
	}
	return txn.Seal()
}

// dueGroup is the group to recheck now, if any. The writer must be idle.
func (s *session) dueGroup(txn *state.Txn) string {
	space := state.Named(rechecksSpace)
	switch {
	case !txn.IsEmpty(space, errorGroup):
		return errorGroup
	case txn.IsEmpty(space, clashGroup):
		s.recheckDue.Store(false)
		return ""
	case s.nextRefresh() != nil:
		return ""
	default:
		return clashGroup
	}
}

// notedRows lists a batch of a group's rows as deletes, by input.
func notedRows(txn *state.Txn, group string) map[string][]unit {
	noted, count := map[string][]unit{}, 0
	for _, packed := range txn.Scan(state.Named(rechecksSpace), group, "") {
		entry, ok := txn.Unpack(packed, connectors.KindText, connectors.KindArray, connectors.KindInt)
		if count++; !ok || count > recheckBatch {
			break
		}
		inputID, key := entry[0].Text(), connectors.Key(entry[1].Array())
		noted[inputID] = append(noted[inputID], unit{id: key.ID(), key: key, strikes: int(entry[2].Int())})
	}
	return noted
}

// recheckRows is the refresh of some keys: each row is applied as it is now, or
// deleted. A table that cannot be read by key is read whole, for a last time.
func (s *session) recheckRows(ctx context.Context, group, inputID string, noted []unit) error {
	in := s.inputByID(inputID)
	var units []unit
	if in != nil && !in.isKeyless() && !in.Table.Sequential {
		var err error
		reading, call := s.watchRead(ctx, in)
		units, err = in.fetch(reading, noted)
		if call.end(); err != nil {
			return s.readFailed(ctx, in, err)
		}
	}
	b := s.begin()
	for _, u := range noted {
		name := rowName(inputID, u.id)
		b.txn.Delete(state.Named(rechecksSpace), group, name)
		if in == nil && s.aside.remove(name) {
			forget(b.txn, asideSpace, name)
		}
	}
	if in != nil && (in.Table.Sequential || in.isKeyless()) {
		in.scheduleRefresh(b.txn, refresh{Again: true})
		in.strikes = patienceWithOthers
	} else if units != nil {
		in.forgetDeleted(b.txn, units)
		if err := in.process(ctx, b, units); err != nil {
			return err
		}
	}
	s.checkpoint(b)
	// The writer may set a row aside, which the next change to it must know.
	return s.submitAndFlush(ctx, b)
}

func (in *input) fetch(ctx context.Context, noted []unit) ([]unit, error) {
	keys := make([]connectors.Key, len(noted))
	missing := make(map[string]unit, len(noted))
	for i, u := range noted {
		keys[i], missing[u.id] = u.key, u
		in.echoes.forget(u.id)
	}
	records, err := in.conn.Fetch(ctx, in.schema(), keys)
	if err != nil {
		return nil, err
	}
	// A row whose key the server only takes for equal has its own change to come.
	var units []unit
	for _, u := range in.read(records) {
		if wanted, ok := missing[u.id]; ok {
			u.strikes = wanted.strikes
			units = append(units, u)
			delete(missing, u.id)
		}
	}
	for _, u := range missing {
		if in.Table.KeyDeclared && u.key.HasNull() {
			return nil, in.nullKeyError(u.key)
		}
		u.event = node.Event{Op: connectors.OpDelete, Table: in.Name.Table}
		units = append(units, u)
	}
	return units, nil
}
