package aggregate

import (
	"encoding/binary"

	"tap/connectors"
	"tap/runtime/state"
)

// marks are the keys of the result that the targets may not have as the state has them.
//
// An entry lists the keys of one batch, under a number of its own. So a batch that
// changes the same groups as the last one need not wait for that one's commit.
type marks struct {
	space state.Space
	// next is zero until a session has looked at what the last one left.
	next uint64
	// pending means that there may be entries, of which none is before from.
	pending bool
	from    string
}

func (m *marks) open(txn *state.Txn) {
	if m.next > 0 {
		return
	}
	m.next = 1
	for member := range txn.Scan(m.space, "", "") {
		var number [8]byte
		copy(number[:], member)
		m.next, m.pending = binary.BigEndian.Uint64(number[:])+1, true
	}
}

func (m *marks) newMember() string {
	m.next++
	return string(binary.BigEndian.AppendUint64(nil, m.next-1))
}

// guard marks keys from before they are written until the commit. After a crash the
// replay may differ, and never touch a key that the first try wrote.
func (m *marks) guard(txn *state.Txn, keys []connectors.Value) {
	if len(keys) > 0 {
		member := m.newMember()
		txn.SetEarly(m.space, "", member, state.Pack(keys...))
		txn.Delete(m.space, "", member)
	}
}

// hold marks keys that a later batch is to give.
func (m *marks) hold(txn *state.Txn, keys []connectors.Value) {
	if len(keys) == 0 {
		return
	}
	member := m.newMember()
	txn.SetEarly(m.space, "", member, state.Pack(keys...))
	if !m.pending {
		m.pending, m.from = true, member
	}
}

// take unmarks up to a batch of keys, and stops at one that give declines.
func (m *marks) take(txn *state.Txn, give func(connectors.Key) bool) {
	if !m.pending {
		return
	}
	room := batchRows
	for member, packed := range txn.Scan(m.space, "", m.from) {
		keys, _ := txn.Unpack(packed)
		for ; len(keys) > 0 && txn.Expect(keys, connectors.KindArray); keys = keys[1:] {
			if room == 0 || !give(keys[0].Array()) {
				txn.Set(m.space, "", member, state.Pack(keys...))
				m.from = member
				return
			}
			room--
		}
		txn.Delete(m.space, "", member)
	}
	m.pending = false
}
