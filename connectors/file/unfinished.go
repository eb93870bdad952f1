package file

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"tap/connectors"
	"tap/internal/await"
	"tap/internal/decode"
)

const (
	quietTime = 500 * time.Millisecond
	// longQuiet multiplies the quiet time for a file that is empty or missing,
	// which is how most programs begin to replace one.
	longQuiet = 4
	// maxWaitFactor multiplies it for the longest wait for a file that keeps changing.
	maxWaitFactor = 10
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
		if time.Since(began) > maxWaitFactor*d.quiet {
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

// headBytes is how much of two versions is compared, to tell whether one continues the other.
const headBytes = 64 << 10

// The longest waits for a writer that may go on, as multiples of the quiet time.
const (
	writerPause  = 20
	rewritePause = 60
)

// shape has the signs of whether one version of a file is finished.
type shape struct {
	version string
	size    int64
	head    []byte
	// isEnded means that the last line has its line end, and isOpen that a writer holds the file.
	isEnded, isOpen bool
}

// isTorn means that the last line is left out, since its writer may add to it.
func (s shape) isTorn() bool { return s.isOpen && !s.isEnded }

func (s shape) rowsVersion() string {
	if s.isTorn() {
		return s.version + "/torn"
	}
	return s.version
}

func (s shape) continues(other shape) bool {
	return s.size >= other.size && bytes.HasPrefix(s.head, other.head)
}

// pauses says for how many quiet times a version is not taken for finished,
// given the last one that was read, if any.
func (s shape) pauses(last shape) int {
	isFirst := last.version == ""
	switch {
	case s.version == last.version:
		return 0
	case s.isOpen && isFirst:
		return writerPause
	case s.isOpen && !s.continues(last):
		return rewritePause
	case s.isOpen:
		return 0
	case s.size < last.size && last.continues(s), !s.isEnded && last.isEnded:
		return writerPause
	case !s.isEnded:
		return longQuiet
	default:
		return 0
	}
}

// progress is what a folder knows of one table's writer.
type progress struct {
	// seen is the latest version, and read the last that a flow was given.
	seen, read shape
	// since is when the wait for seen began, or zero.
	since time.Time
}

// shapeOf looks at a version once, or for as long as a writer holds it.
func (d *folder) shapeOf(table, path, version string) (shape, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	p := d.progress[table]
	if p.seen.version == version && !p.seen.isOpen {
		return p.seen, nil
	}
	found, err := readShape(path, version, entryOf(d.format, path), d.settingsOf(table))
	if err != nil {
		return shape{}, err
	}
	// A writer that never closes its file must not put it off for ever.
	if !found.isOpen {
		p.since = time.Time{}
	}
	p.seen = found
	d.progress[table] = p
	return found, nil
}

// openWithoutWaiting opens what may be a named pipe.
func openWithoutWaiting(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

func readShape(path, version string, e entry, s settings) (shape, error) {
	file, err := openWithoutWaiting(path)
	if err != nil {
		return shape{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return shape{}, err
	}
	size := info.Size()
	head, tail := make([]byte, min(size, headBytes)), make([]byte, min(size, 2))
	// A short read means a new version, which is looked at in its turn.
	_, _ = file.ReadAt(head, 0)
	_, _ = file.ReadAt(tail, size-int64(len(tail)))
	// The file's start says how to decode its end. An archive shows by itself whether it is whole.
	ends, _ := io.ReadAll(decode.Reader(bytes.NewReader(slices.Concat(head[:min(size, 4)], tail)), s.unmarked()))
	isEnded := len(ends) == 0 || e.isGzip || e.isWorkbook() || bytes.HasSuffix(ends, []byte("\n")) || bytes.HasSuffix(ends, []byte("\r"))
	return shape{version: version, size: size, head: head, isEnded: isEnded, isOpen: hasWriter(path)}, nil
}

// hasWriter reports whether a process has the file open for writing. It sees
// those that Linux shows to this user, and none on other systems.
func hasWriter(path string) bool {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return false
	}
	descriptors, _ := filepath.Glob("/proc/[0-9]*/fd/*")
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(descriptor); target != path {
			continue
		}
		const writable fs.FileMode = 0o200 // the link's own mode says how the file was opened
		if link, err := os.Lstat(descriptor); err == nil && link.Mode()&writable != 0 {
			return true
		}
	}
	return false
}

// admit wraps [connectors.ErrUnfinished] while a file's writer may go on, and otherwise notes the file as read.
func (d *folder) admit(table string, file *steadyFile) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	p := d.progress[table]
	isNew := p.since.IsZero()
	if isNew {
		p.since = time.Now()
	}
	wait := time.Duration(file.shape.pauses(p.read))*d.quiet - max(time.Since(p.since), time.Since(file.info.ModTime()))
	if wait <= 0 {
		d.progress[table] = progress{seen: p.seen, read: file.shape}
		if file.shape.isTorn() {
			d.log.Info("the last line is left out until its writer ends it or closes the file", "file", file.Name())
		}
		return nil
	}
	d.progress[table] = p
	if isNew {
		d.log.Info("the file may not be finished, so its writer is given time", "file", file.Name(), "at_most", wait.Round(time.Second))
	}
	return fmt.Errorf("%s: %w", file.Name(), connectors.ErrUnfinished)
}
