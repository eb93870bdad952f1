package repl

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"tap/repl/internal/ptytest"
)

func (f *fixture) openTerminal(args ...string) *ptytest.Session {
	cmd := exec.Command(os.Args[0], append([]string{"--home", f.home.Dir()}, args...)...)
	return ptytest.Start(f.t, cmd, ptytest.Window{Columns: 80, Rows: 24})
}

func (f *fixture) openPrompt() *ptytest.Session {
	s := f.openTerminal()
	s.AwaitEnd("tap>")
	return s
}

func TestThePromptCarriesOnAfterErrorsAndInterrupts(t *testing.T) {
	s := newFixture(t).openPrompt()
	s.Await("There are no data sources yet")
	s.Type("def spin():\r")
	s.AwaitEnd("tap> def spin():\n ...")
	s.Type("\tprint('spinning')\r\twhile True: pass\r\rstop\r")
	s.AwaitEnd("usage: stop FLOW|all [--json]\ntap>")
	s.Type("spin()\r")
	s.AwaitEnd("\nspinning")
	s.Type("\x03")
	s.AwaitEnd("^C\ntap>")
	s.Type("x = [\r")
	s.AwaitEnd("tap> x = [\n ...")
	s.Type("\x036 * 7\r")
	s.AwaitEnd("42\ntap>")
	s.Type("exit\r")
	if status := s.Exit(); status != 0 {
		t.Errorf("exit status %d", status)
	}
}

func TestAPastedFlowRunsAndOutlivesThePrompt(t *testing.T) {
	f := newShop(t)
	s := f.openPrompt()
	s.Paste(`tap> def paid(record):
         keep = record["status"] == "paid"

         return record if keep else None

tap> flow = Flow("paid orders")
          .read_from(Shop.orders)  \
          .py(paid)
          .write_to(Views.paid)
          .save();
start flow; wait flow
count Views.paid
logs flow -f
print("never")
`)
	s.Await("table paid has 1 records\ntap> logs flow -f\n")
	s.Await("level=INFO")
	s.Type("\x03")
	s.AwaitEnd("\n\ntap>")
	s.Type("\x04")
	s.AwaitEnd("Still running in the background: paid orders")
	s.Exit()
	f.prints(`get_flow("paid orders").status() == "running"`, "True\n")
}

func TestThePromptIndentsBlocksButNotText(t *testing.T) {
	s := newFixture(t).openPrompt()
	_, firstPromptRow := s.Cursor()
	s.AwaitCursor(len(mainPrompt), firstPromptRow)
	for row, line := range []struct {
		keys   string
		margin int
	}{{"def f(x):", 4}, {"if x:", 8}, {"return 1", 4}, {"return [", 8}, {"'''a:", 0}} {
		for _, key := range line.keys {
			column, _ := s.Cursor()
			s.Type(string(key))
			s.AwaitCursor(column+1, firstPromptRow+row)
		}
		s.Type("\r")
		s.AwaitCursor(len(continuationPrompt)+line.margin, firstPromptRow+row+1)
	}
}

func TestDeleteAsksAtATerminal(t *testing.T) {
	const question = "Are you sure you want to delete flow orders (y/[n]):"
	f := newShop(t)
	s := f.openPrompt()
	s.Type("delete orders\r")
	s.AwaitEnd(question)
	s.Type("\r")
	s.AwaitEnd("flow orders was not deleted\ntap>")
	s.Type("get_flow('orders').delete()\r")
	s.AwaitEnd(question)
	s.Type("\x03")
	s.AwaitEnd("tap>")
	if !f.hasFlow("orders") {
		t.Fatal("the flow was deleted without a yes")
	}

	script := f.openTerminal(f.script("delete orders\n"))
	script.AwaitEnd(question)
	script.Type("y\r")
	if status := script.Exit(); status != 0 || f.hasFlow("orders") {
		t.Errorf("exit status %d, and the flow is there: %v", status, f.hasFlow("orders"))
	}
}

func TestThePromptShowsAChangeAndMakesItOnlyAfterAYes(t *testing.T) {
	const (
		change   = `Flow("orders").read_from("Shop.orders").exclude("status").write_to("Views.orders").save()` + "\r"
		question = "Change it in place (y/[n]):"
	)
	f := newShop(t)
	f.output("start orders; wait orders")
	views := f.database("views.db")
	columns := func() (names string) {
		f.check(views.QueryRow("SELECT group_concat(name) FROM pragma_table_info('orders')").Scan(&names))
		return names
	}
	s := f.openPrompt()
	for _, no := range []string{"\r", "\x03"} {
		s.Type("\x0c" + change)
		s.AwaitEnd("! the column status is dropped\n" + question)
		s.Type(no)
		s.AwaitEnd("tap>")
		f.output("wait orders")
		if columns() != "id,status,total" || strings.Contains(f.output("export orders"), "exclude") {
			t.Fatalf("the answer %q has changed the flow", no)
		}
	}
	s.Type(change)
	s.AwaitEnd(question)
	s.Type("y\r")
	s.Await("Flow saved: orders")
	f.output("wait orders")
	f.prints("count Views.orders", "table orders has 3 records\n")
	if got := columns(); got != "id,total" {
		t.Errorf("got the columns %s", got)
	}
}

func TestSignalsRestoreTheTerminal(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGABRT} {
		for state, step := range map[string]struct{ keys, shown string }{
			"editing":    {"1 + ", "tap> 1 +"},
			"in a paste": {"if True:\r\tprint('busy')\r\twhile True: pass\r1\r", "\nbusy"},
		} {
			t.Run(signal.String()+" "+state, func(t *testing.T) {
				f := newFixture(t)
				s := f.openPrompt()
				s.Type(step.keys)
				s.AwaitEnd(step.shown)
				f.check(s.Cmd.Process.Signal(signal))
				if status := s.Exit(); status != 1 {
					t.Errorf("exit status %d, want 1", status)
				}
			})
		}
	}
}

func TestALongErrorIsBrokenBetweenWords(t *testing.T) {
	s := newFixture(t).openPrompt()
	s.Type("preview\r")
	s.AwaitEnd(`preview: FLOW is missing
  usage: preview FLOW [-n N] [--steps] [--key KEY] [--table T] [--scan ROWS]
    [-t SECONDS] [--full] [--json]
tap>`)
}
