package engine

import (
	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/state"
)

// lastRows keeps each row as it was last written, for a sink that wants it with
// the delete. The zero value keeps nothing.
type lastRows struct {
	space state.Space
}

func newLastRows(t *target, name string) lastRows {
	if _, soft := t.sink.(connectors.SoftDeleteSink); !soft || t.Plain || len(t.Table.Key) == 0 || t.Write.OnDelete == graph.OnDeleteIgnore {
		return lastRows{}
	}
	return lastRows{state.Named("target " + name + "/rows")}
}

// keep stores a new key's row before the write, like its claim, since the replay after a crash may only delete it.
func (l lastRows) keep(txn *state.Txn, row output, op connectors.Op) {
	if l.space == "" {
		return
	}
	set := txn.SetEarly
	if op == connectors.OpUpdate {
		set = txn.Set
	}
	set(l.space, "", row.key.ID(), state.Pack(connectors.Object(row.row)))
}

// take gives a key's row, if it has one, and forgets it.
func (l lastRows) take(txn *state.Txn, key connectors.Key) connectors.Record {
	if l.space == "" {
		return connectors.Record{}
	}
	values, found := txn.GetValues(l.space, "", key.ID(), connectors.KindObject)
	if !found {
		return connectors.Record{}
	}
	txn.Delete(l.space, "", key.ID())
	return values[0].Object()
}
