// Package home keeps saved data sources and flows on disk.
//
// Each is one versioned JSON file, replaced atomically, so readers take no lock.
// Files are named by id, never by the user's text, so any name is safe on any
// file system. Changes take the home's lock, which keeps names unique when
// several shells share a home.
package home

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"tap/connectors"
	"tap/internal/spell"
)

// The modes of all that a home holds.
const (
	DirMode  fs.FileMode = 0o700
	FileMode fs.FileMode = 0o600
)

const (
	layoutVersion  = 1
	markerFile     = "home.json"
	dataSourcesDir = "datasources"
	flowsDir       = "flows"
)

// Home is an open home folder. It is safe for concurrent use, and caches nothing.
type Home struct {
	dir     string
	drivers []connectors.Driver
	// draft is nil unless the home was opened by [OpenDry].
	draft *draft
}

// Open opens dir, and creates it if it is missing. A home that a newer version
// wrote is refused untouched.
func Open(dir string, drivers []connectors.Driver) (*Home, error) {
	absolute, err := filepath.Abs(dir)
	if err == nil {
		err = prepare(absolute)
	}
	if err != nil {
		return nil, fmt.Errorf("open the home: %w", err)
	}
	return &Home{dir: absolute, drivers: drivers}, nil
}

func prepare(dir string) error {
	path := filepath.Join(dir, markerFile)
	marker := versioned{Version: layoutVersion}
	err := ReadFile(path, layoutVersion, &marker)
	isNew := errors.Is(err, fs.ErrNotExist)
	if err != nil && !isNew {
		return err
	}
	for _, folder := range []string{dataSourcesDir, flowsDir} {
		if err := os.MkdirAll(filepath.Join(dir, folder), DirMode); err != nil {
			return connectors.WithRemedy(err, "choose a folder that you can write to, with --home or TAP_HOME")
		}
	}
	if isNew {
		return WriteFile(path, marker)
	}
	return nil
}

// Dir is the home's absolute path.
func (h *Home) Dir() string { return h.dir }

// Drivers lists the kinds of data source.
func (h *Home) Drivers() []connectors.Driver { return h.drivers }

// Driver finds a kind of data source, in any letter case.
func (h *Home) Driver(name string) (connectors.Driver, error) { return FindDriver(h.drivers, name) }

// FindDriver is [Home.Driver] without a home.
func FindDriver(drivers []connectors.Driver, name string) (connectors.Driver, error) {
	names := make([]string, len(drivers))
	for i, driver := range drivers {
		if strings.EqualFold(driver.Name, name) {
			return driver, nil
		}
		names[i] = driver.Name
	}
	unknown := fmt.Errorf("no kind of data source is called %q%s", name, spell.Hint(name, names))
	return connectors.Driver{}, connectors.WithRemedy(unknown, "the kinds are %s", strings.Join(names, ", "))
}

// LockApplies lets one apply at a time plan and change the home. It calls waits if another has the lock.
func (h *Home) LockApplies(ctx context.Context, waits func()) (unlock func(), err error) {
	lock := flock.New(filepath.Join(h.dir, "apply.lock"))
	isHeld, err := lock.TryLock()
	if err == nil && !isHeld {
		waits()
		_, err = lock.TryLockContext(ctx, 50*time.Millisecond)
	}
	return func() { _ = lock.Close() }, err
}

// change runs edit under the home's lock. Edits touch only local files, so the wait is short.
func (h *Home) change(edit func() error) error {
	if h.draft != nil {
		return edit()
	}
	lock := flock.New(filepath.Join(h.dir, "home.lock"))
	if err := lock.Lock(); err != nil {
		return fmt.Errorf("lock the home: %w", err)
	}
	return errors.Join(edit(), lock.Unlock())
}
