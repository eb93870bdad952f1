package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tap/internal/expect"
	"tap/internal/poll"
)

// Each flow reads the table that the one before it makes.
const (
	firstFlow  = `Flow("eu.first").read_from("From.t").write_to("To.first")`
	secondFlow = `Flow("second").read_from("To.first").write_to("To.second").depend("eu.first.initial_sync.end")`
	thirdFlow  = `Flow("third").read_from("To.second").write_to("To.third").depend(["second.end", "eu.first.end"])`
)

func (s *shell) awaitLine(flow, line string) {
	s.t.Helper()
	poll.Until(s.t, "the status of "+flow+" to have "+line, func() bool { return strings.Contains(s.eval("status "+flow), "\n"+line+"\n") })
}

func TestAStartedFlowWaitsForAnotherAndSaysWhy(t *testing.T) {
	s := newServedShop(t)
	_, warnings, err := s.try("-e", secondFlow+".save()\nstart second")
	if err != nil || !strings.Contains(warnings, `no flow "eu.first" is saved yet`) || !strings.Contains(warnings, "To.first does not exist yet") {
		t.Fatalf("got %v: %s", err, warnings)
	}
	s.awaitLine("second", "waiting for: eu.first.initial_sync.end (eu.first does not exist)")
	s.fails("wait second -t 1", "timed out")
	s.fails("reset second --table first", "loaded nothing")
	s.eval("errors second\nstop second\nstart second\n" + strings.Replace(secondFlow, ".write_to", `.filter("id > 0").write_to`, 1) + ".save()")

	s.eval(firstFlow + ".save()")
	s.change("ALTER TABLE t RENAME TO hidden")
	s.fails("start eu.first", "From.t")
	s.awaitLine("second", "waiting for: eu.first.initial_sync.end (eu.first has failed)")
	var status struct {
		Phase      string
		WaitingFor []map[string]string `json:"waiting_for"`
	}
	expect.NoError(t, json.Unmarshal([]byte(s.eval("status second --json")), &status))
	if status.Phase != "waiting" || len(status.WaitingFor) != 1 || status.WaitingFor[0]["status"] != "error" {
		t.Errorf("got %+v", status)
	}

	s.change("ALTER TABLE hidden RENAME TO t")
	s.eval("start eu.first\nwait second")
	s.awaitRows("second", 1)

	// Only the stop command ends a flow, and the event outlasts the next start.
	s.save("last", `.full_sync().depend("eu.first.cdc.end")`)
	s.eval("start last")
	s.kill("eu.first")
	s.awaitLine("last", "waiting for: eu.first.cdc.end (eu.first has failed)")
	s.eval("stop last\nstart eu.first\nstop eu.first\nstart eu.first\nstart last\nwait last")
	s.awaitRows("last", 1)

	// A flow that has begun waits no more, whatever becomes of the other or of its own depend.
	s.kill("second")
	s.eval("stop eu.first\nreset eu.first\n" + `get_flow("second").depend("nobody.end").save()` + "\nstart second\nwait second -t 60")
	s.eval("reset last\nstart last")
	s.awaitLine("last", "waiting for: eu.first.cdc.end (eu.first has not been started)")
	s.eval(`get_flow("last").delete()`)
}

func TestSaveRefusesAWaitThatCannotEnd(t *testing.T) {
	s := newServedShop(t)
	s.eval(firstFlow + ".full_sync().save()\n" + secondFlow + ".save()")
	for flow, want := range map[string]string{
		firstFlow + `.depend("second.end")`:                                             "eu.first waits for second.end, second waits for eu.first.initial_sync.end",
		firstFlow + `.depend("eu.first.end")`:                                           "wait for itself: eu.first waits for eu.first.end",
		secondFlow + `.depend("eu.first.cdc.start")`:                                    "eu.first.cdc.start never comes",
		secondFlow + `.depend("eu.first.cdc.strat")`:                                    `did you mean "eu.first.cdc.start"?`,
		`Flow("typo").read_from("To.frist").write_to("To.typo").depend("eu.first.end")`: "To.frist: ",
	} {
		s.fails(flow+".save()", want)
	}
	// This could be the end of a flow that is saved later.
	if _, warnings, err := s.try("-e", secondFlow+`.depend("eu.first.intial_sync.end").save()`); err != nil || !strings.Contains(warnings, `did you mean "eu.first.initial_sync.end"?`) {
		t.Errorf("got %v: %s", err, warnings)
	}
}

func TestRunOrdersFlowsAndGivesUpThoseBehindAFailure(t *testing.T) {
	s := newServedShop(t)
	script := filepath.Join(t.TempDir(), "flows.star")
	const saved = ".full_sync().save()\n"
	expect.NoError(t, os.WriteFile(script, []byte(thirdFlow+saved+secondFlow+saved+firstFlow+saved), 0o600))
	s.run("check", script)
	s.run(script)

	s.change("ALTER TABLE t RENAME TO hidden")
	_, stderr, err := s.try("run", "third", "second", "eu.first")
	if err == nil || !strings.Contains(stderr, "run second: it did not begin, as eu.first failed before initial_sync.end") {
		t.Errorf("got %v: %s", err, stderr)
	}
	s.change("ALTER TABLE hidden RENAME TO t")
	s.run("run", script)
	s.awaitRows("third", 1)
}

func TestServeKeepsAWaitingFlowAlive(t *testing.T) {
	s := newServedShop(t)
	s.eval(secondFlow + ".save()\nstart second")
	s.kill("second")
	s.serve(t).await("restarts_total", "second", 1)
	s.eval(firstFlow + `.full_sync().schedule("@every 1s").save()`)
	s.awaitRows("second", 1)
}

func TestAFlowWaitsOnACluster(t *testing.T) {
	t.Parallel()
	p, s, _, target := notesPool(t)
	p.join()
	s.eval(`Flow("again").read_from("Views.notes").write_to("Views.again").depend("copy.initial_sync.end").start()`)
	s.eval(`Flow("last").read_from("Shop.notes").write_to("Views.last").full_sync().depend("copy.end").start()`)
	s.awaitLine("again", "waiting for: copy.initial_sync.end (copy has not been started on this cluster)")
	s.eval("stop again\nstart again\n" + copyNotes + ".start()\nwait again")
	s.awaitLine("last", "waiting for: copy.end")
	s.eval("stop copy\nwait last\nstop again")
	if again, last := target.table("again"), target.table("last"); len(again) != 2 || len(last) != 2 {
		t.Errorf("got %v and %v, want two rows in each", again, last)
	}
}
