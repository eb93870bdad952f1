package e2e

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"tap/internal/expect"
)

func TestRepairMendsAnUnloggedChangeForGood(t *testing.T) {
	t.Parallel()
	s, shop, views := pair(t, "mysql", "mongodb")
	shop.exec(`CREATE TABLE products (id INT PRIMARY KEY); CREATE TABLE orders (id INT PRIMARY KEY, note TEXT);
		CREATE TABLE items (id INT PRIMARY KEY, order_id INT, product INT, FOREIGN KEY (product) REFERENCES products (id) ON DELETE CASCADE);
		INSERT INTO products VALUES (1), (2); INSERT INTO orders VALUES (1, 'old'); INSERT INTO items VALUES (1, 1, 1), (2, 1, 2)`)
	s.eval(`Flow("f").read_from("Shop.orders").lookup("Shop.items", type="array", relation=[["id", "order_id"]], includes="product")
		.js("record.count = record.items.length; return record").write_to("Views.orders").save().start().wait_synced()`)
	shop.exec("SET sql_log_bin = 0; DELETE FROM products WHERE id = 2; SET sql_log_bin = 1")
	s.verify("f", "different id=1 items count")
	s.verify("f --repair")
	shop.exec("UPDATE orders SET note = 'new'")
	s.eval("wait f")
	views.expect("orders", `[{"id": 1, "note": "new", "items": [{"product": 1}], "count": 1}]`)
}

func TestVerifyUnderTrafficReportsOnlyWhatIsWrong(t *testing.T) {
	t.Parallel()
	for _, kinds := range [][2]string{{"mysql", "mongodb"}, {"sqlite", "mysql"}} {
		t.Run(kinds[0]+" to "+kinds[1], func(t *testing.T) {
			t.Parallel()
			s, shop, views := pair(t, kinds[0], kinds[1])
			traffic := createShop(shop, 100)
			s.eval(orderViewFlow(t, `"Shop.ecom_orders"`) + "start order_view")
			ctx, stopTraffic := context.WithCancel(t.Context())
			var group errgroup.Group
			defer group.Wait() //nolint:errcheck // checked below, unless the test has failed
			defer stopTraffic()
			group.Go(func() (err error) {
				for pace := time.Tick(20 * time.Millisecond); err == nil && ctx.Err() == nil; <-pace {
					err = traffic.Step(t.Context())
				}
				return err
			})
			s.verify("order_view")
			views.change("INSERT INTO order_view (order_id) VALUES (-9)", `{"insert": "order_view", "documents": [{"_id": -9}]}`)
			s.verify("order_view", "extra order_id=-9")
			s.verify("order_view --repair")
			stopTraffic()
			expect.NoError(t, group.Wait())
			s.eval("wait order_view")
			expectRows(t, views.table("order_view"), orderView(shop))
		})
	}
}

func TestVerifyFindsNoDifferenceInAnyMySQLValue(t *testing.T) {
	t.Parallel()
	cases, err := os.ReadFile("../../connectors/mysql/testdata/values.txt")
	expect.NoError(t, err)
	var columns, literals []string
	// A MySQL target rightly rejects the ENUM that is not a label.
	for line := range strings.Lines(string(cases)) {
		isForMySQL := !strings.HasPrefix(line, "#") && !strings.HasPrefix(line, "MariaDB:")
		if parts := strings.Split(strings.TrimPrefix(line, "MySQL:"), " | "); len(parts) >= 3 && isForMySQL && !strings.Contains(line, "not a label") {
			columns, literals = append(columns, fmt.Sprintf("c%d %s", len(columns), parts[0])), append(literals, parts[1])
		}
	}
	for _, kind := range kinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s, source, _ := pair(t, "mysql", kind)
			insert := func(id int) {
				source.exec(fmt.Sprintf("INSERT IGNORE INTO t VALUES (%d, %s)", id, strings.Join(literals, ", ")))
			}
			source.exec("CREATE TABLE t (id INT PRIMARY KEY, " + strings.Join(columns, ", ") + ")")
			insert(1)
			s.eval(`Flow("f").read_from("Shop.t").write_to("Views.t").js("return {id: record.id, all: record}").write_to("Views.nested").save().start().wait_synced()`)
			insert(2)
			for _, table := range s.verify("f").Tables {
				if table.Rows != 2 || table.Changing != 0 {
					t.Errorf("got %+v, want 2 rows that hold still", table)
				}
			}
		})
	}
}
