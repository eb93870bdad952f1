package file

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"tap/connectors"
	"tap/internal/await"
)

const (
	quietTime = 500 * time.Millisecond
	// longQuiet multiplies the quiet time for a file that is empty or missing,
	// which is how most programs begin to replace one.
	longQuiet = 4
	// patience multiplies it for the longest wait for a file that keeps changing.
	patience = 10
)

// version changes with a file's content, even if its size and its time of
// modification are kept, as by cp -p.
func version(path string) (string, error) {
	var stat unix.Stat_t
	if err := unix.Stat(path, &stat); err != nil {
		return "", &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	return fmt.Sprintf("%d/%d/%d/%d", stat.Ino, stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano()), nil
}

func isUnchanged(before, now fs.FileInfo) bool {
	return before != nil && os.SameFile(before, now) && before.Size() == now.Size() && before.ModTime().Equal(now.ModTime())
}

// find waits a moment for a missing file, if the folder has only just changed.
func (d *folder) find(ctx context.Context, table string) (string, fs.FileInfo, error) {
	for began := time.Now(); ; {
		path, err := d.locate(table, false)
		if err == nil {
			var info fs.FileInfo
			if info, err = os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
				return path, info, err
			}
			err = fmt.Errorf("%w: %w", connectors.ErrNoTable, err)
		}
		parent, statErr := os.Stat(d.path)
		if !errors.Is(err, connectors.ErrNoTable) || statErr != nil || max(time.Since(parent.ModTime()), time.Since(began)) >= longQuiet*d.quiet {
			return "", nil, err
		}
		if err := d.pause(ctx); err != nil {
			return "", nil, err
		}
	}
}

// steadyFile is a file that was not being written when it was opened.
type steadyFile struct {
	*os.File
	info    fs.FileInfo
	version string
	shape   shape
}

func (d *folder) openSteady(ctx context.Context, table string) (*steadyFile, error) {
	var last fs.FileInfo
	began := time.Now()
	for changed := began; ; {
		path, info, err := d.find(ctx, table)
		if err != nil {
			return nil, err
		}
		if !info.Mode().IsRegular() {
			return nil, fmt.Errorf("%s is not a regular file", path)
		}
		if !isUnchanged(last, info) {
			last, changed = info, time.Now()
		}
		quiet := d.quiet
		if info.Size() == 0 {
			quiet *= longQuiet
		}
		// The file's own time may be ahead of this machine's.
		if max(time.Since(info.ModTime()), time.Since(changed)) >= quiet {
			return openVersion(path, info)
		}
		if time.Since(began) > patience*d.quiet {
			return nil, connectors.Transient(connectors.WithRemedy(fmt.Errorf("%s is still being written", path), "it can be read once it has been left alone for %s", quiet))
		}
		if err := d.pause(ctx); err != nil {
			return nil, err
		}
	}
}

// openVersion takes the version after opening, and then makes sure that the
// path still leads to the open file.
func openVersion(path string, info fs.FileInfo) (*steadyFile, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, connectors.Transient(err)
	} else if err != nil {
		return nil, err
	}
	f := &steadyFile{File: file, info: info}
	f.version, err = version(path)
	if now, statErr := os.Stat(path); err != nil || statErr != nil || !isUnchanged(info, now) {
		return nil, errors.Join(f.changed(), file.Close())
	}
	return f, nil
}

// check fails if the file has been written since it was opened. One that has
// been replaced by a rename is still whole.
func (f *steadyFile) check() error {
	now, err := f.Stat()
	if err == nil && !isUnchanged(f.info, now) {
		return f.changed()
	}
	return err
}

func (f *steadyFile) changed() error {
	return connectors.Transient(fmt.Errorf("%s changed while it was being read", f.Name()))
}

// explain names the file in an error about its content, unless a change is the real cause.
func (f *steadyFile) explain(err error) error {
	if changed := f.check(); changed != nil || err == nil {
		return changed
	}
	return fmt.Errorf("%s: %w", f.Name(), err)
}

func (d *folder) pause(ctx context.Context) error { return await.Sleep(ctx, d.quiet/10) }
