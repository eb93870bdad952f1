package e2e

import (
	"context"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"tap/internal/await"
	"tap/internal/expect"
	"tap/internal/poll"
	"tap/runtime/control"
)

// These faults change a target, a home or an address under a flow. The view's
// flow owns its collection. The other flow found its table, and so shares it.

// anotherCopy is the cause that a lease gives, or a PostgreSQL source's slot.
const anotherCopy = "another copy of the flow|read by another"

func (a *arena) awaitStop(v *victim, pattern string) {
	a.t.Helper()
	poll.Until(a.t, v.name+" to stop", func() bool { return a.statusOf(v).Status == control.StatusError })
	a.expectCause(v, a.statusOf(v).Error, pattern)
}

func (a *arena) expectCause(v *victim, cause, pattern string) {
	a.t.Helper()
	if !regexp.MustCompile(pattern).MatchString(cause) || !strings.Contains(cause, "reset") {
		a.t.Fatalf("%s stopped with %q, want %q and a remedy", v.name, cause, pattern)
	}
}

// followTheRemedy is for a flow that has stopped because it no longer knows its target.
func (a *arena) followTheRemedy(v *victim) {
	a.reset(v)
	a.start(v)
	if v == a.flows[1] {
		a.quietly(func() { a.eval("wait order_view\nwait order_lines\nverify order_lines --repair -y") })
	}
}

// diverge changes, adds and deletes rows of both targets, and holds the traffic back for then.
func (a *arena) diverge(then func()) {
	a.pass(20)
	a.quietly(func() {
		a.shop.exec(raisePrices)
		a.shop.exec("DELETE FROM ecom_order_items WHERE order_id = ?", a.shop.query("SELECT min(order_id) AS id FROM order_lines")[0]["id"])
		a.check()
		then()
	})
}

func (a *arena) restoreTheView() {
	var restore func()
	a.quietly(func() {
		a.check()
		restore = a.views.dump()
	})
	a.diverge(restore)
	a.awaitStop(a.flows[0], "dropped or replaced")
	a.followTheRemedy(a.flows[0])
}

// restoreTheLines brings back rows that the flow has deleted, which might be another writer's by now.
func (a *arena) restoreTheLines() {
	a.quietly(func() {
		a.check()
		a.shop.exec("CREATE TABLE old_lines AS SELECT * FROM order_lines; CREATE TABLE old_leases AS SELECT * FROM _tap_leases")
	})
	a.diverge(func() {
		a.shop.exec(`BEGIN; DELETE FROM _tap_leases; INSERT INTO _tap_leases SELECT * FROM old_leases;
			DELETE FROM order_lines; INSERT INTO order_lines SELECT * FROM old_lines; COMMIT; DROP TABLE old_lines, old_leases`)
	})
	a.awaitStop(a.flows[1], "has gone back to an earlier state")
	a.followTheRemedy(a.flows[1])
}

func (a *arena) restoreAnOlderHome(v *victim) {
	folder, older := filepath.Dir(a.logPath(v)), a.t.TempDir()
	a.eval("stop " + v.name)
	copyFiles(a.t, folder, older)
	a.start(v)
	a.diverge(func() { a.eval("stop " + v.name) })
	expect.NoError(a.t, os.RemoveAll(folder))
	copyFiles(a.t, older, folder)
	a.pass(20)
	_, refusal, _ := a.try("-e", "start "+v.name)
	a.expectCause(v, refusal, anotherCopy)
	a.followTheRemedy(v)
}

// runASecondCopy copies the home of a running flow, as a snapshot of its disk would.
func (a *arena) runASecondCopy(v *victim) {
	pid := a.statusOf(v).PID
	expect.NoError(a.t, syscall.Kill(pid, syscall.SIGSTOP))
	awaitFrozen(a.t, pid)
	second := newShell(a.t)
	copyFiles(a.t, a.home, second.home, "flows/"+a.statusOf(a.other(v)).ID)
	expect.NoError(a.t, syscall.Kill(pid, syscall.SIGCONT))

	if _, refusal, err := second.try("-e", "start "+v.name); err != nil {
		a.expectCause(v, refusal, anotherCopy)
		return
	}
	a.awaitStop(v, anotherCopy)
	second.eval("wait " + v.name + "\nstop " + v.name)
	a.followTheRemedy(v)
}

func (a *arena) other(v *victim) *victim {
	if v == a.flows[0] {
		return a.flows[1]
	}
	return a.flows[0]
}

// deliverAWriteLate holds a write back, cuts its client off, and lets it arrive after a newer one.
func (a *arena) deliverAWriteLate(v *victim) {
	a.overtakeAWrite(v, func() { v.target.cut()() })
}

// deliverAWriteAfterAKill does the same to the last write of a process.
func (a *arena) deliverAWriteAfterAKill(v *victim) {
	a.overtakeAWrite(v, func() {
		a.killAfter(v, func() {})
		a.start(v)
	})
}

func (a *arena) overtakeAWrite(v *victim, abandon func()) {
	a.quietly(func() {
		a.check()
		held := v.target.relay.hold(v.write)
		a.shop.exec(raisePrices)
		a.watchFor("a write of "+v.name, func() bool { return await.IsClosed(held.caught) })
		abandon()
		a.shop.exec(raisePrices)
		a.check()
		close(held.released)
		a.watchFor("the late write to arrive", func() bool { return await.IsClosed(held.delivered) })
		if v.takesLateWrites {
			a.catchUp(v)
		}
		a.compare()
	})
}

// moveAnAddress leads a link to a server that has a database of the same name. It is
// the source of one flow and the target of the other. Both go on once it is back.
func (a *arena) moveAnAddress(l link, from *database) {
	other := newDatabase(a.t, from.kind)
	address := net.JoinHostPort(other.options["host"], other.options["port"])
	if from.mongo != nil {
		uri, err := url.Parse(other.options["uri"])
		expect.NoError(a.t, err)
		address, other.mongo = uri.Host, other.mongo.Client().Database(from.mongo.Name())
		other.command(`{"create": "order_view"}`)
		defer func() { expect.NoError(a.t, other.mongo.Drop(context.Background())) }()
	} else {
		other.exec("CREATE DATABASE " + from.options["database"])
		defer other.exec("DROP DATABASE " + from.options["database"])
	}
	l.leadTo(address)
	for _, v := range a.flows {
		// Two MariaDB servers with one server_id are told apart by their logs.
		a.awaitStop(v, "another (database|MongoDB server)|not the (one|server)|binary log")
	}
	l.leadTo(l.relay.address)
	for _, v := range a.flows {
		a.start(v)
	}
}
