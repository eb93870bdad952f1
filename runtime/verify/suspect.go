package verify

import (
	"tap/connectors"
	"tap/runtime/state"
)

// suspect is a row as it should be and as it is.
type suspect struct {
	id  string
	key connectors.Key
	// want and have are objects, or null for no row.
	want, have connectors.Value
	// cause says why the table cannot hold the row, if it cannot.
	cause string
	// copies is above one only in a table with no key.
	copies int
	// moved means that the stored row has changed since this pass compared it.
	moved bool
	// steady means that nothing about the row has changed since the last pass compared it.
	steady bool
}

func (s *suspect) pack() []byte {
	return state.Pack(connectors.Array(s.key), s.want, s.have, connectors.Text(s.cause),
		connectors.Int(int64(s.copies)), connectors.Bool(s.moved), connectors.Bool(s.steady))
}

// unpack spoils the transaction if the entry is damaged.
func unpack(txn *state.Txn, id string, packed []byte) *suspect {
	v, ok := txn.Unpack(packed)
	if !ok {
		return &suspect{id: id}
	}
	return &suspect{id, v[0].Array(), v[1], v[2], v[3].Text(), int(v[4].Int()), v[5].Bool(), v[6].Bool()}
}

func load(txn *state.Txn, space state.Space, id string) *suspect {
	if packed, found := txn.Get(space, "", id); found {
		return unpack(txn, id, packed)
	}
	return nil
}

// isOfInterest reports whether this pass compares a row.
func (t *table) isOfInterest(txn *state.Txn, id string) bool {
	if t.pass == 1 {
		return true
	}
	_, suspected := txn.Get(t.earlier(), "", id)
	return suspected
}

// judge keeps the rows that differ as this pass's suspects.
func (t *table) judge(txn *state.Txn, rows []*suspect) {
	suspects, earlier := t.suspects(), t.earlier()
	for _, s := range rows {
		if t.kindOf(s) == "" {
			// A pass may produce a key twice, and the later row counts.
			if _, found := txn.Get(suspects, "", s.id); found {
				txn.Delete(suspects, "", s.id)
			}
			continue
		}
		last := load(txn, earlier, s.id)
		s.steady = last != nil && !last.moved && last.copies == s.copies && t.alike(last.want, s.want) && t.alike(last.have, s.have)
		txn.Set(suspects, "", s.id, s.pack())
	}
}
