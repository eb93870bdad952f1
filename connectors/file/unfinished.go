package file

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"tap/connectors"
	"tap/internal/decode"
)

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
