package repl

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"tap/internal/poll"
	"tap/repl/internal/ptytest"
	"tap/repl/monitor"
)

// newSlowShop also has a flow named slow, whose load outlasts any test.
func newSlowShop(t *testing.T) *fixture {
	f := newShop(t)
	_, err := f.database("shop.db").Exec(`CREATE TABLE events (id INTEGER PRIMARY KEY);
		WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 9000) INSERT INTO events SELECT i FROM n`)
	f.check(err)
	f.output(`Flow("slow").read_from(Source("Shop", table="events", max_rows_per_second=20)).write_to("Views.events").save()`)
	return f
}

func awaitMatch(t *testing.T, s *ptytest.Session, pattern string) {
	t.Helper()
	poll.Until(t, "the screen to match "+pattern, func() bool { return regexp.MustCompile(pattern).MatchString(s.Screen()) })
}

const slowLoad = `░+ \d+% of 9,000 rows, ETA \d+[ms]`

func TestMonitorFollowsAFlowAndPutsTheScreenBack(t *testing.T) {
	f := newSlowShop(t)
	f.output("start slow")
	s := f.openPrompt()
	s.Type("monitor slow\r")
	awaitMatch(t, s, `(?s)^slow  running, initial_sync.*\nrate .*█.* rows/s.*\nlag .*\nload .*`+slowLoad+`.*write_to Views.events +[1-9]\d+ +[1-9]\d+\n+q leaves$`)

	s.Resize(44, 9)
	awaitMatch(t, s, `(?s)^slow  running.*\nload  [█░]{6} \d+% of.*\nq leaves  ↑↓ scroll  lines 1-\d of \d$`)
	s.Type("\x1b[B\x1bOB")
	s.Await("lines 3-")
	s.Resize(80, 24)

	_, err := f.control.Kill(t.Context(), "slow")
	f.check(err)
	awaitMatch(t, s, `(?s)^slow  error.*\nerror: its process, \d+, ended unexpectedly`)
	f.output("start slow")
	awaitMatch(t, s, `(?s)^slow  running.*\nlast error, at [\d:]+: its process`)
	f.output("delete slow -y")
	s.Await("not found")

	s.Type("q6 * 7\r")
	s.AwaitEnd("42\ntap>")
	if screen := s.Screen(); strings.Contains(screen, "q leaves") {
		t.Errorf("the monitor is still on the screen")
	}
	s.Type("exit\r")
	s.Exit()
}

func TestMonitorOfAllFlowsTakesInNewOnesAndLeavesOnCtrlC(t *testing.T) {
	f := newSlowShop(t)
	s := f.openPrompt()
	s.Paste("monitor\nprint('never')\n")
	awaitMatch(t, s, `^flow +status +rows +rows/s +lag\norders +edit +0 .*\nslow +edit `)
	f.output(`start slow; start orders
Flow("third").read_from("Shop.orders").write_to("Views.third").save()`)
	awaitMatch(t, s, `\norders +cdc +3 .*\nslow +initial_sync .*█.*\n.*`+slowLoad+`.*\nthird +edit`)
	s.Type("\x03")
	s.AwaitEnd("tap> monitor\ntap>")
	s.Type("\x04")
	s.Exit()
}

func TestMonitorRestoresTheTerminalAfterAScriptOrASignal(t *testing.T) {
	f := newShop(t)
	script := f.openTerminal(f.script("monitor orders\nprint('after')\n"))
	script.Await("orders  edit")
	script.Type("q")
	if status := script.Exit(); status != 0 {
		t.Errorf("exit status %d", status)
	}
	awaitMatch(t, script, `^after$`)

	prompt := f.openPrompt()
	prompt.Type("monitor\r")
	prompt.Await("q leaves")
	f.check(prompt.Cmd.Process.Signal(syscall.SIGTERM))
	prompt.Exit()
	prompt.Await("tap> monitor")
}

func TestMonitorReportsAndReturnsAwayFromATerminal(t *testing.T) {
	f := newSlowShop(t)
	f.output("start slow; start orders; wait orders")
	poll.Until(t, "an ETA", func() bool {
		var report monitor.Report
		f.check(json.Unmarshal([]byte(f.output("monitor slow --json")), &report))
		return report.Name == "slow" && report.Load != nil && report.Load.Estimate == 9000 && report.Load.ETASeconds > 0
	})
	if text := f.output("monitor orders -n 2"); strings.Count(text, "rows  3 written") != 2 || strings.Contains(text, "\x1b") || strings.Contains(text, "q leaves") {
		t.Errorf("got:\n%s", text)
	}
	f.output("stop slow")
	var reports []monitor.Report
	f.check(json.Unmarshal([]byte(f.output("monitor --json")), &reports))
	if len(reports) != 2 || reports[0].Load != nil || reports[1].Load.ETASeconds != 0 {
		t.Errorf("got %+v", reports)
	}
	_ = f.fails("monitor nothing", "not found")
}

func TestWaitsShowABarAtATerminalAndLeaveNoTrace(t *testing.T) {
	f := newSlowShop(t)
	f.output("start slow")
	s := f.openPrompt()
	for _, step := range [][2]string{
		{"wait slow", "slow: loading"},
		{`get_flow("slow").wait_initial_sync()`, "slow: loading"},
		{"verify slow", "waiting for the flow: loading"},
		{`get_flow("slow").stop().verify()`, "Task stop succeed\nrecomputing"},
	} {
		s.Type(step[0] + "\r")
		awaitMatch(t, s, regexp.QuoteMeta(step[0])+"\n"+step[1]+" █*"+slowLoad+`\S*$`)
		s.Type("\x03")
		s.AwaitEnd("tap>")
		if strings.Contains(s.Screen(), "9,000") {
			t.Fatalf("%s left its progress behind", step[0])
		}
	}
}

func TestALongWaitPrintsPlainLinesElsewhere(t *testing.T) {
	f := newSlowShop(t)
	f.output("start slow")
	ctx, cancel := context.WithCancel(t.Context())
	before, ended := f.stdout.String(), make(chan error)
	go func() { ended <- f.Eval(ctx, "wait slow") }()
	line := regexp.MustCompile(`(?m)^slow: initial_sync, \d+ rows, \d+ rows/s, delay \d+ms, \d+% of 9,000 rows, ETA \w+\n`)
	poll.Until(t, "a line of progress", func() bool { return line.MatchString(f.stderr.String()) })
	cancel()
	if err := <-ended; err == nil || f.stdout.String() != before || strings.ContainsAny(f.stderr.String(), "\x1b\r") {
		t.Errorf("ended with %v, after printing %q and %q", err, f.stdout.String(), f.stderr.String())
	}
}

func TestRunKeepsALineForEachFlowAtATerminal(t *testing.T) {
	f := newSlowShop(t)
	s := ptytest.Start(t, exec.Command(os.Args[0], "--home", f.home.Dir(), "run", "orders", "slow"), ptytest.Window{Columns: 80, Rows: 24})
	awaitMatch(t, s, `(?m)^orders: cdc, 3 rows`)
	awaitMatch(t, s, `(?m)^slow: loading █*`+slowLoad)
	f.check(s.Cmd.Process.Signal(syscall.SIGTERM))
	s.Exit()
	awaitMatch(t, s, `^(\n?(orders|slow): stop, \d+ rows){2}$`)
}
