package e2e

import (
	"context"
	"flag"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"tap/internal/expect"
	"tap/internal/poll"
	"tap/runtime/control"
)

var (
	faultSeed  = flag.Uint64("seed", 1, "the seed of the fault harness's traffic and schedule")
	faultKills = flag.Int("kills", 20, "the least number of kills that the fault harness makes")
)

// soakKills is the size of a run that also has time for the slow faults, and for MariaDB.
const soakKills = 100

type fault struct {
	name  string
	cause func()
}

func (a *arena) faults() []fault {
	view, lines := a.flows[0], a.flows[1]
	either := func() *victim { return a.flows[a.random.IntN(len(a.flows))] }
	direction := func() string { return []string{"upstream", "downstream"}[a.random.IntN(2)] }
	return []fault{
		{"a kill before a write arrives", a.killBeforeAWriteArrives},
		{"a kill at a lock", a.killAtALock},
		{"a restart of the shop", func() { a.quietly(a.restartShop) }},
		{"a restart of MongoDB", func() { a.mongo.Restart(a.t) }},
		{"a cut from the shop", func() { a.outage(view.source.cut()) }},
		{"a cut from MongoDB", func() { a.outage(lines.source.cut()) }},
		{"a stall of the shop", func() { a.outage(view.source.swallow(direction())) }},
		{"a stall of MongoDB", func() { a.outage(lines.source.swallow(direction())) }},
		{"a race to start", func() { a.raceToStart(either()) }},
		{"a full disk", func() { a.fillTheDisk(either()) }},
		{"an emptied view", func() { a.views.empty("order_view") }},
		{"emptied lines", func() { a.shop.empty("order_lines") }},
		{"the view restored from a dump", a.restoreTheView},
		{"the lines restored from a dump", a.restoreTheLines},
		{"an older home", func() { a.restoreAnOlderHome(either()) }},
		{"a second copy", func() { a.runASecondCopy(either()) }},
		{"a late write to MongoDB", func() { a.deliverAWriteLate(view) }},
		{"a late write to the shop", func() { a.deliverAWriteLate(lines) }},
		{"another server for the shop", func() { a.moveAnAddress(view.source, a.shop) }},
		{"another server for MongoDB", func() { a.moveAnAddress(lines.source, a.views) }},
	}
}

// The seed fixes the traffic and the order of the faults, but not their exact moments.
func TestFaultsLeaveNoWrongRow(t *testing.T) {
	t.Logf("seed %d", *faultSeed)
	shops := []string{"mysql", "postgres"}
	if *faultKills >= soakKills {
		shops = append(shops, "mariadb")
	}
	for _, kind := range shops {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			newArena(t, kind, *faultSeed).endure()
		})
	}
}

func (a *arena) endure() {
	a.start(a.flows[1])
	faults := a.faults()
	a.causeEach(faults)
	if *faultKills >= soakKills {
		for _, v := range a.flows {
			a.cause(fault{"a stall of " + v.target.Name + " until it is given up", func() { a.outlastAStall(v.target) }})
		}
	}
	a.killInRounds(*faultKills, func(round int) {
		if round%3 == 2 {
			a.cause(faults[a.random.IntN(len(faults))])
		}
	})
}

// cause has a fault happen under traffic, and checks the targets afterwards.
func (a *arena) cause(f fault) {
	a.t.Log(f.name)
	a.pass(20)
	f.cause()
	a.pass(20)
	a.quietly(a.check)
	a.caused[f.name]++
}

// causeEach shuffles the faults first.
func (a *arena) causeEach(faults []fault) {
	a.random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	for _, f := range faults {
		a.cause(f)
	}
}

// killInRounds takes the flows in turn through a load, until there have been that many kills in all.
func (a *arena) killInRounds(kills int, afterRound func(round int)) {
	t := a.t
	// A kill can miss the hand-over, so a few more rounds may be needed.
	for round := 0; a.totalKills() < kills || a.missesAStage() && round < 20; round++ {
		v := a.flows[round%len(a.flows)]
		a.killThroughALoad(v)
		a.quietly(a.check)
		t.Logf("%d kills so far; of %s: %v", a.totalKills(), v.name, v.kills)
		afterRound(round)
	}
	for _, v := range a.flows {
		t.Logf("kills of %s: %v", v.name, v.kills)
	}
	t.Logf("%d kills, %d transactions, %d comparisons, other faults: %v", a.totalKills(), a.steps.Load(), a.checks, a.caused)
	if a.missesAStage() {
		t.Error("a flow was not killed at every stage")
	}
}

func (a *arena) missesAStage() bool {
	return slices.ContainsFunc(a.flows, func(v *victim) bool {
		return v.kills[inLoad] == 0 || v.kills[atHandOver] == 0 || v.kills[inCDC] == 0
	})
}

func (a *arena) awaitPhase(v *victim, phases ...string) {
	a.t.Helper()
	poll.Until(a.t, v.name+" to be "+strings.Join(phases, " or ")+", with a cause", func() bool {
		status := a.statusOf(v)
		return slices.Contains(phases, status.Phase) && status.Error != ""
	})
}

// outage lasts until every flow shows it.
func (a *arena) outage(mend func()) {
	for _, v := range a.flows {
		a.awaitPhase(v, "stalled", "retrying")
	}
	mend()
}

// outlastAStall keeps a link silent until every flow has given up its connections.
func (a *arena) outlastAStall(l link) {
	mend := l.swallow("downstream")
	for _, v := range a.flows {
		a.awaitPhase(v, "retrying")
	}
	mend()
}

func (a *arena) restartShop() {
	a.shop.exec(raisePrices)
	a.server.restart(a.t)
	poll.Until(a.t, "a live connection to the shop", func() bool { return a.shop.sql.Ping() == nil })
}

// raceToStart has several shells start a killed flow at once.
func (a *arena) raceToStart(v *victim) {
	starts := func() int {
		log, err := os.ReadFile(a.logPath(v))
		expect.NoError(a.t, err)
		return strings.Count(string(log), `msg="flow started"`)
	}
	a.killAfter(v, func() {})
	before := starts()
	var shells errgroup.Group
	for range 3 {
		shells.Go(func() error {
			_, stderr, err := a.try("-e", "start "+v.name)
			if err != nil {
				a.t.Log(stderr)
			}
			return err
		})
	}
	expect.NoError(a.t, shells.Wait())
	if owners := starts() - before; owners != 1 {
		a.t.Fatalf("%d processes ran %s", owners, v.name)
	}
}

// fillTheDisk runs a flow with a limit on the size of its files. The first run
// meets it in a commit, and the second as it recovers from the first.
func (a *arena) fillTheDisk(v *victim) {
	a.reset(v)
	for _, blocks := range []string{"96", "8"} {
		ctx, cancel := context.WithTimeout(a.t.Context(), poll.Deadline)
		output, err := exec.CommandContext(ctx, "sh", "-c", `ulimit -f "$0" && exec "$@"`, blocks, binary, "--home", a.home, "run", v.name).CombinedOutput()
		cancel()
		status := a.statusOf(v)
		if err == nil || status.Status != control.StatusError || !strings.Contains(status.Error, "state cannot be stored") || !strings.Contains(status.Error, "file too large") {
			a.t.Fatalf("with files of %s blocks: %v, %+v\n%s", blocks, err, status, output)
		}
	}
	a.start(v)
}
