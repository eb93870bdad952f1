package singer

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
	"tap/internal/poll"
)

// awaitSleeper gives the id of the child that "!spawn" makes, which ignores SIGTERM.
func (f *fixture) awaitSleeper() string {
	poll.Until(f.t, "the tap's child", func() bool { return strings.HasSuffix(f.file("sleeper"), "\n") })
	return strings.TrimSpace(f.file("sleeper"))
}

func (f *fixture) awaitEnd(pid string) {
	poll.Until(f.t, "the tap's child to end", func() bool {
		status, err := exec.Command("ps", "-o", "stat=", "-p", pid).Output()
		if !errors.As(err, new(*exec.ExitError)) {
			expect.NoError(f.t, err)
		}
		return err != nil || strings.Contains(string(status), "Z")
	})
	_, err := os.Stat(f.runs()[1].Arguments[1])
	expect.Printed(f.t, errors.Is(err, fs.ErrNotExist), "true")
}

func TestAQuietTapsRowsArriveAndItsGroupEndsWithTheContext(t *testing.T) {
	t.Parallel()
	f := open(t, "tap", "")
	f.script("sync", "!spawn", schema, record(1), state(1), "!hang")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	rows := 0
	err := f.ReadStream(ctx, connectors.StreamRequest{Table: f.table(), BatchRows: 100}, func(batch connectors.StreamBatch) error {
		rows += len(batch.Changes)
		if batch.State != nil {
			f.awaitSleeper()
			cancel()
		}
		return nil
	})
	expect.Printed(t, []any{rows, err}, "[1 context canceled]")
	f.awaitEnd(f.awaitSleeper())
}

func TestAChildThatATapLeavesBehindDoesNotHoldUpThePass(t *testing.T) {
	t.Parallel()
	events, err := open(t, "tap", "").read(connectors.StreamRequest{}, "!spawn", schema, record(1))
	expect.Printed(t, []any{events, err}, "[new 1 whole <nil>]")
}

// host reads from the fake tap in its folder, until it is killed.
func host() {
	ctx := context.Background()
	opened, err := connect(ctx, connectors.Config{Options: connectors.Options{"command": commandFor("tap")}, Log: slog.New(slog.DiscardHandler)})
	check(err)
	_, err = opened.(*conn).Count(ctx, "s", true)
	check(err)
}

func TestTheGroupAndTheConfigDoNotOutliveAKilledHost(t *testing.T) {
	t.Parallel()
	f := open(t, "tap", "")
	f.script("sync", "!spawn", "!hang")
	cmd := exec.CommandContext(t.Context(), f.path, fakeFlag, "host")
	cmd.Dir = f.directory
	expect.NoError(t, cmd.Start())
	sleeper := f.awaitSleeper()
	expect.NoError(t, cmd.Process.Kill())
	expect.Error(t, cmd.Wait(), "killed")
	f.awaitEnd(sleeper)
}
