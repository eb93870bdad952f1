package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"tap/internal/expect"
	"tap/internal/poll"
)

// saveCopy saves the flow f, which copies one row between two SQLite files.
func saveCopy(s *shell) (source, target *database) {
	source, target = newDatabase(s.t, "sqlite"), newDatabase(s.t, "sqlite")
	source.exec("CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1)")
	s.eval(declare("sqlite", "Shop", source.options) + "\n" + declare("sqlite", "Views", target.options) + `
Flow("f").read_from("Shop.t").write_to("Views.t").save()`)
	return source, target
}

func TestAFullDiskIsNamedWithItsRemedy(t *testing.T) {
	t.Parallel()
	disk := t.TempDir()
	if output, err := exec.Command("mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk).CombinedOutput(); err != nil {
		t.Skipf("cannot mount a small file system: %v: %s", err, output)
	}
	t.Cleanup(func() { expect.NoError(t, exec.Command("umount", "-l", disk).Run()) })
	s := newShell(t)
	s.home = filepath.Join(disk, "home")
	source, target := saveCopy(s)
	filler := filepath.Join(disk, "filler")
	fill := func(pagesLeft int) {
		expect.Error(t, os.WriteFile(filler, make([]byte, 2<<20), 0o600), "no space left")
		info, err := os.Stat(filler)
		expect.NoError(t, err)
		expect.NoError(t, os.Truncate(filler, info.Size()-int64(pagesLeft*os.Getpagesize())))
	}

	// Each page lets the start come one file further.
	for pagesLeft := range 3 {
		fill(pagesLeft)
		s.fails("start f", "no space left on device", "free space")
	}
	expect.NoError(t, os.Remove(filler))
	s.eval("start f\nwait f")

	fill(0)
	poll.Until(t, "the flow to run out of room", func() bool {
		source.exec("INSERT INTO t VALUES (NULL)")
		return s.status("f").Status == "error"
	})
	s.fails("wait f", "no space left on device", "free space")
	expect.NoError(t, os.Remove(filler))
	s.eval("start f\nwait f")
	expectRows(t, target.table("t"), source.table("t"))
}

func TestADamagedStateIsNamedWithItsRemedy(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	_, target := saveCopy(s)
	for _, pattern := range []string{"MANIFEST-*", "*.sst"} {
		// The second start moves the first one's entries into a table file.
		s.eval("start f\nwait f\nstop f\nstart f\nstop f")
		files, _ := filepath.Glob(filepath.Join(s.home, "flows", "*", "state", pattern))
		for _, path := range files {
			content, err := os.ReadFile(path)
			expect.NoError(t, err)
			copy(content[20:], "overwritten")
			expect.NoError(t, os.WriteFile(path, content, 0o600))
		}
		if message := s.fails("start f", "state is damaged", "reset the flow"); strings.Contains(message, "pebble") {
			t.Errorf("got %s", message)
		}
		s.eval("reset f")
	}
	s.eval("start f\nwait f")
	target.expect("t", `[{"id": 1}]`)
}

func TestACrashIsLoggedAfterTheShellThatStartedTheFlowHasGone(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	saveCopy(s)
	s.eval("start f")
	expect.NoError(t, syscall.Kill(s.status("f").PID, syscall.SIGABRT))
	s.awaitLog("f", "goroutine ")
}
