package bench

import (
	"database/sql"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/internal/testserver"
)

// lab has what the scenarios share. Each server and data set is made when first asked for.
type lab struct {
	*testing.B
	report report
	// servers are the processes whose CPU time is counted.
	servers []int

	// A SQL target is on a server of its own.
	postgres, postgresTarget func() *testserver.PostgresDatabase
	mysql, mysqlTarget       func() *testserver.MySQLDatabase
	mongodb                  func() *testserver.MongoDatabase
	// shop is the demo shop. manyOrders has only its orders, ten times over.
	shop, manyOrders func() shop
}

func newLab(b *testing.B) *lab {
	l := &lab{B: b}
	l.mysql = sync.OnceValue(func() *testserver.MySQLDatabase { return l.startMySQL() })
	l.mysqlTarget = sync.OnceValue(func() *testserver.MySQLDatabase { return l.startMySQL("--server-id=2") })
	l.postgres, l.postgresTarget = sync.OnceValue(l.startPostgres), sync.OnceValue(l.startPostgres)
	l.mongodb = sync.OnceValue(l.startMongoDB)
	l.shop = sync.OnceValue(l.createShop)
	l.manyOrders = sync.OnceValue(func() shop { return l.multiplyShop("many_orders", 10, ordersTable) })
	return l
}

func (l *lab) must(err error) {
	if err != nil {
		l.Helper()
		l.Fatal(err)
	}
}

func (l *lab) exec(db *sql.DB, statements string) {
	l.Helper()
	if _, err := db.Exec(statements); err != nil {
		l.Fatalf("%.300s: %v", statements, err)
	}
}

// startMySQL puts back the stock settings that the tests' servers give up. Its cache holds the data, as a production server's does.
func (l *lab) startMySQL(args ...string) *testserver.MySQLDatabase {
	stock := strings.Fields("--innodb-flush-log-at-trx-commit=1 --sync-binlog=1 --innodb-doublewrite=ON --innodb-redo-log-capacity=100M")
	server := testserver.PrivateMySQL(l, slices.Concat(stock, []string{"--innodb-buffer-pool-size=2G"}, args)...)
	var pidFile string
	l.must(server.DB.QueryRow("SELECT @@pid_file").Scan(&pidFile))
	l.servers = append(l.servers, l.pidIn(pidFile))
	return server
}

func (l *lab) startMongoDB() *testserver.MongoDatabase {
	server := testserver.PrivateMongoDB(l, true)
	var status struct{ PID int }
	l.must(server.DB.RunCommand(l.Context(), bson.M{"serverStatus": 1}).Decode(&status))
	l.servers = append(l.servers, status.PID)
	return server
}

// sample is one run of tap or of a baseline.
type sample struct {
	elapsed, serverCPU time.Duration
	// cpu and peakBytes are those of the flow's process.
	cpu       time.Duration
	peakBytes int64
	// p50 and p99 are of the lag, where that is measured.
	p50, p99 time.Duration
}

func (l *lab) timed(work func()) sample {
	cpu, started := l.cpuTime(l.servers...), time.Now()
	work()
	return sample{elapsed: time.Since(started), serverCPU: l.cpuTime(l.servers...) - cpu}
}

// tool finds a server's client on PATH, or where `make servers` installs it.
func (l *lab) tool(folder, name string, args ...string) *exec.Cmd {
	path, err := exec.LookPath(name)
	if err != nil {
		cache, _ := os.UserCacheDir()
		path, err = exec.LookPath(filepath.Join(cache, "tap", folder, "bin", name))
	}
	if err != nil {
		l.Fatalf("%s is not installed; run make servers", name)
	}
	command := exec.CommandContext(l.Context(), path, args...)
	command.Stderr = os.Stderr
	return command
}

// mysqlTool connects without TLS, which tap does not use on the loopback either.
func (l *lab) mysqlTool(name string, server *testserver.MySQLDatabase, args ...string) *exec.Cmd {
	connection := []string{
		"--no-defaults", "--host", server.Host, "--port", server.Port, "--user", "root", "--ssl-mode=DISABLED", "--default-character-set=utf8mb4",
	}
	return l.tool("mysql", name, append(connection, args...)...)
}

func (l *lab) pipe(from, to *exec.Cmd) {
	var err error
	to.Stdin, err = from.StdoutPipe()
	l.must(err)
	l.must(from.Start())
	l.must(to.Run())
	l.must(from.Wait())
}
