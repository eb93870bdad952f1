package file

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"tap/connectors"
)

// maxNameBytes leaves room, within a file name, for the extension and the note's.
const maxNameBytes = 200

func (d *folder) Tabular() bool { return d.format == csvFormat }

func (d *folder) FlushInterval() time.Duration { return 100 * time.Millisecond }

// output is the file that a table is written to, which need not exist yet.
func (d *folder) output(table string) (*output, error) {
	if table == "" || len(table) > maxNameBytes || !utf8.ValidString(table) || entryOf(d.format, table+d.format.extensions[0]).table != table ||
		strings.ContainsFunc(table, func(r rune) bool { return r == '\\' || unicode.IsControl(r) }) {
		return nil, connectors.WithRemedy(fmt.Errorf("%s cannot be the name of a file", clip(table)),
			"choose a name of at most %d bytes, with no slash, no control character and no dot at its start", maxNameBytes)
	}
	path, err := d.locate(table, true)
	if errors.Is(err, connectors.ErrNoTable) {
		path, err = filepath.Join(d.path, table+d.format.extensions[0]), nil
	}
	if err != nil {
		return nil, err
	}
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return nil, connectors.WithRemedy(fmt.Errorf("%s is not a regular file", path), "move it away, or write to another table")
	}
	return &output{path: path, settings: d.settingsOf(table), isCSV: d.Tabular(), log: d.log}, nil
}

func (d *folder) Inspect(ctx context.Context, table string) (connectors.TableState, error) {
	o, err := d.output(table)
	if err != nil {
		return connectors.TableState{}, err
	}
	h, err := o.peek(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return connectors.TableState{Empty: true}, nil
	}
	return connectors.TableState{Exists: true, Empty: err == nil && !h.hasRows}, err
}

func (d *folder) CheckTarget(ctx context.Context, spec connectors.TargetSpec) connectors.Findings {
	if spec.Partial {
		return connectors.Problem(connectors.WithRemedy(errors.New("a change log has the whole row on each line"), "leave out disable_filling_modified_data()"))
	}
	t, err := d.newTarget(spec)
	if err != nil {
		return connectors.Problem(err)
	}
	return t.check(ctx)
}

func (t *target) check(ctx context.Context) connectors.Findings {
	dir := filepath.Dir(t.path)
	if err := unix.Access(dir, unix.W_OK); err != nil {
		return connectors.Problem(fmt.Errorf("the folder %s cannot be written: %w", dir, err))
	}
	h, err := t.peek(ctx)
	if errors.Is(err, fs.ErrNotExist) || t.spec.Recreate {
		return connectors.Findings{}
	} else if err != nil {
		return connectors.Problem(err)
	}
	if err := unix.Access(t.path, unix.W_OK); err != nil {
		return connectors.Problem(fmt.Errorf("%s cannot be written: %w", t.path, err))
	}
	var findings connectors.Findings
	switch err := t.checkKind(h); {
	case t.own != nil && !t.spec.Clear:
		findings.Refuse(err)
	case t.own == nil && err != nil:
		findings.Warn("%v", err) // the flow may be about to clear the file
	}
	return findings
}

func (d *folder) OpenTarget(ctx context.Context, spec connectors.TargetSpec) (connectors.Target, error) {
	t, err := d.newTarget(spec)
	if err != nil {
		return nil, err
	}
	if err := t.open(ctx); err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if earlier := d.targets[spec.Table.Name]; earlier != nil && earlier.isDirty.Load() {
		t.isDirty.Store(true)
	}
	d.targets[spec.Table.Name] = t
	return t, nil
}

func (d *folder) Flush(ctx context.Context) error {
	d.mu.Lock()
	targets := slices.Collect(maps.Values(d.targets))
	d.mu.Unlock()
	for _, t := range targets {
		if err := t.flush(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Clear keeps a CSV file's header.
func (d *folder) Clear(ctx context.Context, table string) error {
	o, err := d.output(table)
	if err != nil || !o.exists() {
		return err
	}
	return o.locked(ctx, func() error { return o.clear(ctx) })
}

func (d *folder) Drop(ctx context.Context, table string) error {
	o, err := d.output(table)
	if err != nil || !o.exists() {
		return err
	}
	d.mu.Lock()
	delete(d.targets, table)
	d.mu.Unlock()
	return o.locked(ctx, func() error {
		_ = os.Remove(o.nextPath()) // there is one only after a crash
		return errors.Join(os.Remove(o.path), os.Remove(o.notePath()))
	})
}
