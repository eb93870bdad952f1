package incremental

import (
	"time"

	"github.com/cespare/xxhash/v2"

	"tap/connectors"
	"tap/runtime/state"
)

// tieHorizon is how long a row is checked for a second change under the same timestamp.
const tieHorizon = 10 * time.Minute

// versions is the stored index of the rows that a flow has delivered.
type versions struct {
	space  state.Space
	buffer []byte
}

// version is a row as it was last delivered. The zero version matches no row.
type version struct {
	// stamp is a digest of the replication key's value.
	stamp int64
	// content is a digest of the whole row, and checkUntil a Unix time. Both are
	// zero unless an open transaction may have given the row the same stamp again.
	content, checkUntil int64
}

func (v *versions) get(txn *state.Txn, id string) (_ version, known bool) {
	values, known := txn.GetValues(v.space, "", id, connectors.KindArray, connectors.KindInt, connectors.KindInt, connectors.KindInt)
	if !known {
		return version{}, false
	}
	return version{values[1].Int(), values[2].Int(), values[3].Int()}, true
}

func (v version) pack(txn *state.Txn, key connectors.Key) []byte {
	return txn.Pack(connectors.Array(key), connectors.Int(v.stamp), connectors.Int(v.content), connectors.Int(v.checkUntil))
}

func (v *versions) digest(value connectors.Value) int64 {
	v.buffer = connectors.AppendBinary(v.buffer[:0], value)
	return int64(xxhash.Sum64(v.buffer))
}

// next gives the version of a row that has just been read whole, and reports whether it differs from the last.
func (v *versions) next(f field, last version, row connectors.Record, now time.Time) (_ version, changed bool) {
	stamp := row.Get(f.name)
	next := version{stamp: v.digest(stamp)}
	if next.stamp == last.stamp && (last.checkUntil == 0 || last.content == v.digest(connectors.Object(row))) {
		if now.Unix() < last.checkUntil {
			return last, false
		}
		return next, false
	}
	if f.mayTie(f.markOf(stamp), now) {
		next.content, next.checkUntil = v.digest(connectors.Object(row)), now.Add(tieHorizon).Unix()
	}
	return next, true
}

// mayTie reports whether a timestamp is coarse enough for two changes of a row to
// share it, and new enough for the second to be uncommitted, in whatever zone.
func (f field) mayTie(m mark, now time.Time) bool {
	isNew := func(t time.Time) bool { return now.Sub(t).Abs() < 36*time.Hour }
	if m.value.Kind() == connectors.KindInt { // it may count seconds or milliseconds since 1970
		return isNew(time.Unix(m.value.Int(), 0)) || isNew(time.UnixMilli(m.value.Int()))
	}
	return m.family == dates && m.value.UnixMicro()%1000 == 0 && isNew(m.value.In(f.zone))
}
