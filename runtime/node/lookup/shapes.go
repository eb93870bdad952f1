package lookup

import (
	"slices"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/state"
)

// maxShapes bounds the search among them when documents vary in shape. Each has a one-byte member.
const maxShapes = 16

// shapes are the lists of field names that an input's stored rows have in common, since names would be most of their
// bytes. A row is stored as the number of its shape and then its values, or as one object if it has none of these.
type shapes struct {
	space  state.Space
	loaded bool
	names  [][]string
}

// learn comes before a batch is read or stored. It adds the shape of the batch's first row, or else the one that is given.
func (s *shapes) learn(txn *state.Txn, changes []dataflow.Change, names []string) {
	s.load(txn)
	i := slices.IndexFunc(changes, func(c dataflow.Change) bool { return !c.IsDelete() })
	if i < 0 || len(s.names) == maxShapes {
		return
	}
	if len(names) == 0 {
		names = changes[i].Rows[0].Record.Names
	}
	if s.find(names) >= 0 {
		return
	}
	texts := make([]connectors.Value, len(names))
	for i, name := range names {
		texts[i] = connectors.Text(name)
	}
	txn.Set(s.space, "", string([]byte{byte(len(s.names))}), state.Pack(texts...))
	s.names = append(s.names, slices.Clip(names))
}

func (s *shapes) load(txn *state.Txn) {
	if s.loaded {
		return
	}
	s.loaded = true
	for _, packed := range txn.Scan(s.space, "", "") {
		texts, _ := txn.Unpack(packed)
		names := make([]string, len(texts))
		for i, text := range texts {
			names[i] = text.Text()
		}
		s.names = append(s.names, names)
	}
}

func (s *shapes) find(names []string) int {
	return slices.IndexFunc(s.names, func(known []string) bool { return slices.Equal(known, names) })
}

// appendRow adds a row to the values of an entry.
func (s *shapes) appendRow(entry []connectors.Value, row connectors.Record) []connectors.Value {
	shape := s.find(row.Names)
	if shape < 0 {
		return append(entry, connectors.Object(row))
	}
	return append(append(entry, connectors.Int(int64(shape))), row.Values...)
}

// takeRow reads the row that some values start with. If they are damaged, it spoils the transaction and leaves none.
func (s *shapes) takeRow(txn *state.Txn, entry []connectors.Value) (row connectors.Record, rest []connectors.Value) {
	if len(entry) > 0 && entry[0].Kind() == connectors.KindInt && uint64(entry[0].Int()) < uint64(len(s.names)) {
		if names := s.names[entry[0].Int()]; len(entry) > len(names) {
			end := 1 + len(names)
			return connectors.Record{Names: names, Values: entry[1:end:end]}, entry[end:]
		}
	}
	if !txn.Expect(entry, connectors.KindObject) {
		return row, nil
	}
	return entry[0].Object(), entry[1:]
}
