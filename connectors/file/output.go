package file

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/uuid"

	"tap/connectors"
)

const bufferBytes = 64 << 10

// output is a file that rows are appended to. Its methods, but for peek and
// exists, are called under locked.
type output struct {
	path string
	settings
	isCSV bool
	log   *slog.Logger
	// left is the file as this process last left it. While that holds, so do
	// note and head.
	left fs.FileInfo
	note note
	head head
}

func (o *output) exists() bool {
	_, err := os.Lstat(o.path)
	return !errors.Is(err, fs.ErrNotExist)
}

// locked keeps out every other writer of the file, in any process.
func (o *output) locked(ctx context.Context, work func() error) error {
	lock := flock.New(o.notePath(), flock.SetPermissions(0o666))
	if _, err := lock.TryLockContext(ctx, 2*time.Millisecond); err != nil {
		return fmt.Errorf("lock %s: %w", o.path, err)
	}
	err := work()
	if err != nil {
		o.left = nil
	}
	return errors.Join(err, lock.Unlock())
}

// attach opens the file, and makes sure that it ends with a whole line. Unless
// id is empty, the file must be the one that has it.
func (o *output) attach(ctx context.Context, id string) (*os.File, error) {
	file, err := os.OpenFile(o.path, os.O_RDWR|os.O_APPEND, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, o.lost("removed")
	} else if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && !isUnchanged(o.left, info) {
		err = o.catchUp(ctx, file, id)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func (o *output) lost(how string) error {
	return connectors.WithRemedy(fmt.Errorf("%w: %s has been %s since the flow wrote to it", connectors.ErrNoTable, o.path, how), "reset the flow to write it afresh")
}

// catchUp follows what other writers, or a crash, have done to the file.
func (o *output) catchUp(ctx context.Context, file *os.File, id string) (err error) {
	_ = os.Remove(o.nextPath()) // there is one only after a crash
	if o.note, err = o.loadNote(); err != nil {
		return err
	}
	whole, isOurs, err := o.note.markIn(file)
	if err != nil {
		return err
	}
	if id != "" && (!isOurs || o.note.ID != id) {
		return o.lost("replaced or edited")
	}
	if o.head, err = o.readHead(ctx, file); err != nil {
		return err
	}
	if isOurs {
		o.note.Marks = []mark{whole}
		err = o.repair(ctx, file, whole.Length)
	} else {
		err = o.adopt(ctx, file)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", o.path, err)
	}
	if o.head, err = o.readHead(ctx, file); err != nil {
		return err
	}
	o.left, err = file.Stat()
	return err
}

// append takes back whatever part of text a failed write has left.
func (o *output) append(file *os.File, text []byte) (err error) {
	if _, err = file.Write(text); err != nil {
		return errors.Join(err, file.Truncate(o.left.Size()))
	}
	o.left, err = file.Stat()
	return err
}

// sync makes the file durable, and marks its end.
func (o *output) sync(file *os.File, isNewNote bool) error {
	if err := file.Sync(); err != nil {
		return err
	}
	info, err := file.Stat()
	if err != nil {
		return err
	}
	end, err := markAt(file, info.Size())
	if err != nil {
		return err
	}
	o.note.Marks = []mark{end}
	return o.saveNote(o.note, isNewNote)
}

// replace puts new content in the file's place in one step.
func (o *output) replace(write func(*bufio.Writer) error) error {
	next, err := o.createNext()
	if err != nil {
		return err
	}
	defer next.Close()
	defer os.Remove(next.Name()) // does nothing once the file is in place
	if old, err := os.Stat(o.path); err == nil {
		if err := next.Chmod(old.Mode().Perm()); err != nil {
			return err
		}
	}
	buffered := bufio.NewWriterSize(next, bufferBytes)
	if err := write(buffered); err != nil {
		return err
	}
	if err := errors.Join(buffered.Flush(), next.Sync()); err != nil {
		return err
	}
	length, err := next.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	end, err := markAt(next, length)
	if err != nil {
		return err
	}
	o.left, o.note.Marks = nil, append(o.note.Marks, end)
	if err := o.saveNote(o.note, true); err != nil {
		return err
	}
	if err := os.Rename(next.Name(), o.path); err != nil {
		return err
	}
	if err := syncFolder(filepath.Dir(o.path)); err != nil {
		return err
	}
	o.note.Marks = []mark{end}
	return o.saveNote(o.note, true)
}

// createNext makes the file that is to replace this one. It always has the same name, so that crashes leave no more than one.
func (o *output) createNext() (*os.File, error) {
	_ = os.Remove(o.nextPath()) // if one is left, the next line fails
	return os.OpenFile(o.nextPath(), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o666)
}

func (o *output) nextPath() string { return o.notePath() + "-next" }

func syncFolder(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func (o *output) create(header []byte) error {
	o.note = note{ID: uuid.NewString()}
	return o.replaceWith(header)
}

func (o *output) replaceWith(text []byte) error {
	return o.replace(func(w *bufio.Writer) error {
		_, err := w.Write(text)
		return err
	})
}

// clear also empties a file that could not be appended to.
func (o *output) clear(ctx context.Context) error {
	file, err := o.attach(ctx, "")
	if errors.Is(err, errUnfit) {
		return o.create(nil)
	} else if err != nil {
		return err
	}
	defer file.Close()
	header := make([]byte, o.head.length)
	if _, err := file.ReadAt(header, 0); err != nil {
		return err
	}
	return o.replaceWith(header)
}

// errUnfit is wrapped by the error for a file whose content rules out appending.
var errUnfit = errors.New("rows cannot be added to the file")

func unfit(cause error) error {
	return connectors.WithRemedy(fmt.Errorf("%w: %v", errUnfit, cause), //nolint:errorlint // a retry would not cure it, so its marks are dropped
		"correct the file, call clean_table() on the Sink to replace it, or write to another table")
}

func linesAt(ctx context.Context, file io.ReaderAt, offset int64) *lines {
	return rawLines(ctx, io.NewSectionReader(file, offset, math.MaxInt64-offset))
}

// repair cuts off what follows the last whole row. It reads on from a known
// line end, since a line end alone may be inside a quoted cell.
func (o *output) repair(ctx context.Context, file *os.File, from int64) error {
	source := &records{lines: linesAt(ctx, file, from), delimiter: o.head.delimiter}
	for whole := from; ; whole = from + source.offset {
		var text string
		var err error
		if o.isCSV {
			_, err = source.next()
		} else {
			text, err = source.lines.next()
		}
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil && !errors.Is(err, errOpenQuote) && !errors.Is(err, errStrayQuote):
			return err
		case strings.HasSuffix(source.end, "\n"):
		case source.end == "\r" && !source.isAtEnd():
		case !o.isCSV && json.Valid([]byte(text)):
			_, err := file.WriteString("\n")
			return err
		default:
			o.log.Warn("removed an unfinished last line", "file", o.path, "bytes", from+source.offset-whole)
			return file.Truncate(whole)
		}
	}
}

func (l *lines) isAtEnd() bool {
	_, err := l.reader.Peek(1)
	return err != nil
}

// adopt takes on somebody else's file. It cuts nothing: a last line is ended if
// it is whole, and otherwise refused.
func (o *output) adopt(ctx context.Context, file *os.File) error {
	source := decodedLines(ctx, io.NewSectionReader(file, 0, math.MaxInt64), o.settings)
	isEnded, err := o.checkRows(source)
	if err != nil && ctx.Err() == nil {
		return unfit(err)
	} else if err != nil {
		return err
	}
	if !isEnded {
		if _, err := file.WriteString(o.head.lineEnd); err != nil {
			return err
		}
	}
	o.note = note{ID: uuid.NewString(), Adopted: len(o.head.names) > 0}
	return o.sync(file, true)
}

func (o *output) checkRows(source *lines) (isEnded bool, err error) {
	rows := &records{lines: source, delimiter: o.head.delimiter}
	for isEnded = true; ; isEnded = strings.HasSuffix(source.end, "\n") {
		if o.isCSV {
			var row record
			if row, err = rows.next(); err == nil && row.filled() > 0 && len(row.cells) != len(o.head.names) {
				err = atLine(row.line, fmt.Errorf("the row has %d cells, and line 1 has %d", len(row.cells), len(o.head.names)))
			}
		} else {
			var text string
			if text, err = source.next(); err == nil && !isBlank(text) {
				if _, err = parseObject([]byte(strings.TrimSpace(text))); err != nil {
					err = atLine(source.number, err)
				}
			}
		}
		if errors.Is(err, io.EOF) {
			return isEnded, nil
		} else if err != nil {
			return false, err
		}
	}
}
