package file

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"

	"tap/connectors"
)

var errJournalDelete = errors.New("a row of a journal cannot be deleted")

// delivery is the writes for one file, and what a first reading found in them.
type delivery struct {
	batches connectors.Batches
	count   int
	// fields names those that have values.
	fields []string
	// closes means that a write sets only the end of a version.
	closes bool
	// earliest and latest bound the writes' positions.
	earliest, latest int64
}

// positionOf gives a key's sequence number, or the start of its version in microseconds.
func positionOf(key connectors.Key) int64 { return key[len(key)-1].Int() }

func eachWrite(batches connectors.Batches, visit func(*connectors.Write) error) error {
	for writes, err := range batches {
		if err != nil {
			return err
		}
		for i := range writes {
			if err := visit(&writes[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// prepare also gives up to limit writes that the file cannot hold.
func (j *journal) prepare(batches connectors.Batches, limit int) (delivery, []connectors.Rejection, error) {
	d := delivery{batches: batches, earliest: math.MaxInt64, latest: math.MinInt64}
	if batches == nil {
		return d, nil, nil
	}
	var rejections []connectors.Rejection
	index := 0
	for writes, err := range batches {
		if err != nil {
			return d, nil, err
		}
		var rows []connectors.Record
		for i := range writes {
			w := &writes[i]
			if err := j.checkForm(w); err != nil {
				return d, nil, err
			}
			row := j.wholeRow(w)
			if cause := j.checkRow(row); cause == nil {
				rows = append(rows, row)
				d.closes = d.closes || w.Only != nil
				d.earliest = min(d.earliest, positionOf(w.Key))
				d.latest = max(d.latest, positionOf(w.Key))
			} else if len(rejections) < limit {
				rejections = append(rejections, connectors.Rejection{Index: index + i, Cause: cause})
			}
		}
		index += len(writes)
		d.count += len(rows)
		d.fields = withFieldsOf(d.fields, rows)
	}
	return d, rejections, nil
}

// checkForm refuses a write that no journal takes.
func (j *journal) checkForm(w *connectors.Write) error {
	switch {
	case w.Delete:
		return errJournalDelete
	case w.Only != nil && (!j.isHistory || !slices.Equal(w.Only, versionFields[1:])):
		return fmt.Errorf("the fields %q of a journal's row cannot be changed", w.Only)
	case len(w.Key) != len(j.spec.Table.Key):
		return fmt.Errorf("the key %v does not fit the fields %q", w.Key, j.spec.Table.Key)
	default:
		return j.checkPosition(w.Key)
	}
}

func (j *journal) checkPosition(key connectors.Key) error {
	if last := key[len(key)-1]; last.Kind() != j.ownKind(j.own[0]) {
		return fmt.Errorf("%s cannot be %s", j.own[0], clip(last.String()))
	}
	return nil
}

// wholeRow gives the fields of a write's line, which has the key and the journal's own fields.
func (j *journal) wholeRow(w *connectors.Write) connectors.Record {
	row := w.Row
	for i, part := range w.Key {
		if name := j.spec.Table.Key[i]; row.Index(name) < 0 {
			row = row.With(name, part)
		}
	}
	for _, name := range j.own {
		if row.Index(name) < 0 {
			row = row.With(name, connectors.Null())
		}
	}
	return row
}

// checkRow says why a row cannot be a line, whatever the file's header is.
func (j *journal) checkRow(row connectors.Record) error {
	const mostEscapeBytes = 8
	if j.encodingName == "utf-8" && row.Size() < maxLineBytes/mostEscapeBytes {
		return nil
	}
	alone := output{settings: j.settings, isCSV: j.isCSV, head: head{names: row.Names, delimiter: ","}}
	_, err := alone.appendRow(nil, row, placesOf(row.Names))
	return err
}

// deliver appends, unless the delivery changes a line that the file has.
func (j *journal) deliver(ctx context.Context, d delivery) error {
	if d.count == 0 {
		return nil
	}
	header := func(names []string) []string {
		for _, name := range d.fields {
			names = withColumn(names, connectors.ColumnChange{To: connectors.Column{Name: name}})
		}
		return names
	}
	return j.update(ctx, header, func(file *os.File) error {
		if !isUnchanged(j.heldAt, j.left) {
			j.forgetKeys()
		}
		j.heldAt = nil
		latest, err := j.latest(ctx, file)
		if err != nil {
			return err
		}
		mustRewrite := d.closes
		if !mustRewrite && j.isHistory && d.earliest <= latest {
			if mustRewrite, err = j.holdsAny(ctx, file, d); err != nil {
				return err
			}
		}
		if mustRewrite {
			err = j.rewrite(ctx, file, d)
		} else {
			err = j.appendNew(file, d, latest)
		}
		if err != nil {
			return err
		}
		j.heldAt = j.left
		j.note.Marks[0].Latest = max(latest, d.latest)
		return j.saveNote(j.note, false)
	})
}

// latest gives the greatest position in the file. It reads only what the note does not cover.
func (j *journal) latest(ctx context.Context, file *os.File) (int64, error) {
	latest, from := int64(math.MinInt64), j.head.length
	if known := j.note.Marks[0]; known.Latest != 0 {
		latest, from = known.Latest, known.Length
	}
	err := j.eachLine(ctx, file, j.head, from, func(key connectors.Key, _ line) error {
		latest = max(latest, positionOf(key))
		return nil
	})
	return latest, err
}

// holdsAny reports whether a version is in the file already. Its first call
// lists the file's keys, and appendNew then keeps that list up.
func (j *journal) holdsAny(ctx context.Context, file *os.File, d delivery) (holds bool, err error) {
	if j.held == nil {
		j.held = newKeyTable(filepath.Dir(j.path))
		err := j.eachLine(ctx, file, j.head, j.head.length, func(key connectors.Key, _ line) error { return j.held.set(key, 0) })
		if err != nil {
			return false, err
		}
	}
	err = eachWrite(d.batches, func(w *connectors.Write) error {
		_, found, err := j.held.get(j.StoredKey(w.Key))
		holds = holds || found
		return err
	})
	return holds, err
}

func (j *journal) forgetKeys() {
	if j.held != nil {
		j.held.close()
		j.held = nil
	}
}

// appendNew leaves out the changes up to latest, which are being repeated. It takes back what a failure has left.
func (j *journal) appendNew(file *os.File, d delivery, latest int64) (err error) {
	buffered := bufio.NewWriterSize(file, bufferBytes)
	err = j.writeLines(buffered, d, func(w *connectors.Write) (bool, error) {
		if j.held != nil {
			return true, j.held.set(j.StoredKey(w.Key), 0)
		}
		return j.isHistory || positionOf(w.Key) > latest, nil
	})
	if err == nil {
		err = buffered.Flush()
	}
	if err != nil {
		return errors.Join(err, file.Truncate(j.left.Size()))
	}
	j.head.hasRows, j.head.fields = true, j.own
	if j.left, err = file.Stat(); err != nil {
		return err
	}
	return j.sync(file, false)
}

func (j *journal) writeLines(to *bufio.Writer, d delivery, wanted func(*connectors.Write) (bool, error)) error {
	var text []byte
	places := placesOf(j.head.names)
	return eachWrite(d.batches, func(w *connectors.Write) error {
		isWanted, err := wanted(w)
		if err != nil || !isWanted {
			return err
		}
		if text, err = j.appendRow(text[:0], j.wholeRow(w), places); err != nil {
			return err
		}
		_, err = to.Write(text)
		return err
	})
}

// What a rewrite is to do with a key's line. Any other value is the end of its version, in microseconds.
const (
	toReplace int64 = math.MinInt64 + iota
	toReopen
	isDone
)

// rewrite copies the file in one pass. A closed version keeps its place, and one that comes whole moves to the end.
func (j *journal) rewrite(ctx context.Context, file *os.File, d delivery) error {
	j.forgetKeys()
	edits := newKeyTable(filepath.Dir(j.path))
	defer edits.close()
	err := eachWrite(d.batches, func(w *connectors.Write) error {
		switch end := w.Row.Get(connectors.ValidToField); {
		case w.Only == nil:
			return edits.set(j.StoredKey(w.Key), toReplace)
		case end.IsNull():
			return edits.set(j.StoredKey(w.Key), toReopen)
		default:
			return edits.set(j.StoredKey(w.Key), end.UnixMicro())
		}
	})
	if err != nil {
		return err
	}
	header := make([]byte, j.head.length)
	if _, err := file.ReadAt(header, 0); err != nil {
		return err
	}
	return j.replace(func(to *bufio.Writer) error {
		_, _ = to.Write(header) // the writer keeps its first error
		if err := j.copyEdited(ctx, to, file, d, edits); err != nil {
			return err
		}
		return j.writeLines(to, d, func(w *connectors.Write) (bool, error) {
			edit, _, err := edits.get(j.StoredKey(w.Key))
			return edit != isDone, err
		})
	})
}

func (j *journal) copyEdited(ctx context.Context, to *bufio.Writer, file *os.File, d delivery, edits *keyTable) error {
	var text []byte
	return j.eachLine(ctx, file, j.head, j.head.length, func(key connectors.Key, l line) (err error) {
		edit, found := isDone, false
		if position := positionOf(key); d.earliest <= position && position <= d.latest {
			if edit, found, err = edits.get(key); err != nil {
				return err
			}
		}
		switch {
		case !found, edit == isDone:
		case edit == toReplace:
			return nil
		default:
			l = j.withEnd(l, edit)
			if err := edits.set(key, isDone); err != nil {
				return err
			}
		}
		if text, err = j.endLine(j.appendLine(text[:0], l), 0); err != nil {
			return err
		}
		_, err = to.Write(text)
		return err
	})
}
