package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"tap/internal/expect"
	"tap/internal/poll"
)

// checkout is a project's folder.
type checkout struct {
	t   testing.TB
	dir string
}

func newCheckout(t testing.TB, files map[string]string) checkout {
	c := checkout{t, t.TempDir()}
	for name, text := range files {
		c.write(name, text)
	}
	return c
}

func (c checkout) write(name, text string) {
	expect.NoError(c.t, os.MkdirAll(filepath.Dir(filepath.Join(c.dir, name)), 0o700))
	expect.NoError(c.t, os.WriteFile(filepath.Join(c.dir, name), []byte(text), 0o600))
}

func (c checkout) edit(name, old, replacement string) {
	c.t.Helper()
	text := readPage(c.t, filepath.Join(c.dir, name))
	if !strings.Contains(text, old) {
		c.t.Fatalf("%s has no %q", name, old)
	}
	c.write(name, strings.Replace(text, old, replacement, 1))
}

func (c checkout) remove(name string) { expect.NoError(c.t, os.Remove(filepath.Join(c.dir, name))) }

func (c checkout) elsewhere() checkout { return newCheckout(c.t, filesIn(c.t, c.dir)) }

// exits wants an exit status, and output that has every part.
func (s *shell) exits(want int, args []string, parts ...string) string {
	s.t.Helper()
	stdout, stderr, err := s.try(args...)
	status := 0
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status = exit.ExitCode()
	}
	output := stdout + stderr
	if status != want || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(output, part) }) {
		s.t.Fatalf("tap %q gave %v:\n%s\nwant the status %d and %q", args, err, output, want, parts)
	}
	return output
}

func (c checkout) plan(flags ...string) []string { return append([]string{"plan", c.dir}, flags...) }

func (c checkout) apply(flags ...string) []string {
	return append([]string{"apply", c.dir, "-y"}, flags...)
}

func (s *shell) flowNames() (names []string) {
	var flows []struct{ Name string }
	expect.NoError(s.t, json.Unmarshal([]byte(s.eval("show flows --json")), &flows))
	for _, flow := range flows {
		names = append(names, flow.Name)
	}
	return names
}

// keepCounting polls a table until end is called, and fails if it is ever missing or has fewer rows.
func keepCounting(d *database, table string, least int) (end func()) {
	done := make(chan struct{})
	var reader sync.WaitGroup
	reader.Go(func() {
		for {
			var count int
			if err := d.sql.QueryRow("SELECT count(*) FROM " + table).Scan(&count); err != nil || count < least {
				d.t.Errorf("a reader of %s found %d rows, want %d: %v", table, count, least, err)
				return
			}
			select {
			case <-done:
				return
			case <-time.After(2 * time.Millisecond):
			}
		}
	})
	end = sync.OnceFunc(func() {
		close(done)
		reader.Wait()
	})
	d.t.Cleanup(end)
	return end
}

func TestTheExampleProjectThroughItsLife(t *testing.T) {
	t.Parallel()
	s, data := newShell(t), t.TempDir()
	project := newCheckout(t, filesIn(t, example("shop_project")))
	shop := sqliteAt(t, data, "shop.db")
	shop.exec(readPage(t, example("shop_project/shop.sql")) + `
		WITH RECURSIVE n(i) AS (SELECT 4 UNION ALL SELECT i + 1 FROM n WHERE i < 2000) INSERT INTO orders SELECT i, 1 + i % 2, 'paid', i FROM n`)
	s.env = append(s.env, "SHOP_FILE="+filepath.Join(data, "shop.db"), "VIEWS_FILE="+filepath.Join(data, "views.db"))
	s.run("test", project.dir)

	before := filesIn(t, data)
	s.exits(3, project.plan(), "flow sales: create", "load Shop.orders: about 2000 rows", "CREATE TABLE", "3 flows to create")
	if !maps.Equal(filesIn(t, data), before) || len(filesIn(t, s.home)) > 0 {
		t.Error("the plan has changed a file")
	}
	s.exits(1, []string{"apply", project.dir}, "no terminal", "-y")
	s.run(project.apply()...)
	const sales = " FROM orders o JOIN customers c ON c.id = customer_id WHERE status = 'paid'"
	views := sqliteAt(t, data, "views.db")
	s.eval("wait sales\nwait cities\nwait large_sales")
	expectRows(t, views.table("sales"), shop.query("SELECT o.id, name, cents"+sales))
	views.expect("large_sales", `[{"id": 2, "cents": 25000}]`)
	pid := s.status("cities").PID
	s.exits(0, project.apply(), "No changes.")

	views.exec("CREATE INDEX by_name ON sales (name)")
	endReading := keepCounting(views, "sales", 1999)
	project = project.elsewhere()
	project.edit("flows/sales.star", `"name", "cents"`, `"name", "city", "cents"`)
	s.exits(3, project.plan(), `+     .include("id", "name", "city", "cents")`, "ADD COLUMN", "Plan: 1 flow to reload.")
	s.run(project.apply()...)
	s.eval("wait sales")
	expectRows(t, views.table("sales"), shop.query("SELECT o.id, name, city, cents"+sales))
	expect.Equal(t, s.status("cities").PID, pid)

	project.edit("lib/orders.star", "status = 'paid'", "status <> 'void'")
	project.edit("flows/sales.star", `"city", "cents"`, `"city"`)
	s.exits(1, project.plan(), "flow large_sales: once sales has changed", `no column "cents"`)
	project.edit("flows/sales.star", `"city"`, `"cents"`)
	s.exits(3, project.plan(), "! the column city is dropped", "2 flows to reload")
	s.killApplyAtItsFirstSave(project)
	shop.exec("UPDATE orders SET status = 'paid' WHERE id = 3; UPDATE customers SET name = 'Alan' WHERE id = 2")
	s.run(project.apply()...)
	s.eval("wait sales\nwait cities\nwait large_sales")
	endReading()
	expectRows(t, views.table("sales"), shop.query("SELECT o.id, name, cents"+sales))
	expectRows(t, views.query("SELECT city, orders FROM cities"), shop.query("SELECT city, count(*) AS orders"+sales+" GROUP BY city"))
	expect.Equal(t, len(views.query("SELECT name FROM sqlite_master WHERE name = 'by_name'")), 1)

	moved := shell{t: t, home: s.home, env: slices.Concat(s.env, []string{"SHOP_FILE=" + filepath.Join(data, "copy.db")})}
	shop.exec("VACUUM INTO ?", filepath.Join(data, "copy.db"))
	moved.exits(3, project.plan(), "another database, which rebuilds: cities, sales", "replication slots of the flow sales")

	s.eval(`Flow("by_hand").read_from("Shop.customers").write_to("Views.people").save()`)
	project.remove("flows/large_sales.star")
	s.exits(0, project.plan(), "flow large_sales: no longer declared")
	s.exits(3, project.plan("--prune"), "flow large_sales: prune")
	s.exits(1, []string{"apply", filepath.Join(project.dir, "flows"), "-y", "--prune"}, "--prune needs the whole project")
	s.run(project.apply("--prune")...)
	expect.Equal(t, s.flowNames(), []string{"by_hand", "cities", "sales"})
	views.expect("large_sales", `[{"id": 2, "cents": 25000}]`)
	s.exits(0, project.plan("--prune"), "No changes.")
}

// killApplyAtItsFirstSave also kills the flows, wherever in their change they are by then.
func (s *shell) killApplyAtItsFirstSave(project checkout) {
	definitions := func() (all string) {
		paths, err := filepath.Glob(filepath.Join(s.home, "flows", "*", "flow.json"))
		expect.NoError(s.t, err)
		for _, path := range paths {
			all += readPage(s.t, path)
		}
		return all
	}
	before := definitions()
	apply := exec.Command(binary, append([]string{"--home", s.home}, project.apply()...)...)
	apply.Env = s.env
	expect.NoError(s.t, apply.Start())
	poll.Until(s.t, "the apply to save a flow", func() bool { return definitions() != before })
	expect.NoError(s.t, apply.Process.Kill())
	_ = apply.Wait() // it was killed
	for _, name := range s.flowNames() {
		if pid := s.status(name).PID; pid > 0 {
			_ = syscall.Kill(pid, syscall.SIGKILL) // it may have been stopping
			poll.Until(s.t, name+" to end", func() bool { return s.status(name).PID != pid })
		}
	}
}

const copyFlow = `Flow("f").read_from("Shop.t").write_to("Views.t").save()` + "\n"

// smallProject has the data sources Shop and Views, and a row in Shop.t.
func smallProject(t *testing.T, sourceKind, flows string) (project checkout, source, target *database) {
	source, target = newDatabase(t, sourceKind), newDatabase(t, "sqlite")
	source.exec(createT + "; INSERT INTO t VALUES (1, 1)")
	return newCheckout(t, map[string]string{
		"a.star": declare(sourceKind, "Shop", source.options) + "\n" + declare("sqlite", "Views", target.options), "flows.star": flows,
	}), source, target
}

func TestAProjectWithOneBadFileAppliesNothing(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	project, _, _ := smallProject(t, "sqlite", copyFlow)
	project.write(".hidden/z.star", "not a script")
	for text, parts := range map[string][]string{
		"Flow(": {"z.star:1"},
		`Flow("g").read_from("Views.t").include("nope").write_to("Views.u").save()`: {"z.star:1", `no column "nope"`},
		`Flow("f").read_from("Shop.t").write_to("Views.u").start()`:                 {"z.star:1", "flows.star:1", `the flow "f" is declared`},
		`DataSource("sqlite", "Views", {"path": ":none:"}).save()`:                  {"z.star:1", "a.star:2"},
	} {
		project.write("more/z.star", text)
		s.exits(1, project.apply(), append(parts, "nothing was applied")...)
	}
	s.exits(1, project.plan("--json"), `{"error":`)
	expect.Equal(t, strings.TrimSpace(s.eval("show dbs --json")), "[]")
	expect.Equal(t, len(s.flowNames()), 0)
}

func TestApplyingAgainDoesOnlyWhatIsLeft(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	project, source, target := smallProject(t, "sqlite", `
def same(record):
    return record
Flow("live").read_from("Shop.t").py(same).write_to("Views.t").save(reset=True)
Flow("once").read_from("Shop.t").write_to("Views.once").full_sync().start().wait_synced()
stop live
`)
	var applies sync.WaitGroup
	outputs := make([]string, 2)
	for i := range outputs {
		applies.Go(func() { outputs[i], _, _ = s.try(project.apply()...) })
	}
	applies.Wait()
	if both := strings.Join(outputs, ""); strings.Count(both, "created and started") != 2 || !strings.Contains(both, "No changes.") {
		t.Fatalf("two applies at once printed\n%s", both)
	}
	s.eval("wait live\nwait once")
	pid := s.status("live").PID
	source.exec("INSERT INTO t VALUES (2, 2)")
	project = project.elsewhere()
	project.edit("flows.star", "def same", "\n\ndef same")
	s.exits(0, project.apply(), "No changes.", "tap.project")
	expect.Equal(t, s.status("live").PID, pid)

	s.eval("stop live")
	before := filesIn(t, s.home)
	s.exits(3, project.plan(), "flow live: start", "Plan: 1 flow to start.")
	if !maps.Equal(filesIn(t, s.home), before) {
		t.Error("the plan has changed the home")
	}
	s.run(project.apply()...)
	s.eval("wait live")
	target.expectIDs("t", 1, 2)
	target.expectIDs("once", 1)
}

func TestAFlowIsAppliedAfterTheOneThatItDependsOn(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	project, _, target := smallProject(t, "sqlite", `Flow("g").read_from("Views.t").write_to("Views.u").depend("f.initial_sync.end").save()
Flow("h").read_from("Shop.t").write_to("Views.w").full_sync().schedule("0 3 1 1 *").depend("g.cdc.start").save()
`+copyFlow)
	s.exits(0, project.apply(), "flow f: created and started\nflow g: created and started\nflow h: created and started")
	s.eval("wait g\nwait h")
	target.expectIDs("u", 1)
	s.exits(0, project.plan(), "No changes.")

	project.edit("flows.star", `.write_to("Views.w")`, `.filter("v > 1").write_to("Views.w")`)
	project.edit("flows.star", `.write_to("Views.t").save()`, `.filter("v > 1").write_to("Views.t").save(keep_progress=True)`)
	s.exits(0, project.apply(), "flow f: update", "flow h: reload")
	s.eval("wait f\nwait h")
	target.expectIDs("t", 1)
	target.expect("w", "[]")
	s.exits(0, project.plan(), "No changes.")

	project.edit("flows.star", `.write_to("Views.t")`, `.write_to("Views.t").depend("h.end")`)
	s.exits(1, project.plan(), "would wait for itself")
}

func TestNewSettingsAreNoEndForAFlowThatWaits(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	project, _, _ := smallProject(t, "sqlite", copyFlow+`Flow("g").read_from("Views.t").write_to("Views.u").depend("f.end").save()`)
	s.run(project.apply()...)
	s.eval("wait f")
	project.edit("a.star", ".save()", `.type("source").save()`)
	s.exits(0, project.apply(), "flow f: restarted")
	s.eval("restart g")
	s.awaitLine("g", "waiting for: f.end")
}

func TestAPlanSaysWhatAResetOrAMoveDoesToATable(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	project, _, target := smallProject(t, "sqlite", `Flow("f").read_from("Shop.t").write_to(Sink("Views.t").clean_table()).save(reset=True)`)
	s.run(project.apply()...)
	s.eval("wait f")

	other := newDatabase(t, "sqlite")
	other.exec(createT)
	moved := project.elsewhere()
	moved.edit("a.star", target.options["path"], other.options["path"])
	moved.write("tap.project", "moved")
	s.exits(3, moved.plan(), "flow f: rebuild", "! clean_table() drops the table")

	project.edit("flows.star", ".write_to", `.exclude("v").write_to`)
	s.exits(3, project.plan(), "flow f: rebuild", "! clean_table() drops the table")
	project.edit("flows.star", ".clean_table()", "")
	if shown := s.exits(0, project.apply(), "flow f: rebuild"); strings.Contains(shown, "TABLE") {
		t.Errorf("a reset drops no column, and the plan is\n%s", shown)
	}
	s.eval("wait f")
	target.expect("t", `[{"id": 1, "v": null}]`)
}

func TestAFaultIsNotPutOffUntilAnotherFlowHasReloaded(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	project, _, target := smallProject(t, "sqlite", copyFlow+`Flow("g").read_from("Views.t").write_to("Views.u").save()`)
	s.run(project.apply()...)
	s.eval("wait f\nwait g")
	target.exec("CREATE VIEW needs_v AS SELECT v FROM u")
	project.edit("flows.star", `.write_to("Views.t")`, `.filter("v > 1").write_to("Views.t")`)
	project.edit("flows.star", `.write_to("Views.u")`, `.exclude("v").write_to("Views.u")`)
	s.exits(1, project.apply(), "the view needs_v", "nothing was applied")
}

func TestAFlowIsRebuiltAfterTheTableThatItReadsHasChanged(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	project, source, target := smallProject(t, "sqlite", copyFlow+`Flow("g").read_from("Views.t").write_to("Views.u").save()`)
	s.run(project.apply()...)
	s.eval("wait f\nwait g")

	project.edit("flows.star", `.write_to("Views.t")`, `.write_to("Views.t", pk=["id", "v"])`)
	s.exits(0, project.apply(), "flow g: rebuild")
	source.exec("UPDATE t SET v = 2")
	s.eval("wait f\nwait g")
	target.expect("u", `[{"id": 1, "v": 2}]`)

	project.edit("flows.star", `.write_to("Views.t", pk=["id", "v"])`, `.add_fields([["w", "Integer", "5"]]).write_to("Views.t")`)
	s.exits(0, project.apply(), "flow g: rebuild")
	s.eval("wait f\nwait g")
	project.edit("flows.star", `.add_fields([["w", "Integer", "5"]])`, "")
	s.exits(0, project.apply(), "flow g: rebuild")
	source.exec("UPDATE t SET v = 3")
	s.eval("wait f\nwait g")
	target.expect("u", `[{"id": 1, "v": 3, "w": null}]`)
	s.exits(0, project.plan(), "No changes.")
}

func TestProjectsKeepTheirFlowsApart(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	first, _, _ := smallProject(t, "sqlite", copyFlow)
	first.write("tap.project", "first\n")
	s.run(first.apply()...)
	for _, name := range []string{"", "second"} {
		other := newCheckout(t, map[string]string{"flows.star": ""})
		if name != "" {
			other.write("tap.project", name)
		}
		s.exits(0, other.apply("--prune"), "No changes.")
		other.write("flows.star", copyFlow)
		s.exits(1, other.apply(), "belongs to the project first")
	}
	first.write("flows.star", `Flow("g").read_from("Shop.t").filter("v > 0").write_to("Views.t").save()`)
	s.eval("wait f")
	s.exits(1, first.apply("--prune"), `the rows of the deleted flow "f"`, "nothing was applied")
	expect.Equal(t, s.flowNames(), []string{"f"})
}

func TestADataSourceThatLeadsElsewhereRebuildsItsFlows(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	project, first, target := smallProject(t, "postgres", copyFlow)
	second := newDatabase(t, "postgres")
	second.exec(createT + "; INSERT INTO t VALUES (7, 7)")
	s.run(project.apply()...)
	s.eval(`Flow("by_hand").read_from("Shop.t").write_to("Views.u").start().wait_synced()` + "\nwait f")
	t.Cleanup(func() { s.eval("delete f -y\ndelete by_hand -y") })

	project.write("a.star", declare("postgres", "Shop", second.options))
	s.exits(3, project.plan(), "another database, which rebuilds: f, by_hand", "flow f: rebuild")
	s.run(project.apply()...)
	s.eval("wait f\nwait by_hand")
	target.expectIDs("t", 7)
	target.expectIDs("u", 7)
	expect.Equal(t, len(first.query("SELECT slot_name FROM pg_replication_slots WHERE database = current_database()")), 0)
	s.exits(0, project.plan(), "No changes.")

	s.exits(0, []string{"-e", declare("postgres", "Shop", first.options)}, "Shop now leads to another database", "by_hand, f")
	s.eval(declare("postgres", "Shop", second.options))
}

func TestAPlanShowsNoSecret(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	const text = `DataSource("rest", "Desk", {"url": "%s", "headers": {"X-Key": "%[2]s"}, "streams": {"tickets": {}}}).save()
Flow("f").read_from("Shop.t").js("record.mark = MD5(record.id + '%[2]s'); return record").write_to("Views.t").save()`
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "[]") }))
	defer api.Close()
	project, _, _ := smallProject(t, "sqlite", fmt.Sprintf(text, api.URL, "hush-first-1234"))
	shown := s.exits(0, project.apply(), `"X-Key": (secret)`)
	project.write("flows.star", fmt.Sprintf(text, api.URL, "hush-second-5678"))
	shown += s.exits(3, project.plan(), "data source Desk: update", "flow f: reload") + s.exits(3, project.plan("--json"), `"changes":true`)
	if strings.Contains(shown, "hush") {
		t.Errorf("a secret shows in\n%s", shown)
	}
}

func flowsInCIHowTo(t *testing.T, w world, page string) {
	w.follow(t, page)
	w.reports.expect("sales", `[{"id": 1, "total": 20, "city": "Linz"}, {"id": 2, "total": 250, "city": "Porto"}]`)
}

func TestAProjectOnAClusterNeedsNoHome(t *testing.T) {
	t.Parallel()
	source, target := newDatabase(t, "mysql"), newDatabase(t, "postgres")
	source.exec(createT + "; INSERT INTO t VALUES (1, 1), (2, 2)")
	p := newPool(t)
	s := p.shell()
	p.declare(s, "Shop", source)
	p.declare(s, "Views", target)
	p.join()
	sources, _, _ := strings.Cut(s.eval(`Flow("x").read_from("Shop.t").write_to("Views.x").save()`+"\nexport x"), "flow = ")
	_, sources, _ = strings.Cut(sources, "Flow saved: x\n")
	project := newCheckout(t, map[string]string{
		"tap.project": "shop", "a.star": sources, "f.star": copyFlow, "g.star": `Flow("g").read_from("Shop.t").write_to("Views.u").full_sync().save()`,
	})
	p.shell().run(project.apply()...)
	s.eval("wait f\nwait g")
	p.shell().exits(0, project.plan(), "No changes.")

	project.edit("a.star", `"Shop", {`, `"Shop", {"timezone": "UTC",`)
	p.shell().exits(0, project.apply(), "Plan: 1 data source to save, 1 flow to restart.")
	p.shell().exits(0, project.plan(), "No changes.")

	project = project.elsewhere()
	project.edit("f.star", ".write_to", `.filter("v > 1").write_to`)
	poll.Until(t, "the cluster to list its flows", func() bool { return len(p.shell().flowNames()) == 2 })
	const another = `Flow("h").read_from("Shop.t").write_to("Views.w").save()` + "\n"
	for text, cause := range map[string]string{
		`Flow("g").read_from("Shop.t").write_to(Sink("Views", table=["u"])).full_sync().split(2).save()`:               "cannot be moved between groups",
		`Flow("h").read_from("Shop.t").write_to("Views.w", mode="history").save()`:                                     "would record twice",
		`Flow("h").read_from("Shop.t").write_to(Sink("Views.u").clean_data()).save()`:                                  `"g"`,
		another + strings.Replace(another, `"h"`, `"i"`, 1):                                                            `"h"`,
		declare("postgres", "Open", target.options) + "\n" + `Flow("h").read_from("Shop.t").write_to("Open.w").save()`: "must not enter Temporal",
	} {
		project.write("g.star", text)
		p.shell().exits(1, project.apply(), cause, "nothing was applied")
	}
	project.write("g.star", `Flow("h").read_from("Shop.t").top(1, order_by="v").write_to("Views.u").save()`)
	p.shell().exits(1, project.apply("--prune"), "which it does not own", "nothing was applied")
	project.edit("g.star", `"Views.u"`, `Sink("Views.u").clean_data()`)
	p.shell().exits(3, project.plan("--prune"), "flow h: create", "flow g: prune")

	project.remove("g.star")
	p.shell().exits(0, project.apply("--prune"), "Plan: 1 flow to reload, 1 flow to prune.")
	s.eval("wait f")
	target.expectIDs("t", 2)
	s.fails("status g", "not found")
	p.shell().exits(0, project.plan("--prune"), "No changes.")
}
