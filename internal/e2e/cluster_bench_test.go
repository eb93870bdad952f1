package e2e

import (
	"slices"
	"syscall"
	"testing"

	"tap/internal/expect"
)

// BenchmarkFailover times a change from the loss of its flow's worker to its arrival, under the default lease.
func BenchmarkFailover(b *testing.B) {
	for _, c := range []struct {
		name, steps string
		signal      syscall.Signal
	}{
		{"copy/terminated", "", syscall.SIGTERM},
		{"copy/killed", "", syscall.SIGKILL},
		{"view/killed", `.lookup("Shop.customers", path="customer", relation=[["customer_id", "id"]])`, syscall.SIGKILL},
	} {
		b.Run(c.name, func(b *testing.B) {
			p, source := newPool(b), newDatabase(b, "mysql")
			source.exec(`CREATE TABLE customers (id INT PRIMARY KEY, name VARCHAR(40));
				INSERT INTO customers WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 999) SELECT i, md5(i) FROM n;
				CREATE TABLE orders (id INT PRIMARY KEY, customer_id INT, total INT);
				INSERT INTO orders SELECT a.id * 100 + b.id, a.id, 0 FROM customers a JOIN customers b ON b.id < 100`)
			s := p.shell()
			p.declare(s, "Shop", source)
			p.declare(s, "Views", newDatabase(b, "mysql"))
			p.join()
			p.join()
			s.eval(`Flow("f").read_from("Shop.orders")` + c.steps + `.write_to("Views.orders").start()` + "\nwait f -t 300")
			for b.Loop() {
				b.StopTimer()
				p.join()
				name := s.clusterFlows()["f"].Workers[0]
				lost := p.workers[slices.IndexFunc(p.workers, func(w *poolWorker) bool { return w.is(name) })]
				b.StartTimer()
				expect.NoError(b, lost.Process.Signal(c.signal))
				_ = lost.Wait() // it fails if it was killed
				source.exec("UPDATE orders SET total = total + 1 WHERE id = 1")
				s.eval("wait f -t 300")
			}
		})
	}
}
