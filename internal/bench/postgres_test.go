package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"tap/internal/poll"
	"tap/internal/testserver"
)

const createOrdersInPostgres = `CREATE TABLE ecom_orders (order_id bigint PRIMARY KEY, customer_id bigint NOT NULL, order_status varchar(16) NOT NULL,
	order_purchase_timestamp timestamp NOT NULL, order_approved_at timestamp, order_delivered_carrier_date timestamp,
	order_delivered_customer_date timestamp, order_estimated_delivery_date timestamp NOT NULL, order_channel varchar(16) NOT NULL,
	order_note varchar(200))`

// startPostgres puts back the stock setting that the tests' servers give up. Its cache holds the data.
func (l *lab) startPostgres() *testserver.PostgresDatabase {
	server := testserver.PrivatePostgres(l, "fsync=on", "shared_buffers=1GB")
	var folder string
	l.must(server.DB.QueryRow("SHOW data_directory").Scan(&folder))
	l.servers = append(l.servers, l.pidIn(filepath.Join(folder, "postmaster.pid")))
	return server
}

// postgresPair is a database with orders, and one for them on another server.
type postgresPair struct {
	*lab
	from, to *testserver.PostgresDatabase
	flow     *flow
}

// ordersInPostgres makes a database with copies of the shop's orders.
func (l *lab) ordersInPostgres(copies int) *testserver.PostgresDatabase {
	from := l.postgres().Another(l)
	l.exec(from.DB, createOrdersInPostgres)
	for rows := range slices.Chunk(slices.Collect(l.rows(l.mysql().DB, "SELECT * FROM "+l.shop().table(ordersTable))), 1000) {
		l.exec(from.DB, "INSERT INTO ecom_orders VALUES "+list(rows, tuple))
	}
	l.exec(from.DB, fmt.Sprintf(`INSERT INTO ecom_orders SELECT order_id + n * %d, customer_id, order_status, order_purchase_timestamp,
		order_approved_at, order_delivered_carrier_date, order_delivered_customer_date, order_estimated_delivery_date, order_channel, order_note
		FROM generate_series(1, %d) n, ecom_orders ORDER BY 1`, l.shop().orders, copies-1))
	l.exec(from.DB, "VACUUM ANALYZE ecom_orders")
	return from
}

func (l *lab) newPostgresPair(name string, copies int) postgresPair {
	p := postgresPair{lab: l, from: l.ordersInPostgres(copies), to: l.postgresTarget().Another(l)}
	p.flow = l.saveFlow(name, endpoint{"postgres", p.from.Options}, endpoint{"postgres", p.to.Options}, copyOrders)
	return p
}

func (p postgresPair) target(name string) table { return table{p.lab, p.to.DB, name, "CHECKPOINT"} }

func (l *lab) postgresTool(name string, database *testserver.PostgresDatabase, args ...string) *exec.Cmd {
	command := exec.CommandContext(l.Context(), testserver.PostgresProgram(l, name), append(args, database.URL)...)
	command.Stderr = os.Stderr
	return command
}

func (l *lab) psql(database *testserver.PostgresDatabase, args ...string) *exec.Cmd {
	return l.postgresTool("psql", database, append(args, "--no-psqlrc", "--quiet", "--set", "ON_ERROR_STOP=1")...)
}

func (p postgresPair) copyThroughPipe() {
	p.exec(p.to.DB, createOrdersInPostgres)
	p.pipe(p.psql(p.from, "--command", "COPY ecom_orders TO STDOUT"), p.psql(p.to, "--command", "COPY ecom_orders FROM STDIN"))
}

func loadIntoPostgres(l *lab) {
	p := l.newPostgresPair("postgres_load", 10)
	want := l.tableDigest(p.from.DB, ordersTable)
	tap := p.target("orders").filledBy("`tap`", want, p.flow.reload)
	piped := p.target(ordersTable).filledBy("`COPY TO` into `COPY FROM`", want, func() sample { return l.timed(p.copyThroughPipe) })
	race(nil, []*contender{tap}, piped)
	l.report.compare("Load "+grouped(want.Documents)+" rows, PostgreSQL to PostgreSQL", want.Documents, tap, piped, 1)
}

const constrainOrders = `CREATE TABLE ecom_customers (customer_id bigint PRIMARY KEY, email text NOT NULL UNIQUE);
	INSERT INTO ecom_customers SELECT DISTINCT customer_id, md5(customer_id::text) || '@example.com' FROM ecom_orders;
	ALTER TABLE ecom_orders ADD FOREIGN KEY (customer_id) REFERENCES ecom_customers, ADD CHECK (order_id > 0), ALTER order_status SET DEFAULT 'created';
	CREATE INDEX ON ecom_orders (customer_id);
	CREATE INDEX ON ecom_orders (order_purchase_timestamp);
	CREATE INDEX ON ecom_orders (order_status, order_estimated_delivery_date);
	ANALYZE`

// declaredInPostgres spells all that the shop's tables declare.
const declaredInPostgres = `SELECT string_agg(line, E'\n' ORDER BY line) FROM (
	SELECT indexdef FROM pg_indexes WHERE tablename LIKE 'ecom%'
	UNION ALL SELECT conname || ' ' || pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid::regclass::text LIKE 'ecom%'
	UNION ALL SELECT concat_ws(' ', table_name, column_name, data_type, is_nullable, column_default) FROM information_schema.columns WHERE table_name LIKE 'ecom%') _ (line)`

func movePostgresSchema(l *lab) {
	from, to := l.ordersInPostgres(10), l.postgresTarget().Another(l)
	l.exec(from.DB, constrainOrders)
	declared := func(database *testserver.PostgresDatabase) (lines string) {
		l.must(database.DB.QueryRow(declaredInPostgres).Scan(&lines))
		return lines
	}
	orders, customers := l.tableDigest(from.DB, ordersTable), l.tableDigest(from.DB, customersTable)
	movedBy := func(name string, work func() sample) *contender {
		return table{l, to.DB, ordersTable, "DROP TABLE IF EXISTS " + customersTable + "; CHECKPOINT"}.filledBy(name, orders, func() sample {
			s := work()
			l.expect("the table "+customersTable, l.tableDigest(to.DB, customersTable), customers)
			if got, want := declared(to), declared(from); got != want {
				l.Fatalf("%s has made\n%s\nand the source has\n%s", name, got, want)
			}
			return s
		})
	}
	f := l.saveFlow("postgres_schema", endpoint{"postgres", from.Options}, endpoint{"postgres", to.Options},
		`read_from(Source("From", table_re=".*")).write_to(Sink("To").copy_schema())`)
	tap := movedBy("`tap`", f.reload)
	dump := movedBy("`pg_dump` into `psql`", func() sample {
		return l.timed(func() { l.pipe(l.postgresTool("pg_dump", from, "--no-publications"), l.psql(to)) })
	})
	race(nil, []*contender{tap}, dump)
	rows := orders.Documents + customers.Documents
	l.report.compare("Move "+grouped(rows)+" rows with their indexes and constraints, PostgreSQL to PostgreSQL", rows, tap, dump, 0.9)
}

func drainIntoPostgres(l *lab) {
	p := l.newPostgresPair("postgres_drain", 1)
	p.flow.catchUp()
	p.copyThroughPipe()
	l.exec(p.from.DB, "CREATE PUBLICATION native FOR TABLE ecom_orders")
	l.exec(p.to.DB, "CREATE SUBSCRIPTION native CONNECTION '"+p.from.URL+"' PUBLICATION native WITH (copy_data = false, enabled = false)")

	var want digest
	pending := l.newBacklog(p.from.DB, ordersTable)
	tap := p.target("orders").changedBy("`tap`", &want, p.flow.catchUp)
	native := p.target(ordersTable).changedBy("A native subscription", &want, func() sample { return p.subscribeUntil(pending.lastID) })
	race(func() {
		pending.commitMixed()
		want = l.tableDigest(p.from.DB, ordersTable)
	}, []*contender{tap}, native)
	l.report.compare("Drain "+grouped(pending.changes)+" mixed changes, PostgreSQL to PostgreSQL", pending.changes, tap, native, 1)
}

// subscribeUntil runs the subscription until an order has arrived. It applies transactions in their order.
func (p postgresPair) subscribeUntil(order int64) sample {
	defer p.exec(p.to.DB, "ALTER SUBSCRIPTION native DISABLE")
	return p.timed(func() {
		p.exec(p.to.DB, "ALTER SUBSCRIPTION native ENABLE")
		// The pauses of poll.Until grow too long for a timing.
		for arrived, deadline := false, time.Now().Add(poll.Deadline); !arrived; time.Sleep(5 * time.Millisecond) {
			p.must(p.to.DB.QueryRow("SELECT EXISTS (SELECT FROM ecom_orders WHERE order_id = $1)", order).Scan(&arrived))
			if time.Now().After(deadline) {
				p.Fatal("the subscription did not catch up")
			}
		}
	})
}
