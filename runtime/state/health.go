package state

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
)

// health turns the faults of the disk into errors. Left to itself, Pebble exits
// or panics when its log cannot be written, and repeats a failed flush for ever.
// The first fault is final: nothing more is written until the store is opened again.
type health struct {
	dir    string
	failed context.Context
	cancel context.CancelCauseFunc
	// stuck means that Pebble may hold its locks for good, and so cannot be closed.
	stuck atomic.Bool
}

func newHealth(dir string) *health {
	h := &health{dir: dir}
	h.failed, h.cancel = context.WithCancelCause(context.Background())
	return h
}

func (h *health) err() error { return context.Cause(h.failed) }

func (h *health) fail(cause error) {
	if pebble.IsCorruptionError(cause) {
		h.cancel(h.damaged(cause))
		return
	}
	h.cancel(fmt.Errorf("the flow's state cannot be stored: %w\n  free space or mend the disk under %s, and start the flow again", cause, h.dir))
}

// DamagedError says that a store's files are not as they were written.
type DamagedError struct {
	dir string
	// Detail is in Pebble's or a decoder's words, and so is left to the log.
	Detail error
}

func (e DamagedError) Error() string {
	return fmt.Sprintf("the flow's state is damaged: a file in %s is missing, cut short or altered\n  reset the flow and start it, which loads everything again", e.dir)
}

func (h *health) damaged(detail error) error { return DamagedError{h.dir, detail} }

// explainRead words a failure to open or read the store. Whatever is not the
// system's refusal is the fault of the files.
func (h *health) explainRead(cause error) error {
	if failure := h.err(); failure != nil {
		return failure
	}
	errno, refused := errors.AsType[syscall.Errno](cause)
	switch {
	case !refused, errno == syscall.ENOENT, pebble.IsCorruptionError(cause):
		return h.damaged(cause)
	case errno == syscall.EAGAIN:
		return fmt.Errorf("another process has the flow's state open: %w\n  end the process that holds %s", cause, h.dir)
	case errno == syscall.EACCES, errno == syscall.EPERM:
		return fmt.Errorf("the flow's state cannot be opened: %w\n  run tap as the user who owns %s", cause, h.dir)
	case errno == syscall.EMFILE:
		return fmt.Errorf("the flow's state cannot be opened: %w\n  raise ulimit -n, and start the flow again", cause)
	}
	h.fail(cause)
	return h.err()
}

func (h *health) abandon(cause error) {
	h.stuck.Store(true)
	h.fail(cause)
}

// corrupted lets the read that met the damage return. Pebble would end the process.
func (h *health) corrupted(info pebble.DataCorruptionInfo) { h.cancel(h.damaged(info.Details)) }

// guard runs a call that writes, and stops waiting for it once the store has failed.
func (h *health) guard(write func() error) error {
	if err := h.err(); err != nil {
		return err
	}
	result := make(chan error, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				h.abandon(fmt.Errorf("%v", cause))
			}
		}()
		result <- write()
	}()
	select {
	case err := <-result:
		if failure := h.err(); failure != nil {
			return failure
		}
		return err
	case <-h.failed.Done():
		if !h.stuck.Load() {
			<-result // a failed commit is about to return
		}
		return h.err()
	}
}

func (h *health) commit(batch *pebble.Batch) error {
	return h.guard(func() error {
		if err := batch.Commit(pebble.Sync); err != nil {
			return fmt.Errorf("write state: %w", err)
		}
		return batch.Close()
	})
}

// Infof implements [pebble.Logger], and drops its chatter.
func (*health) Infof(string, ...any) {}

// Errorf implements [pebble.Logger].
func (*health) Errorf(format string, args ...any) {
	pebble.DefaultLogger.Errorf("state store: "+format, args...)
}

// Fatalf implements [pebble.Logger]. Only a failed commit may carry on from here.
func (h *health) Fatalf(format string, args ...any) {
	if cause, ok := strings.CutPrefix(format, "pebble: fatal commit error: "); ok {
		h.fail(fmt.Errorf(cause, args...))
		return
	}
	h.abandon(fmt.Errorf(format, args...))
	select {}
}
