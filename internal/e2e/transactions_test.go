package e2e

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// Each transaction replaces all of an order's items, with enough of them to span several batches.
func TestADocumentNeverShowsHalfOfItsNewItems(t *testing.T) {
	t.Parallel()
	const items = 30
	source, target := newDatabase(t, "mysql"), newDatabase(t, "mongodb")
	h, v := newHarness(t, *faultSeed), &victim{name: "f"}
	h.flows = []*victim{v}
	source.exec(`CREATE TABLE orders (id INT PRIMARY KEY, revision INT); CREATE TABLE items (id INT PRIMARY KEY, order_id INT, revision INT);
		INSERT INTO orders VALUES (1, 0); INSERT INTO items SELECT i, 1, 0 FROM ` + series(items))
	h.eval(declare("mysql", "Shop", source.options) + "\n" + declare("mongodb", "Views", target.options) + `
Flow("f").read_from(Source("Shop.orders").increase_read_size(7)).lookup("Shop.items", relation=[["id", "order_id"]], path="items", type="array")
	.write_to("Views.orders").save().start().wait_synced()`)
	h.keepWriting(tellerPace, func(ctx context.Context) error {
		_, err := source.sql.ExecContext(ctx, fmt.Sprintf(`BEGIN; UPDATE orders SET revision = revision + 1;
			INSERT INTO items SELECT id + %d, 1, revision + 1 FROM items; DELETE FROM items WHERE revision < (SELECT revision FROM orders); COMMIT`, items))
		return err
	})
	var last int
	var revisions atomic.Int64
	repeat(t, readerPace/5, func(ctx context.Context) error {
		var order struct {
			Revision int
			Items    []struct{ Revision int }
		}
		if err := target.mongo.Collection("orders").FindOne(ctx, bson.D{}).Decode(&order); err != nil {
			return err
		}
		if len(order.Items) != items || order.Items[0].Revision != order.Revision || order.Items[items-1].Revision != order.Revision || order.Revision < last {
			return fmt.Errorf("after revision %d the reader saw %+v", last, order)
		}
		if order.Revision > last {
			revisions.Add(1)
		}
		last = order.Revision
		return nil
	})
	h.watchFor("ten revisions", func() bool { return revisions.Load() >= 10 })
	h.killWhen(func() { h.pass(3) }, v)
	h.start(v)
	h.watchFor("twenty revisions", func() bool { return revisions.Load() >= 20 })
}

func TestARefusedValueStopsTheFlowBeforeItsTransaction(t *testing.T) {
	const (
		tables  = "CREATE TABLE a (id INT PRIMARY KEY, v INT); CREATE TABLE b (id INT PRIMARY KEY, v %s)"
		changes = `BEGIN; INSERT INTO a VALUES (1, 1); INSERT INTO b VALUES (1, 1); COMMIT;
			BEGIN; INSERT INTO a VALUES (2, 2); INSERT INTO b VALUES (2, 2); COMMIT;
			BEGIN; UPDATE a SET v = 9 WHERE id = 1; INSERT INTO b VALUES (3, 3), (4, 100000); DELETE FROM b WHERE id = 2; COMMIT;
			BEGIN; INSERT INTO a VALUES (5, 5); COMMIT`
		earlier = `[{"id": 1, "v": 1}, {"id": 2, "v": 2}]`
	)
	for _, route := range [][2]string{{"mysql", "postgres"}, {"postgres", "mysql"}} {
		prepare := func(t *testing.T, tuning string) (s *shell, source, target *database) {
			t.Parallel()
			s, source, target = pair(t, route[0], route[1])
			source.exec(fmt.Sprintf(tables, "INT"))
			target.exec(fmt.Sprintf(tables, "INT CHECK (v < 100)"))
			s.eval(`Flow("f").read_from(Source("Shop", table=["a", "b"])).write_to("Views")` + tuning + ".save().start().wait_synced()\nstop f")
			source.exec(changes)
			return s, source, target
		}
		t.Run(route[0]+" to "+route[1], func(t *testing.T) {
			s, source, target := prepare(t, "")
			for range 2 {
				s.fails("start f\nwait f", "Shop.b id=4", "Views.b")
				target.expect("a", earlier)
				target.expect("b", earlier)
			}
			source.exec("UPDATE b SET v = 4 WHERE id = 4")
			s.eval("start f\nwait f")
			expectRows(t, target.table("a"), source.table("a"))
			expectRows(t, target.table("b"), source.table("b"))
		})
		t.Run(route[0]+" to "+route[1]+", skipping", func(t *testing.T) {
			s, source, target := prepare(t, ".skip_error_event_by_limit(1)")
			s.eval("start f\nwait f")
			expectRows(t, target.table("a"), source.table("a"))
			target.expect("b", `[{"id": 1, "v": 1}, {"id": 3, "v": 3}]`)
			source.exec("UPDATE b SET v = 4 WHERE id = 4")
			s.eval("wait f")
			expectRows(t, target.table("b"), source.table("b"))
		})
	}
}
