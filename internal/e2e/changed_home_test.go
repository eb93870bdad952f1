package e2e

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"tap/internal/expect"
	"tap/internal/poll"
)

// copyFiles leaves out sockets, and the folders to skip.
func copyFiles(t testing.TB, from, to string, skip ...string) {
	for path, content := range filesIn(t, from, skip...) {
		path = filepath.Join(to, path)
		expect.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		expect.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	}
}

// copyHome gives a shell on a copy of a home in which nothing changes.
func (s *shell) copyHome() *shell {
	copied := newShell(s.t)
	copyFiles(s.t, s.home, copied.home)
	return copied
}

func TestAFlowStopsWhenFilesOfItsStateAreGone(t *testing.T) {
	t.Parallel()
	for pattern, cause := range map[string]string{"state/*.log": "state", "state": "state is missing", "ledger.json": "ledger.json is missing"} {
		t.Run(filepath.Base(pattern), func(t *testing.T) {
			t.Parallel()
			s, source, target := pair(t, "mysql", "postgres")
			source.exec(createT + "; INSERT INTO t VALUES (1, 0), (2, 0)")
			s.eval(`Flow("f").read_from("Shop.t").write_to(Sink("Views.t").clean_data()).save().start().wait_synced()` + "\nstop f")
			paths, err := filepath.Glob(filepath.Join(s.home, "flows", "*", pattern))
			expect.NoError(t, err)
			for _, path := range paths {
				expect.NoError(t, os.RemoveAll(path))
			}
			source.exec("DELETE FROM t WHERE id = 1")
			for range 2 {
				s.fails("start f\nwait f", cause, "reset f")
			}
			target.expectIDs("t", 1, 2)
			s.eval("reset f\nstart f\nwait f")
			target.expectIDs("t", 2)
		})
	}
}

func TestAnOlderCopyOfTheHomeStops(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"mysql", "postgres", "mongodb", "sqlite"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s, source, target := pair(t, "mysql", kind)
			source.exec(createT + "; INSERT INTO t VALUES (1, 1)")
			s.eval(`Flow("f").read_from("Shop.t").write_to("Views.t", pk=["v"]).save().start().wait_synced()` + "\nstop f")
			older := s.copyHome()
			source.exec("UPDATE t SET v = 2")
			s.eval("start f\nwait f\nstop f")
			source.exec("UPDATE t SET v = 3")
			older.fails("start f\nwait f", "restored from an older copy", "reset f")
			older.eval("reset f\nstart f\nwait f")
			target.expect("t", `[{"id": 1, "v": 3}]`)
		})
	}
}

func TestOneOfTwoCopiesOfAHomeStops(t *testing.T) {
	t.Parallel()
	for sourceKind, targetKind := range map[string]string{"mysql": "postgres", "postgres": "mongodb", "mongodb": "sqlite", "sqlite": "mysql"} {
		t.Run(sourceKind+" to "+targetKind, func(t *testing.T) {
			t.Parallel()
			s, source, target := pair(t, sourceKind, targetKind)
			source.change(createT, `{"create": "t"}`)
			source.addRow("t", 1, 0)
			s.eval(`Flow("f").read_from("Shop.t").include("id", "v").write_to("Views.t", pk=["id"]).save().start().wait_synced()` + "\nstop f")
			second := s.copyHome()
			s.eval("start f")
			second.fails("start f\nwait f", "another copy of the flow")
			source.addRow("t", 2, 0)
			s.eval("wait f")
			target.expectIDs("t", 1, 2)
		})
	}
}

// The second copy is made while the first is frozen, so it is as new as the first.
func TestAFrozenCopyWritesNothingOnceAnotherHasTakenOver(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"mysql", "postgres", "mongodb"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s, source, target := pair(t, "mysql", kind)
			source.exec(createT + "; INSERT INTO t VALUES (1, 0), (2, 0)")
			s.eval(copyT)
			pid := s.status("f").PID
			source.exec("UPDATE t SET v = 1")
			expect.NoError(t, syscall.Kill(pid, syscall.SIGSTOP))
			defer func() { _ = syscall.Kill(pid, syscall.SIGCONT) }() // it may be gone
			awaitFrozen(t, pid)
			second := s.copyHome()
			source.exec("UPDATE t SET v = 2; DELETE FROM t WHERE id = 2")
			second.eval("start f\nwait f")

			expect.NoError(t, syscall.Kill(pid, syscall.SIGCONT))
			s.expectStop("f")
			if cause := s.status("f").Error; !strings.Contains(cause, "another copy of the flow") {
				t.Errorf("the first copy stopped with %q", cause)
			}
			second.eval("wait f")
			target.expect("t", `[{"id": 1, "v": 2}]`)
		})
	}
}

func awaitFrozen(t testing.TB, pid int) {
	poll.Until(t, "the process to freeze", func() bool {
		return strings.HasPrefix(string(runTool(t, nil, "ps", "-o", "stat=", "-p", strconv.Itoa(pid))), "T")
	})
}
