package engine_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"tap/connectors"
	"tap/runtime/state"
)

const ordersWithLines = `CREATE TABLE orders (id INTEGER PRIMARY KEY, ref INTEGER);
	CREATE TABLE lines (order_id INTEGER, n INTEGER, qty INTEGER, PRIMARY KEY (order_id, n));`

func randomOrderChange(random *rand.Rand) string {
	id, other, n := random.IntN(12), random.IntN(12), random.IntN(3)
	return []string{
		fmt.Sprintf("REPLACE INTO orders VALUES (%d, %d);", id, other),
		fmt.Sprintf("REPLACE INTO orders VALUES (%d, %[1]d);", id),
		fmt.Sprintf("DELETE FROM orders WHERE id = %d;", id),
		fmt.Sprintf("REPLACE INTO lines VALUES (%d, %d, %d);", id, n, other),
		fmt.Sprintf("REPLACE INTO lines VALUES (%d, %d, 0);", id, n),
		fmt.Sprintf("DELETE FROM lines WHERE order_id = %d AND n = %d;", id, n),
		fmt.Sprintf("UPDATE OR IGNORE lines SET order_id = %d WHERE order_id = %d;", other, id),
	}[random.IntN(7)]
}

// storeInFormat1 stops the flow, and gives the join of "orders" the index entries that format 1 had.
func (r *rig) storeInFormat1() {
	r.must(r.stop())
	space := func(name string) state.Space { return state.Named(`0 "orders"/join 0/` + name) }
	r.must(r.store.Update(func(txn *state.Txn) error {
		for id := range txn.Scan(space("roots"), "", "") {
			txn.Set(space("users"), "\x00\x00"+id, id, nil)
		}
		for child := range 2 {
			rows := space(fmt.Sprint(child, "/rows"))
			for id, packed := range txn.Scan(rows, "", "") {
				entry, _ := txn.Unpack(packed)
				if entry[0].Kind() == connectors.KindObject { // as the last upgrade left it
					entry = []connectors.Value{{}, entry[0].Object().Values[0], entry[1]}
				}
				joinKey, row := id[:entry[2].Int()], connectors.Record{Names: []string{"qty"}, Values: entry[1:2]} // after the number of its shape
				txn.Delete(rows, "", id)
				txn.Set(rows, joinKey, id, state.Pack(connectors.Object(row)))
				txn.Set(space(fmt.Sprint(child, "/join keys")), "", id, []byte(joinKey))
			}
		}
		return nil
	}))
	r.markFormat1()
}

func (r *rig) markFormat1() {
	r.must(r.store.Close())
	r.must(os.WriteFile(filepath.Join(r.stateDir(), "VERSION"), []byte("1\n"), 0o600))
	r.openStore()
}

func TestJoinsOnARowsOwnKeyStayRightThroughUpgrades(t *testing.T) {
	const linesOf = "(SELECT json_group_array(json_object('qty', qty)) FROM (SELECT qty FROM lines WHERE order_id = o.%s AND qty > 0 ORDER BY n))"
	own, referred := embedAll("lines", "own", "id", "order_id", "qty"), embedAll("lines", "referred", "ref", "order_id", "qty")
	own.Lookup.Filter, referred.Lookup.Filter = "qty > 0", "qty > 0"
	r, random := newRig(t, ordersWithLines, read("orders"), own, referred, write("out")), rand.New(rand.NewPCG(1, 2))
	for round := range 30 {
		r.spy.take()
		for range 8 {
			r.change(randomOrderChange(random))
		}
		if round%10 == 5 {
			r.change(swapped("lines", "order_id INTEGER, n INTEGER, qty INTEGER, PRIMARY KEY (order_id, n)", "SELECT * FROM lines WHERE n > 0"))
		}
		r.expect("SELECT id, own, referred FROM out", r.rows(r.src, fmt.Sprintf("SELECT id, "+linesOf+", "+linesOf+" FROM orders o", "id", "ref"))...)
		if scanned := r.scannedTables(); round%7 == 2 && scanned != nil {
			t.Errorf("the upgrade read %q again", scanned)
		}
		switch round % 7 {
		case 0:
			r.must(r.stop())
		case 1:
			r.storeInFormat1()
		}
	}
}

func TestATableThatIsFollowedUnderTwoKeysIsRefused(t *testing.T) {
	byQty := embed("lines", "top", "ref", "qty")
	byQty.Lookup.Stream.KeyProperties = []string{"qty"}
	r := newRig(t, ordersWithLines, read("orders"), embedAll("lines", "own", "id", "order_id"), byQty, write("out"))
	r.expectFailure(`Src.lines is read by two keys, ["order_id" "n"] and ["qty"]`, "key_properties")
}
