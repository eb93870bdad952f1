package main

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/internal/expect"
	"tap/internal/poll"
	"tap/internal/testserver"
)

// transcript collects a process's output while a test reads it.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

// demoRun is a `tap demo` under test.
type demoRun struct {
	*exec.Cmd
	t      *testing.T
	tmp    string
	input  io.WriteCloser
	output transcript
	exited chan struct{}
}

func newDemoRun(t *testing.T, args ...string) *demoRun {
	run := &demoRun{Cmd: exec.Command("tap", append([]string{"demo"}, args...)...), t: t, tmp: t.TempDir(), exited: make(chan struct{})}
	run.Env = append(os.Environ(), quickExit, "TMPDIR="+run.tmp)
	return run
}

// launchDemo starts a demo that reads from a pipe.
func launchDemo(t *testing.T, args ...string) *demoRun {
	t.Helper()
	run := newDemoRun(t, args...)
	run.Stdout, run.Stderr = &run.output, &run.output
	var err error
	run.input, err = run.StdinPipe()
	expect.NoError(t, err)
	expect.NoError(t, run.Start())
	run.watch()
	return run
}

// watch notes the exit of a started demo, and ends it after the test.
func (r *demoRun) watch() {
	go func() {
		_ = r.Wait()
		close(r.exited)
	}()
	r.t.Cleanup(func() {
		_ = r.Process.Signal(syscall.SIGTERM)
		<-r.exited
		if r.t.Failed() {
			r.t.Log(r.output.String())
		}
	})
}

func (r *demoRun) hasExited() bool {
	select {
	case <-r.exited:
		return true
	default:
		return false
	}
}

// expect waits for output, and gives the pattern's last group.
func (r *demoRun) expect(pattern string) (group string) {
	r.t.Helper()
	poll.Until(r.t, pattern, func() bool {
		exited := r.hasExited()
		match := regexp.MustCompile(pattern).FindStringSubmatch(r.output.String())
		if match != nil {
			group = match[len(match)-1]
		} else if exited {
			r.t.Fatalf("the demo ended without printing %s", pattern)
		}
		return match != nil
	})
	return group
}

func (r *demoRun) enter(line string) {
	r.t.Helper()
	_, err := fmt.Fprintln(r.input, line)
	expect.NoError(r.t, err)
}

// expectPID reads the answer to a status command.
func (r *demoRun) expectPID() int {
	r.t.Helper()
	pid, err := strconv.Atoi(r.expect(`pid: (\d+)\s`))
	expect.NoError(r.t, err)
	return pid
}

func (r *demoRun) home() string { return r.expect(`removes the home (\S+)\n`) }

// followSuggestions types the lines that the demo suggests, and gives the pids of its flows.
func (r *demoRun) followSuggestions() (pids []int) {
	r.t.Helper()
	controller, err := controllerOf(r.home())
	expect.NoError(r.t, err)
	for _, line := range regexp.MustCompile(`(?m)^  (.*)$`).FindAllStringSubmatch(r.expect(`(?s)Look around.*Leaving`), -1) {
		r.enter(line[1])
	}
	r.expect(`table \S*delivered_orders has [1-9]\d+ records`)
	for _, name := range []string{"order_view", "category_sales", "delivered_orders"} {
		status, err := controller.Status(r.t.Context(), name)
		expect.NoError(r.t, err)
		if status.PID == 0 {
			r.t.Fatalf("%s is not running: %+v", name, status)
		}
		pids = append(pids, status.PID)
	}
	return pids
}

// expectCleanExit wants the exit status, and neither a flow nor a file left.
func (r *demoRun) expectCleanExit(status int, pids ...int) {
	r.t.Helper()
	poll.Until(r.t, "the demo to exit", r.hasExited)
	if got := r.ProcessState.ExitCode(); got != status {
		r.t.Errorf("exit status %d, want %d", got, status)
	}
	if left, _ := os.ReadDir(r.tmp); len(left) > 0 {
		r.t.Errorf("the demo left %v", left)
	}
	for _, pid := range pids {
		poll.Until(r.t, "a flow's process to be gone", func() bool {
			state, _ := exec.Command("ps", "-o", "stat=", "-p", fmt.Sprint(pid)).Output()
			return len(state) == 0 || bytes.HasPrefix(bytes.TrimSpace(state), []byte("Z"))
		})
	}
}

func TestDemoKeepsALiveViewAndItsSuggestionsWork(t *testing.T) {
	t.Parallel()
	run := launchDemo(t)
	pids := run.followSuggestions()
	poll.Until(t, "a new order in the view, with all its parts", func() bool {
		count, err := query(filepath.Join(run.home(), "views.db"), `SELECT count(*) FROM order_view WHERE order_id > 1000
			AND customer ->> 'customer_city' <> '' AND payments ->> '$[0].payment_value' > 0
			AND items ->> '$[0].product.product_name' <> '' AND items ->> '$[0].seller.seller_city' <> ''`)
		expect.NoError(t, err)
		return count != "0\n"
	})
	run.enter("traffic pause; wait category_sales; count Views.category_sales")
	run.expect(`(?s)is paused.*category_sales has \d+ records`)
	want, err := query(filepath.Join(run.home(), "shop.db"), `SELECT product_category_name, count(DISTINCT order_id), format('%.2f', sum(price))
		FROM ecom_order_items LEFT JOIN ecom_products USING (product_id) GROUP BY 1 ORDER BY 1`)
	expect.NoError(t, err)
	got, err := query(filepath.Join(run.home(), "views.db"), "SELECT category, orders, format('%.2f', revenue) FROM category_sales ORDER BY 1")
	expect.NoError(t, err)
	expect.Equal(t, got, want)
	run.enter(`Flow("orders").read_from("Shop.ecom_sellers").write_to("Views.orders").save()`)
	expect.NoError(t, run.input.Close())
	run.expectCleanExit(0, pids...)
}

func TestDemoStopsItsFlowsWhenItIsEndedAbruptly(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*demoRun){
		"an error":  func(run *demoRun) { run.enter("nonsense()") },
		"a hang-up": func(run *demoRun) { expect.NoError(run.t, run.Process.Signal(syscall.SIGHUP)) },
	} {
		t.Run(name, func(t *testing.T) {
			run := launchDemo(t)
			run.enter("status order_view")
			pid := run.expectPID()
			end(run)
			run.expectCleanExit(1, pid)
		})
	}
}

func TestDemoAtATerminalOutlastsCtrlC(t *testing.T) {
	t.Parallel()
	run := newDemoRun(t)
	terminal, err := pty.StartWithSize(run.Cmd, &pty.Winsize{Rows: 40, Cols: 200})
	expect.NoError(t, err)
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		_, _ = io.Copy(&run.output, terminal)
	}()
	t.Cleanup(func() { _ = terminal.Close() })
	run.input = terminal
	run.watch()

	run.expect(`tap>`)
	run.enter("logs order_view -f")
	run.expect(`flow started`)
	expect.NoError(t, run.Process.Signal(os.Interrupt))
	run.expect(`(?s)flow started.*tap>`)
	run.enter("status order_view")
	pid := run.expectPID()
	run.expect(`(?s)status is: running.*tap>`)
	run.enter("exit")
	run.expectCleanExit(0, pid)
	<-drained
	if screen := run.output.String(); strings.Count(screen, "Type h for help") != 1 || strings.Contains(screen, "Still running") {
		t.Errorf("want one pointer to the help, and no word of flows that go on:\n%s", screen)
	}
}

func mysqlURL(shop *testserver.MySQLDatabase, password string) string {
	address := url.URL{Scheme: "mysql", User: url.UserPassword(shop.Options["username"], password), Host: net.JoinHostPort(shop.Host, shop.Port), Path: shop.Name}
	return address.String()
}

func TestDemoRunsTwiceOnRealServers(t *testing.T) {
	t.Parallel()
	shop, views := testserver.MySQL(t), testserver.MongoDB(t)
	shop.Exec(t, "DROP DATABASE "+shop.Name)
	for range 2 {
		run := launchDemo(t, "--mysql", mysqlURL(shop, shop.Options["password"]), "--mongodb", views.URI)
		pids := run.followSuggestions()
		poll.Until(t, "a new order in the view, with all its parts", func() bool {
			count, err := views.DB.Collection("order_view").CountDocuments(t.Context(), bson.M{
				"order_id": bson.M{"$gt": 1000}, "customer.customer_city": bson.M{"$type": "string"}, "payments.payment_value": bson.M{"$gt": 0},
				"items.product.product_name": bson.M{"$type": "string"}, "items.seller.seller_city": bson.M{"$type": "string"},
			})
			expect.NoError(t, err)
			return count > 0
		})
		run.enter("exit")
		run.expectCleanExit(0, pids...)
	}
}

func TestDemoLeavesOthersDataAlone(t *testing.T) {
	t.Parallel()
	shop, views := testserver.MySQL(t), testserver.MongoDB(t)
	shop.Exec(t, "CREATE TABLE ecom_sellers (id INT PRIMARY KEY); INSERT INTO ecom_sellers VALUES (7)")
	_, err := views.DB.Collection("order_view").InsertOne(t.Context(), bson.M{"_id": 7})
	expect.NoError(t, err)

	for refusal, args := range map[string][]string{
		"tables that it did not make: ecom_sellers":    {"--mysql", mysqlURL(shop, shop.Options["password"])},
		"collections that it did not make: order_view": {"--mongodb", views.URI},
	} {
		run := launchDemo(t, args...)
		run.expect(refusal)
		run.expectCleanExit(1)
	}

	var rows, tables int
	expect.NoError(t, shop.DB.QueryRow("SELECT (SELECT COUNT(*) FROM ecom_sellers), COUNT(*) FROM information_schema.tables WHERE table_schema = DATABASE()").Scan(&rows, &tables))
	documents, err := views.DB.Collection("order_view").CountDocuments(t.Context(), bson.M{})
	expect.NoError(t, err)
	if rows != 1 || tables != 1 || documents != 1 {
		t.Errorf("%d rows, %d tables and %d documents are left, want one of each", rows, tables, documents)
	}
}

func TestDemoKeepsPasswordsOutOfItsErrors(t *testing.T) {
	t.Parallel()
	const password = "hidden-word"
	shop, views := testserver.MySQL(t), testserver.MongoDB(t)
	for cause, args := range map[string][]string{
		"Access denied.*\n  check the URL's user and password": {"--mysql", mysqlURL(shop, password)},
		"MongoDB refused the username or password":             {"--mongodb", strings.Replace(views.URI, "://", "://nobody:"+password+"@", 1)},
		"not of the form mysql://":                             {"--mysql", "mysql://tap:" + password + "%@127.0.0.1/shop"},
		"not of the form mongodb://H":                          {"--mongodb", "mongo://tap:" + password + "@127.0.0.1/views"},
	} {
		run := launchDemo(t, args...)
		run.expect(cause)
		run.expectCleanExit(1)
		if strings.Contains(run.output.String(), password) {
			t.Errorf("%s shows the password", cause)
		}
	}
}
