package cluster

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"tap/internal/await"
	"tap/runtime/engine"
	"tap/runtime/home"
	"tap/runtime/state"
)

// A group's store stays on its worker's disk when a lease ends, and the record names it.
// A holder that makes a new store names that one before it writes to any target. So the
// store that the record names has seen every write, and the flow goes on in it as one on
// a single machine does after a crash. Any other store is of no use, and is swept away.

// storeRef names the store that a group last ran in.
type storeRef struct {
	Disk string `json:"disk"`
	Name string `json:"name"`
	// HasState means that the group would have to reload in any other store.
	HasState bool `json:"has_state,omitempty"`
}

// disk is the folder in which the workers of one home keep stores.
type disk string

func diskOf(h *home.Home) disk { return disk(filepath.Join(h.Dir(), "leases")) }

const (
	// diskLock is held to make or to list the folder's entries, and storeLock to use a store.
	diskLock  = ".lock"
	storeLock = "lease.lock"
	diskFile  = ".id"
	ownerFile = "owner.json"
	// sweepInterval is how long the store of a flow that is reset, deleted or moved may stay.
	sweepInterval = 30 * time.Second
)

// storeOwner says whose record to look in for a store's name.
type storeOwner struct {
	Version   int    `json:"version"`
	Namespace string `json:"namespace"`
	Flow      string `json:"flow"`
}

func (d disk) path(names ...string) string { return filepath.Join(string(d), filepath.Join(names...)) }

func (d disk) exclusively(do func() error) error {
	if err := os.MkdirAll(string(d), home.DirMode); err != nil {
		return err
	}
	lock := flock.New(d.path(diskLock))
	if err := lock.Lock(); err != nil {
		return err
	}
	return errors.Join(do(), lock.Close())
}

// id tells the disk from those of other workers. The first call makes it up.
func (d disk) id() (id string, err error) {
	err = d.exclusively(func() error {
		content, err := os.ReadFile(d.path(diskFile))
		if errors.Is(err, fs.ErrNotExist) {
			content = []byte(rand.Text())
			err = home.Replace(d.path(diskFile), content)
		}
		id = string(content)
		return err
	})
	return id, err
}

// heldStore is locked until this process ends, if it stays reachable.
type heldStore struct {
	*state.Store
	lock *flock.Flock
}

// reopen fails if the store is missing, in use, damaged, or behind the checkpoint.
func (d disk) reopen(name string, checkpoint state.Excerpt) (held heldStore, err error) {
	held.lock = flock.New(d.path(filepath.Base(name), storeLock))
	err = d.exclusively(func() error {
		free, err := held.lock.TryLock()
		if err == nil && !free {
			err = errors.New("another process still has it")
		}
		return err
	})
	if err != nil {
		return held, err
	}
	if held.Store, err = state.Open(d.path(filepath.Base(name), home.StateDir)); err != nil {
		return held, errors.Join(err, held.lock.Close())
	}
	if err := engine.CheckContinues(held.Store, checkpoint); err != nil {
		return held, errors.Join(err, held.Close(), held.lock.Close())
	}
	return held, nil
}

// create makes an empty store.
func (d disk) create(name string, owner storeOwner) (held heldStore, err error) {
	held.lock = flock.New(d.path(name, storeLock))
	label, err := json.Marshal(owner)
	if err != nil {
		return held, err
	}
	err = d.exclusively(func() error {
		if err := os.Mkdir(d.path(name), home.DirMode); err != nil {
			return err
		}
		return errors.Join(held.lock.Lock(), home.Replace(d.path(name, ownerFile), label))
	})
	if err == nil {
		held.Store, err = state.Open(d.path(name, home.StateDir))
	}
	return held, err
}

// idle lists the stores that no process has open.
func (d disk) idle() (names []string, err error) {
	err = d.exclusively(func() error {
		entries, err := os.ReadDir(string(d))
		for _, entry := range entries {
			lock := flock.New(d.path(entry.Name(), storeLock))
			if free, _ := lock.TryLock(); free { // only a folder can have the lock
				names = append(names, entry.Name())
			}
			_ = lock.Close() // nothing was written
		}
		return err
	})
	return names, err
}

// sweep removes the stores that no flow will go on in, as they hold copies of rows.
// Only a running holder can have its store named, so an idle one that is not named never will be.
func (d disk) sweep(ctx context.Context, flows *Client) error {
	names, err := d.idle()
	for _, name := range names {
		if !d.mayBeUsed(ctx, flows, name) {
			err = errors.Join(err, os.RemoveAll(d.path(name)))
		}
	}
	return err
}

func (d disk) mayBeUsed(ctx context.Context, flows *Client, name string) bool {
	label, err := os.ReadFile(d.path(name, ownerFile))
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	owner, err := decodeUpTo[storeOwner](recordVersion, label)
	if err != nil || owner.Namespace != flows.settings.namespace() {
		return true // it is for a newer worker to judge, or one of another pool
	}
	v, err := flows.read(ctx, owner.Flow)
	if err != nil {
		return !isNotFound(err)
	}
	return !v.all(func(group progress) bool { return group.Store.Name != name })
}

// keepSweeping returns when ctx ends.
func (w *Worker) keepSweeping(ctx context.Context, flows *Client) {
	_ = await.Every(ctx, sweepInterval, func() (bool, error) {
		if err := diskOf(w.Home).sweep(ctx, flows); err != nil {
			w.Log.Warn("cannot remove the state of flows that have left this worker", "error", err)
		}
		return false, nil
	})
}
