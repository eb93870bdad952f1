package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
	"tap/internal/poll"
)

const copyNotes = `Flow("copy").read_from("Shop.notes").write_to("Views.notes")`

// notesPool has no worker yet, and a shell with a small table in Shop and an empty Views.
func notesPool(t *testing.T, namespaces ...string) (p *pool, s *shell, source, target *database) {
	p, source, target = newPool(t, namespaces...), newDatabase(t, "mysql"), newDatabase(t, "mongodb")
	source.exec("CREATE TABLE notes (id VARCHAR(20) PRIMARY KEY, label VARCHAR(20)); INSERT INTO notes VALUES ('rowkey1', 'rowvalue1'), ('rowkey2', 'rowvalue2')")
	s = p.shell("TAP_TEMPORAL_LEASE=1m") // no worker is lost here, however slow it is
	p.declare(s, "Shop", source)
	p.declare(s, "Views", target)
	return p, s, source, target
}

// with is the same home under more variables.
func (s *shell) with(env ...string) *shell {
	return &shell{t: s.t, home: s.home, env: slices.Concat(s.env, env)}
}

func (s *shell) expectStatus(flow, want string) {
	s.t.Helper()
	var got string
	poll.Until(s.t, flow+" to be listed", func() bool { got = s.clusterFlows()[flow].Status; return got != "" })
	if got != want {
		s.t.Fatalf("%s has the status %q, want %q", flow, got, want)
	}
}

func (s *shell) workerFails(parts ...string) {
	s.t.Helper()
	_, stderr, err := s.try("worker")
	if err == nil || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(stderr, part) }) {
		s.t.Errorf("the worker gave %v: %s\nwant a failure with %q", err, stderr, parts)
	}
}

func TestClusterBadInputGivesTheCauseAndChangesNothing(t *testing.T) {
	t.Parallel()
	p, s, source, target := notesPool(t)
	s.eval(copyNotes + ".save()")
	closed := newLink(t, "closed", p.temporal.Address)
	closed.cut()
	for _, command := range []string{"start copy", "stop copy", "status copy", "wait copy", "reset copy", "delete copy -y", "show flows"} {
		s.with("TAP_TEMPORAL="+closed.Listen).fails(command, "cannot reach Temporal at "+closed.Listen, "refused")
	}
	s.with("TAP_TEMPORAL="+closed.Listen).workerFails("cannot reach Temporal", "refused")
	s.with("TAP_TEMPORAL_NAMESPACE=nowhere").fails("start copy", `no namespace "nowhere"`)
	s.with("TAP_TEMPORAL_NAMESPACE=nowhere").workerFails(`no namespace "nowhere"`)
	s.with("TAP_TEMPORAL=nowhere").fails("show flows", "want HOST:PORT")
	s.with("TAP_TEMPORAL_LEASE=1ms").fails("start copy", "want from 2s")
	s.fails("start copy", "the pool has no worker", "tap worker --temporal "+p.temporal.Address)

	complete := p.env
	p.env = slices.DeleteFunc(slices.Clone(p.env), func(entry string) bool { return strings.HasPrefix(entry, "VIEWS_URI=") })
	p.join()
	p.join()
	p.env = complete
	s.with("TAP_CLUSTER_KEY=" + strings.Repeat("another", 4)).workerFails("a key that this machine does not have")
	s.with("XDG_CONFIG_HOME="+t.TempDir(), "HOME="+t.TempDir()).fails("start copy", "worker ", "VIEWS_URI, which is not set")
	s.with("TAP_TEMPORAL=").expectStatus("copy", "edit")
	poll.Until(t, "the flow to leave Temporal", func() bool { return len(p.runs("ExecutionStatus = 'Running'")) == 0 })
	if made, err := target.mongo.ListCollectionNames(t.Context(), row{}); err != nil || len(made) > 0 {
		t.Fatalf("the failed start made %q: %v", made, err)
	}

	s.eval(declare("mongodb", "Open", connectors.Options{"uri": target.options["uri"] + "?connectTimeoutMS=20000"}) + "\n" + declare("sqlite", "File", newDatabase(t, "sqlite").options))
	s.fails(`Flow("a").read_from("Shop.notes").write_to("Open.a").start()`, `Open: option "uri" is written out`, "env(")
	s.fails(`Flow("a").read_from("Shop.notes").write_to("File.a").start()`, "File: a sqlite data source is files on one machine")

	// A worker that has the variable takes what the others decline.
	p.join()
	s.eval("start copy\nwait copy")
	expectRows(t, target.table("notes"), source.table("notes"))

	target.command(`{"insert": "theirs", "documents": [{"label": "theirs"}]}`)
	s.fails(`Flow("keyed").read_from("Shop.notes").write_to("Views.theirs", pk=["label"]).start()`, "Views.theirs, which it does not own")
	target.expect("theirs", `[{"label": "theirs"}]`)
	s.fails(`Flow("second").read_from("Shop.notes").write_to("Views.notes").start()`, `"copy" on the cluster writes the table notes as its own`)
	s.with("TAP_TEMPORAL=").fails(`Flow("second").read_from("Shop.notes").write_to("Views.notes").start()`, `"copy" on the cluster writes the table notes`)
}

func TestClusterCommandsWorkFromAnEmptyHomeAndNeverOnALocalCopy(t *testing.T) {
	t.Parallel()
	p, s, source, target := notesPool(t)
	p.join()
	local, elsewhere := s.with("TAP_TEMPORAL="), p.shell()
	local.eval(copyNotes + ".start()\nwait copy\nstop copy")
	s.fails("start copy", "belongs to this machine")
	s.expectStatus("copy", "local")
	// The table is still the flow's own on the cluster, so the load removes this row.
	source.exec("DELETE FROM notes WHERE id = 'rowkey1'")
	local.eval("reset copy")
	s.eval("start copy")
	for _, command := range []string{"start copy", "stop copy", "status copy", "reset copy", "delete copy -y", copyNotes + ".save()"} {
		local.fails(command, "the flow is on a cluster", "--temporal "+p.temporal.Address)
	}
	if _, stderr, err := local.try("run", "copy"); err == nil || !strings.Contains(stderr, "on a cluster") {
		t.Errorf("run gave %v: %s", err, stderr)
	}
	local.expectStatus("copy", "cluster")
	notes, _ := filepath.Glob(filepath.Join(s.home, "flows", "*", "cluster.json"))
	note, err := os.ReadFile(notes[0])
	expect.NoError(t, err)
	expect.NoError(t, os.WriteFile(notes[0], []byte(`{"version": 99}`), 0o600))
	s.fails("start copy", "cluster.json has format version 99")
	expect.NoError(t, os.WriteFile(notes[0], note, 0o600))
	expectCaughtUp := func(commands string) {
		t.Helper()
		elsewhere.eval(commands + "\nwait copy")
		expectRows(t, target.table("notes"), source.table("notes"))
	}
	expectCaughtUp("")
	elsewhere.expectStatus("copy", "running")
	elsewhere.fails("reset copy", "the flow is running")
	elsewhere.fails("reset copy --table nope", `no table "nope"`)

	elsewhere.eval(`get_flow("copy").stop()`)
	source.exec("INSERT INTO notes VALUES ('rowkey3', 'rowvalue3')")
	elsewhere.fails("wait copy", "its status is stop")
	before := elsewhere.status("copy").TotalRows
	expectCaughtUp(`get_flow("copy").start()`)
	if written := elsewhere.status("copy").TotalRows - before; written != 1 {
		t.Errorf("the flow wrote %d rows to resume, want 1", written)
	}
	for _, reload := range []string{"reset copy --table notes", "stop copy\nreset copy --table notes\nstart copy", "stop copy\nreset copy\nstart copy"} {
		target.command(`{"insert": "notes", "documents": [{"_id": "stray"}]}`)
		expectCaughtUp(reload)
	}

	// A row's values reach only those who have the key.
	const rejecting = `Flow("copy").read_from("Shop.notes").js("if (record.id == 'rowkey' + 3) throw record.label; return record").write_to("Views.notes")`
	s.fails(rejecting+".save()", "its logic has changed")
	s.fails(rejecting+".save(reset=True)\nwait copy", "rowkey3", "rowvalue3")
	stranger := p.shell("XDG_CONFIG_HOME="+t.TempDir(), "HOME="+t.TempDir())
	if said := stranger.fails("wait copy", "is in the log of worker"); strings.Contains(said, valueMark) {
		t.Errorf("without the key, the error is: %s", said)
	}
	s.eval(rejecting + ".skip_error_event_by_limit(1).start()\nwait copy\nstop copy")
	if listed := elsewhere.eval("errors copy"); !strings.Contains(listed, "rowvalue3") {
		t.Errorf("errors lists: %s", listed)
	}
	p.expectNotStored("throw record.label", keyMark+"3", valueMark)

	// Even commands without end leave each run's history short, and the flow its progress.
	poll.Until(t, "the workflow to continue as new", func() bool { return len(p.runs("ExecutionStatus = 'ContinuedAsNew'")) > 0 })
	s.eval("start copy\nwait copy")
	if listed := elsewhere.eval("errors copy"); !strings.Contains(listed, "rowvalue3") {
		t.Errorf("after a new history and a start, errors lists: %s", listed)
	}
	elsewhere.eval("delete copy -y")
	elsewhere.fails("status copy", "not found")
	s.eval("delete copy -y")
	local.fails("status copy", "not found")
}
