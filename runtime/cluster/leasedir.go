package cluster

import (
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"tap/runtime/home"
)

const (
	leaseLock = "lease.lock"
	sweepLock = ".lock"
)

// makeLeaseDir makes a folder that is locked for as long as this process uses it.
func makeLeaseDir(parent string) (dir string, remove func(), err error) {
	if err := os.MkdirAll(parent, home.DirMode); err != nil {
		return "", nil, err
	}
	sweeps := flock.New(filepath.Join(parent, sweepLock))
	if err := sweeps.RLock(); err != nil {
		return "", nil, err
	}
	defer sweeps.Close()
	if dir, err = os.MkdirTemp(parent, "lease-"); err != nil {
		return "", nil, err
	}
	lock := flock.New(filepath.Join(dir, leaseLock))
	return dir, func() {
		_ = os.RemoveAll(dir) // or else the next worker to start does
		_ = lock.Close()
	}, lock.Lock()
}

// removeAbandoned removes the folders of killed workers, which hold copies of rows.
func removeAbandoned(parent string) {
	sweeps := flock.New(filepath.Join(parent, sweepLock))
	if sweeps.Lock() != nil {
		return // no worker has used this home
	}
	defer sweeps.Close()
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		dir := filepath.Join(parent, entry.Name())
		lock := flock.New(filepath.Join(dir, leaseLock))
		if free, _ := lock.TryLock(); free {
			_ = os.RemoveAll(dir)
		}
		_ = lock.Close()
	}
}
