package e2e

import (
	"os"
	"slices"
	"strings"

	"tap/internal/expect"
)

// Where a kill fell.
const (
	inLoad     = "load"
	atHandOver = "hand-over"
	inCDC      = "cdc"
)

// stage reads from a flow's log how far it has come since its reset. The
// hand-over lasts from the last row read until the target is swept and indexed.
func (a *arena) stage(v *victim, logPath string) string {
	log, err := os.ReadFile(logPath)
	expect.NoError(a.t, err)
	switch {
	case strings.Contains(string(log), "the target is ready for changes"):
		return inCDC
	case strings.Contains(string(log), `msg="loaded the table" table=`+v.root):
		return atHandOver
	}
	return inLoad
}

// killAfter sends SIGKILL as soon as wait returns, and counts where that fell.
func (a *arena) killAfter(v *victim, wait func()) {
	a.t.Helper()
	a.killWhen(wait, v)
	v.kills[a.stage(v, a.logPath(v))]++
}

func (a *arena) totalKills() (total int) {
	for _, v := range a.flows {
		total += v.kills[inLoad] + v.kills[atHandOver] + v.kills[inCDC]
	}
	return total
}

// awaitStage holds the traffic back if it must: on a busy machine, a load in
// such small chunks can be slower than its table grows.
func (a *arena) awaitStage(v *victim, logPath string, stages ...string) {
	const patience = 300
	what := v.name + " to reach the stage " + stages[0]
	reached := func() bool { return slices.Contains(stages, a.stage(v, logPath)) }
	limit := a.steps.Load() + patience
	a.watchFor(what, func() bool { return reached() || a.steps.Load() >= limit })
	if !reached() {
		a.quietly(func() { a.watchFor(what, reached) })
	}
}

// killThroughALoad resets a flow, and kills it at each stage of its way back.
func (a *arena) killThroughALoad(v *victim) {
	a.reset(v)
	a.trim()
	logPath := a.logPath(v)
	for range 4 {
		a.start(v)
		a.killAfter(v, func() { a.pass(5) })
	}
	for range 2 {
		a.start(v)
		mend := v.target.slow()
		a.killAfter(v, func() {
			a.awaitStage(v, logPath, atHandOver, inCDC)
			a.pass(1)
		})
		mend()
	}
	a.start(v)
	a.awaitStage(v, logPath, inCDC) // a kill may have undone the last chunk
	a.catchUp(v)
	for range 4 {
		a.killAfter(v, func() { a.pass(12) })
		a.start(v)
	}
}

// killBeforeAWriteArrives loses the nested view's batch on its way to the target. No
// traffic can mend the rows afterwards, so a position that had passed them would show.
func (a *arena) killBeforeAWriteArrives() {
	v := a.flows[0]
	a.quietly(func() {
		a.check()
		mend := v.target.swallow("upstream")
		a.shop.exec(raisePrices)
		a.killAfter(v, func() { a.awaitPhase(v, "stalled") })
		mend()
		a.start(v)
		a.check()
	})
}

// killAtALock does the same to the other flow, with a write that waits inside the shop's server.
func (a *arena) killAtALock() {
	v := a.flows[1]
	a.quietly(func() {
		a.check()
		locks, err := a.shop.sql.BeginTx(a.t.Context(), nil)
		expect.NoError(a.t, err)
		_, err = locks.Exec("SELECT 1 FROM order_lines FOR UPDATE")
		expect.NoError(a.t, err)
		a.shop.exec(raisePrices)
		a.killAfter(v, func() { a.awaitPhase(v, "stalled") })
		expect.NoError(a.t, locks.Rollback())
		a.start(v)
		a.check()
	})
}

const raisePrices = "UPDATE ecom_order_items SET price = price + 1 WHERE order_id % 5 = 0"
