package engine_test

import (
	"testing"

	"tap/connectors"
	"tap/internal/poll"
)

const parentsOfOne = `CREATE TABLE t (id INTEGER PRIMARY KEY, c INTEGER, qty INTEGER);
	CREATE TABLE c (id INTEGER PRIMARY KEY, ok INTEGER); INSERT INTO c VALUES (1, 1);`

func (r *rig) awaitRow(query string) {
	r.t.Helper()
	poll.Until(r.t, query, func() bool { return len(r.rows(r.dst, query)) > 0 })
}

func TestARefreshRemovesARowThatItsOldVersionRewroteMeanwhile(t *testing.T) {
	r := newRig(t, parentsOfOne+numbered("t", 3, "i, 1, 5"), read("t"), filter("qty > 0"), embed("c", "", "c", "id", "ok"), write("out"))
	r.flow.Steps[0].Read.Tuning.LoadBatch = 1
	r.wait()
	r.spy.scansHeld.Store(true)
	r.change(`CREATE TABLE shadow (id INTEGER PRIMARY KEY, c INTEGER, qty INTEGER); INSERT INTO shadow SELECT id, c, 3 - id FROM t;
		DROP TABLE t; ALTER TABLE shadow RENAME TO t; UPDATE c SET ok = 2`)
	r.awaitRow("SELECT 1 FROM out WHERE id = 3 AND ok = 2")
	r.spy.scansHeld.Store(false)
	r.expect("SELECT id FROM out", "1", "2")
}

func TestAScanDoesNotSwallowTheDeleteThatAChildCaused(t *testing.T) {
	r := newRig(t, parentsOfOne+numbered("t", 13000, "i, 1, 0"), read("t"), embed("c", "", "c", "id", "ok"), filter("ok = 1"), write("out"))
	r.flow.Steps[0].Read.Tuning.LoadBatch = 4500
	r.spy.scansHeld.Store(true)
	r.start()
	r.awaitRow("SELECT 1 FROM out WHERE id = 1")
	r.change("UPDATE t SET qty = 1 WHERE id > 4500")
	r.awaitRow("SELECT count(*) FROM out HAVING count(*) = 13000")
	r.spy.onWrite(func(writes []connectors.Write) error {
		if writes[0].Delete {
			r.spy.scansHeld.Store(false)
		}
		return nil
	})
	r.change("UPDATE c SET ok = 0")
	r.expect("SELECT count(*) FROM out", "0")
}
