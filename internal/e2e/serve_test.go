package e2e

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"tap/connectors"
	"tap/internal/expect"
	"tap/internal/poll"
)

// server is a running tap serve.
type server struct {
	t       *testing.T
	address string
	log     string
	stop    func()
}

func (s *shell) serve(t *testing.T) *server {
	served := &server{t: t, log: filepath.Join(t.TempDir(), "log")}
	log, err := os.Create(served.log)
	expect.NoError(t, err)
	defer log.Close()
	cmd := exec.Command(binary, "--home", s.home, "serve", "--listen", "127.0.0.1:0")
	cmd.Env, cmd.Stderr = s.env, log
	expect.NoError(t, cmd.Start())
	served.stop = sync.OnceFunc(func() {
		expect.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
		err := cmd.Wait()
		t.Logf("the log of tap serve:\n%s", served.logged())
		expect.NoError(t, err)
	})
	t.Cleanup(served.stop)
	poll.Until(t, "tap serve to log a line", func() bool { return strings.Contains(served.logged(), "\n") })
	address := regexp.MustCompile(`address=(\S+)`).FindStringSubmatch(served.logged())
	if address == nil {
		t.Fatal("tap serve has named no address")
	}
	served.address = address[1]
	return served
}

func (s *server) logged() string {
	log, _ := os.ReadFile(s.log)
	return string(log)
}

func (s *server) get(path string) (code int, body string) {
	response, err := http.Get("http://" + s.address + path)
	expect.NoError(s.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	expect.NoError(s.t, err)
	return response.StatusCode, string(text)
}

// metric is -1 for a series that is missing.
func (s *server) metric(name, flow string) float64 {
	_, body := s.get("/metrics")
	_, rest, found := strings.Cut(body, fmt.Sprintf("\ntap_flow_%s{flow=%q} ", name, flow))
	if !found {
		return -1
	}
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	expect.NoError(s.t, err)
	return value
}

func (s *server) await(name, flow string, least float64) {
	s.t.Helper()
	poll.Until(s.t, fmt.Sprint(name, " of ", flow, " to reach ", least), func() bool { return s.metric(name, flow) >= least })
}

// servedShop copies the table t of one SQLite file into tables of another.
type servedShop struct {
	*shell
	source, target *sql.DB
}

func newServedShop(t *testing.T) servedShop {
	t.Parallel()
	shop, dir := servedShop{shell: newShell(t)}, t.TempDir()
	open := func(name string) *sql.DB {
		db, err := sql.Open("sqlite", filepath.Join(dir, name)+"?_pragma=busy_timeout(60000)&_pragma=journal_mode(wal)")
		expect.NoError(t, err)
		t.Cleanup(func() { expect.NoError(t, db.Close()) })
		expect.NoError(t, db.Ping())
		shop.eval(declare("sqlite", name, connectors.Options{"path": filepath.Join(dir, name)}))
		return db
	}
	shop.source, shop.target = open("From"), open("To")
	shop.change("CREATE TABLE t (id INTEGER PRIMARY KEY, note TEXT); INSERT INTO t VALUES (1, 'a')")
	return shop
}

func (s servedShop) change(statements string) {
	_, err := s.source.Exec(statements)
	expect.NoError(s.t, err)
}

func (s servedShop) save(flow, methods string) {
	s.eval(fmt.Sprintf(`Flow(%q).read_from("From.t")%s.write_to("To.%[1]s").save()`, flow, methods))
}

func (s servedShop) awaitRows(table string, want int) {
	s.t.Helper()
	poll.Until(s.t, fmt.Sprint(want, " rows in ", table), func() bool {
		var got int
		return s.target.QueryRow("SELECT count(*) FROM "+table).Scan(&got) == nil && got == want
	})
}

func TestServeRestartsACrashedFlowAndReportsIt(t *testing.T) {
	shop := newServedShop(t)
	shop.save("live", "")
	served := shop.serve(t)
	shop.eval("start live\nwait live")
	served.await("wanted", "live", 1)
	expect.NoError(t, syscall.Kill(shop.status("live").PID, syscall.SIGKILL))
	shop.change("INSERT INTO t VALUES (2, 'b')")
	shop.awaitRows("live", 2)
	for name, want := range map[string]float64{"errors_total": 1, "restarts_total": 1, "rows_total": 2, "up": 1, "healthy": 1, "loaded": 1, "state_bytes": 1} {
		served.await(name, "live", want)
	}
	if code, body := served.get("/healthz"); code != http.StatusOK {
		t.Errorf("/healthz gave %d: %s", code, body)
	}

	served.stop()
	shop.change("INSERT INTO t VALUES (3, 'c')")
	shop.awaitRows("live", 3)
}

func TestAfterARebootServeResumesOnlyWhatWasStartedAndNotStopped(t *testing.T) {
	shop := newServedShop(t)
	for _, flow := range []string{"terminated", "killed", "stopped", "crashed_then_stopped", "was_reset", "foreground"} {
		shop.save(flow, "")
		shop.eval(fmt.Sprintf("start %s\nwait %[1]s", flow))
	}
	shop.save("unstarted", "")
	shop.save("completed", ".full_sync()")
	shop.eval("start completed\nwait completed\nstop stopped")
	expect.NoError(t, syscall.Kill(shop.status("terminated").PID, syscall.SIGTERM))
	for _, flow := range []string{"killed", "crashed_then_stopped", "was_reset", "foreground"} {
		shop.kill(flow)
	}
	shop.eval("stop crashed_then_stopped\nreset was_reset")
	foreground := exec.Command(binary, "--home", shop.home, "run", "foreground")
	expect.NoError(t, foreground.Start())
	poll.Until(t, "the foreground run", func() bool { return shop.status("foreground").Phase == "cdc" })
	expect.NoError(t, foreground.Process.Signal(syscall.SIGTERM))
	expect.NoError(t, foreground.Wait())

	shop.change("INSERT INTO t VALUES (2, 'b')")
	served := shop.serve(t)
	shop.awaitRows("terminated", 2)
	shop.awaitRows("killed", 2)
	for flow, want := range map[string]string{
		"stopped": "stop", "crashed_then_stopped": "error", "was_reset": "edit", "foreground": "stop", "unstarted": "edit", "completed": "complete",
	} {
		if got := shop.status(flow).Status; got != want || served.metric("wanted", flow) != 0 {
			t.Errorf("%s has the status %s, want %s and not wanted", flow, got, want)
		}
	}
}

func TestServeRetriesAFailedFlowUntilItsRowIsMended(t *testing.T) {
	shop := newServedShop(t)
	shop.save("picky", `.js("if (record.note === 'bad') throw 'no'; return record")`)
	shop.eval("start picky")
	served := shop.serve(t)
	served.await("up", "picky", 1)
	shop.change("INSERT INTO t VALUES (2, 'bad')")
	served.await("restarts_total", "picky", 1)
	shop.change("UPDATE t SET note = 'good'")
	shop.awaitRows("picky", 2)
}

func TestServeStartsScheduledPassesWithoutOverlap(t *testing.T) {
	shop := newServedShop(t)
	shop.save("often", `.full_sync().schedule("@every 1s")`)
	shop.change("CREATE TABLE many (id INTEGER PRIMARY KEY); WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3600) INSERT INTO many SELECT i FROM n")
	shop.eval(`Flow("slow").read_from(Source("From.many", max_rows_per_second=1)).write_to("To.slow").full_sync().schedule("@every 1s").save()`)
	served := shop.serve(t)
	shop.awaitRows("often", 1)
	shop.change("INSERT INTO t VALUES (2, 'b')")
	shop.awaitRows("often", 2)
	served.await("rows_total", "slow", 1)
	served.await("skipped_runs_total", "slow", 1)
	if starts := strings.Count(shop.eval("logs slow"), "flow started"); starts != 1 {
		t.Errorf("the slow flow was started %d times, want once", starts)
	}

	shop.eval("stop often")
	shop.change("INSERT INTO t VALUES (3, 'c')")
	served.await("skipped_runs_total", "slow", served.metric("skipped_runs_total", "slow")+2)
	shop.awaitRows("often", 2)
	shop.eval("start often\nwait often")
	shop.change("INSERT INTO t VALUES (4, 'd')")
	shop.awaitRows("often", 4)
}

func TestStatusSaysWhetherAndWhenAScheduleWillRun(t *testing.T) {
	shop := newServedShop(t)
	shop.save("rare", `.full_sync().schedule("@every 876000h")`)
	expect := func(line string, fields map[string]any) {
		t.Helper()
		if text := shop.eval("status rare"); !strings.HasPrefix(text, "job current status is: ") || !strings.Contains(text, "\nschedule: @every 876000h, "+line+"\n") {
			t.Errorf("status gave %q, want a later line that ends in %q", text, line)
		}
		var got struct{ Schedule map[string]any }
		expect.NoError(t, json.Unmarshal([]byte(shop.eval("status rare --json")), &got))
		fields["cron"] = "@every 876000h"
		if !maps.Equal(got.Schedule, fields) {
			t.Errorf("the schedule is %v, want %v", got.Schedule, fields)
		}
	}
	expect("but no tap serve is running to start its passes", map[string]any{"suspended": false, "unattended": true})

	served, next := shop.serve(t), time.Date(2069, time.December, 7, 0, 0, 0, 0, time.UTC)
	expect("next run: 2069-12-07 00:00:00 UTC", map[string]any{"suspended": false, "unattended": false, "next_run": next.Format(time.RFC3339)})
	served.await("next_run_timestamp_seconds", "rare", 1)
	if got := served.metric("next_run_timestamp_seconds", "rare"); got != float64(next.Unix()) {
		t.Errorf("tap serve plans the run for %.0f, and status for %d", got, next.Unix())
	}

	shop.eval("stop rare")
	expect("suspended until the next start", map[string]any{"suspended": true, "unattended": false})
	served.stop()
	expect("suspended until the next start, and no tap serve is running to start its passes", map[string]any{"suspended": true, "unattended": true})

	shop.save("plain", "")
	if text := shop.eval("status plain\nstatus plain --json"); strings.Contains(text, "schedule") {
		t.Errorf("a flow with no schedule has the status %s", text)
	}
}

func TestServeRefusesBadInputAndChangesNothing(t *testing.T) {
	shop := newServedShop(t)
	shop.fails(`Flow("f").schedule("every day")`, `"every day" is not a schedule`, "*/15 * * * *")
	shop.fails(`Flow("f").read_from("From.t").write_to("To.f").schedule("@daily").save()`, "never ends", "full_sync()")
	shop.save("down", "")
	shop.eval("start down")
	shop.kill("down")
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	expect.NoError(t, err)
	defer busy.Close()
	expectRefusal := func(address, want string) {
		t.Helper()
		if _, stderr, err := shop.try("serve", "--listen", address); err == nil || !strings.Contains(stderr, want) {
			t.Errorf("--listen %s gave %v: %s\nwant a failure with %q", address, err, stderr, want)
		}
	}
	expectRefusal(busy.Addr().String(), "address already in use\n  name a free address")
	expectRefusal("9464", "want HOST:PORT")
	if status := shop.status("down").Status; status != "error" {
		t.Errorf("the flow has the status %s, want it left in error", status)
	}

	served := shop.serve(t)
	expectRefusal("127.0.0.1:0", "another tap serve")
	served.await("healthy", "down", 1)
	damaged := filepath.Join(shop.home, "flows", "abc123")
	expect.NoError(t, os.Mkdir(damaged, 0o700))
	expect.NoError(t, os.WriteFile(filepath.Join(damaged, "flow.json"), []byte("{"), 0o600))
	poll.Until(t, "/healthz to name the damaged flow", func() bool {
		code, body := served.get("/healthz")
		return code == http.StatusServiceUnavailable && strings.Contains(body, "abc123")
	})
	served.await("up", "down", 1)
	expect.NoError(t, os.RemoveAll(damaged))

	placement := shop.flowFile("down", "cluster.json")
	expect.NoError(t, os.WriteFile(placement, []byte("{"), 0o600))
	poll.Until(t, "/healthz to name the damaged note of a cluster", func() bool {
		_, body := served.get("/healthz")
		return strings.Contains(body, "cluster.json")
	})
	expect.NoError(t, os.Remove(placement))
}

func TestTheAlertRulesAndTheManualNameTheMetricsThatAreServed(t *testing.T) {
	shop := newServedShop(t)
	shop.save("nightly", `.full_sync().schedule("@yearly")`)
	served := shop.serve(t)
	served.await("next_run_timestamp_seconds", "nightly", 1)
	_, body := served.get("/metrics")
	body += "tap_flow_retained_log_bytes{" // only PostgreSQL has it
	name := regexp.MustCompile(`tap_flow_\w+`)
	rules, err := os.ReadFile("../../examples/deploy/alerts.yml")
	expect.NoError(t, err)
	manual, err := os.ReadFile("../../docs/reference/serve.md")
	expect.NoError(t, err)
	for _, metric := range name.FindAllString(string(rules)+string(manual), -1) {
		if !strings.Contains(body, metric+"{") {
			t.Errorf("%s is not served", metric)
		}
	}
	for _, metric := range name.FindAllString(body, -1) {
		if !strings.Contains(string(manual), "`"+metric+"`") {
			t.Errorf("%s is not in the manual", metric)
		}
	}
}
