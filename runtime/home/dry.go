package home

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"tap/connectors"
	"tap/runtime/graph"
)

// pathOption is the option by which a connector names the file or folder that it creates if missing.
const pathOption = "path"

// draft holds what a dry run has saved and deleted.
type draft struct {
	// scratch is a private folder, in which missing databases are created instead.
	scratch string
	// items maps a draftKey to the item, or to nil once that is deleted.
	items sync.Map
	// offline means that no data source is connected to.
	offline bool
}

type draftKey struct{ kind, id string }

// OpenDry opens a home for a dry run. What is saved or deleted there shows only
// through the result, and neither dir nor a missing database is created. discard
// removes the temporary files.
func OpenDry(dir string, drivers []connectors.Driver) (h *Home, discard func() error, err error) {
	h = &Home{drivers: drivers, draft: new(draft)}
	if h.dir, err = filepath.Abs(dir); err == nil {
		err = ReadFile(filepath.Join(h.dir, markerFile), layoutVersion, new(versioned))
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		h.draft.scratch, err = os.MkdirTemp("", "tap-check-")
	}
	if err != nil {
		return nil, nil, fmt.Errorf("open the home: %w", err)
	}
	return h, func() error { return os.RemoveAll(h.draft.scratch) }, nil
}

// OpenOffline gives an empty home that keeps nothing and connects to nothing: a
// data source is saved there untested. discard removes the temporary files.
func OpenOffline(drivers []connectors.Driver) (h *Home, discard func() error, err error) {
	dir, err := os.MkdirTemp("", "tap-test-")
	if err != nil {
		return nil, nil, err
	}
	return &Home{dir: dir, drivers: drivers, draft: &draft{scratch: dir, offline: true}}, func() error { return os.RemoveAll(dir) }, nil
}

// IsOffline reports whether the home was opened by [OpenOffline].
func (h *Home) IsOffline() bool { return h.draft != nil && h.draft.offline }

// IsDry reports whether the home was opened by [OpenDry].
func (h *Home) IsDry() bool { return h.draft != nil }

// put stands in for a write, and never fails.
func (d *draft) put(kind, id string, item any) error {
	d.items.Store(draftKey{kind, id}, item)
	return nil
}

// revised gives the catalog's items as the draft has them.
func (c catalog[T]) revised(d *draft) []T {
	items := slices.DeleteFunc(c.items, func(item T) bool {
		id, _ := c.identify(item)
		_, replaced := d.items.Load(draftKey{c.kind, id})
		return replaced
	})
	for _, v := range d.items.Range {
		if item, ok := v.(T); ok {
			items = append(items, item)
		}
	}
	return items
}

// asIfCreated gives the identity that a database in the scratch folder would really have.
func (d *draft) asIfCreated(identity connectors.Identity) connectors.Identity {
	for _, scratch := range []string{d.scratch, resolved(d.scratch)} {
		identity.Database = strings.TrimPrefix(identity.Database, scratch)
	}
	return identity
}

func resolved(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

// RemovedFlows lists the saved flows that a dry run has deleted.
func (h *Home) RemovedFlows() (removed []graph.Flow) {
	if h.draft == nil {
		return nil
	}
	saved, _ := (&Home{dir: h.dir}).Flows() // one that cannot be read was not deleted
	return slices.DeleteFunc(saved, func(flow graph.Flow) bool {
		item, isDrafted := h.draft.items.Load(draftKey{flowKind, flow.ID})
		return !isDrafted || item != nil
	})
}

// connect has the connector create a missing database under the scratch folder,
// in a copy of those of its folders that exist, so that it fails as it would have.
func (d *draft) connect(ctx context.Context, driver connectors.Driver, config connectors.Config) (connectors.Conn, error) {
	path := config.Options[pathOption]
	if _, err := os.Stat(path); path == "" || !errors.Is(err, fs.ErrNotExist) {
		return driver.Connect(ctx, config)
	}
	existing := filepath.Dir(path)
	for errors.Is(unix.Access(existing, unix.F_OK), fs.ErrNotExist) {
		existing = filepath.Dir(existing)
	}
	if err := unix.Access(existing, unix.W_OK); err != nil && !config.MustExist {
		return nil, connectors.WithRemedy(fmt.Errorf("create %s: %w", path, err), "choose a folder that you can write to")
	}
	if err := os.MkdirAll(filepath.Join(d.scratch, existing), DirMode); err != nil {
		return nil, err
	}
	config.Options[pathOption] = filepath.Join(d.scratch, path)
	conn, err := driver.Connect(ctx, config)
	if err != nil {
		return nil, errors.New(strings.ReplaceAll(err.Error(), d.scratch, ""))
	}
	return conn, nil
}
