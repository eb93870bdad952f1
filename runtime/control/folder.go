package control

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"tap/runtime/deliver"
	"tap/runtime/home"
	"tap/runtime/state"
)

// What a flow's folder holds beside its definition.
const (
	ownerLock   = "owner.lock"
	commandLock = "command.lock"
	socketFile  = "socket"
	statusFile  = "status.json"
	intentFile  = "intent.json"
	ledgerFile  = "ledger.json"
	logFile     = "flow.log"
	stateDir    = "state"
)

const pollInterval = 10 * time.Millisecond

// folder is the path of one flow's folder.
type folder string

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

func (f folder) lockCommands(ctx context.Context) (unlock func(), err error) {
	lock := flock.New(f.path(commandLock))
	if _, err := lock.TryLockContext(ctx, pollInterval); err != nil {
		return nil, fmt.Errorf("wait for another command on this flow: %w", err)
	}
	return func() { _ = lock.Unlock() }, nil
}

// ifUnowned runs do while no process can become the owner, unless one is already.
// It takes the owner lock shared, so probes never look like an owner to each other.
func (f folder) ifUnowned(do func() error) (owned bool, err error) {
	lock := flock.New(f.path(ownerLock))
	free, err := lock.TryRLock()
	if err != nil {
		return false, err
	}
	if !free {
		return true, nil
	}
	return false, errors.Join(do(), lock.Unlock())
}

func (f folder) owned() (bool, error) { return f.ifUnowned(func() error { return nil }) }

// takeOwnership is for the holder of the command lock, once it has found no
// owner. Only probes can be in its way then, so it waits for them.
func (f folder) takeOwnership() (*flock.Flock, error) {
	lock := flock.New(f.path(ownerLock))
	return lock, lock.Lock()
}

// withStore is for the holder of the command lock, once it has found no owner.
func (f folder) withStore(use func(*state.Store) error) error {
	store, err := state.Open(f.path(stateDir))
	if err != nil {
		return err
	}
	return errors.Join(use(store), store.Close())
}

// discardState keeps only what the state knows of the flow's rows in its targets.
// The caller holds the command lock, and has found no owner.
func (f folder) discardState() error {
	old, fresh := f.path(stateDir), f.path(stateDir+".new")
	if _, err := os.Stat(old); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := os.RemoveAll(fresh); err != nil {
		return err
	}
	damage := f.withStore(func(store *state.Store) error { return store.CopyLasting(fresh) })
	if err := home.RemoveDir(old); err != nil || damage != nil {
		return errors.Join(err, os.RemoveAll(fresh)) // a damaged state tells nothing, and must still go
	}
	return os.Rename(fresh, old)
}

func (f folder) ownership() (*deliver.Ownership, error) {
	return deliver.LoadOwnership(ledger(f.path(ledgerFile)))
}

// ledger keeps the engine's note of the tables that it owns. It lies outside the
// state folder so that it outlasts a reset.
type ledger string

func (l ledger) Load() ([]byte, error) {
	data, err := os.ReadFile(string(l))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

func (l ledger) Save(data []byte) error { return home.Replace(string(l), data) }
