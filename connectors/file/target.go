package file

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"tap/connectors"
)

// target is one flow's hold on an output.
type target struct {
	*output
	spec    connectors.TargetSpec
	isDirty atomic.Bool
	// own names the fields that make the file a journal, if it is one.
	own []string

	mu sync.Mutex
	// id is the note's, once the file is open.
	id string
	// columns is the header that the flow would give a new file.
	columns []string
}

// memo is a [connectors.Target.Memo].
type memo struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
}

func (d *folder) newTarget(spec connectors.TargetSpec) (*target, error) {
	o, err := d.output(spec.Table.Name)
	if err != nil {
		return nil, err
	}
	// In the other encodings, a quote and a line end are never part of another character.
	if strings.HasPrefix(o.encodingName, "utf-16") || o.encodingName == "iso-2022-jp" || o.encodingName == "replacement" {
		return nil, connectors.WithRemedy(fmt.Errorf("files in %s can be read, but not written", o.encodingName), "leave out the option encoding, to write UTF-8")
	}
	t := &target{output: o, spec: spec, columns: connectors.ColumnNames(spec.Table.Columns)}
	if !spec.Plain {
		if slices.Contains(t.columns, connectors.OpField) {
			return nil, errOwnOpField()
		}
		t.columns = slices.Insert(t.columns, 0, connectors.OpField)
	}
	return t, nil
}

func errOwnOpField() error {
	return connectors.WithRemedy(fmt.Errorf("the field %s is where a change log puts the operation", connectors.OpField), "rename or exclude the rows' own field")
}

// checkKind keeps plain rows and changes apart. Plain rows may have a field
// named as the operation is.
func (t *target) checkKind(h head) error {
	const remedy = "call clean_table() on the Sink to replace it, or write to another table"
	if t.own != nil {
		if h.hasRows && !containsAll(h.fields, t.own) {
			return connectors.WithRemedy(fmt.Errorf("%s has rows without the fields %s, which this mode writes", t.path, strings.Join(t.own, ", ")), remedy)
		}
		return nil
	}
	if !h.hasRows || h.isLog != t.spec.Plain || t.spec.Plain && slices.Contains(t.columns, connectors.OpField) {
		return nil
	}
	cause := fmt.Errorf("%s is not a change log, and the flow writes one", t.path)
	if h.isLog {
		cause = fmt.Errorf("%s is a change log, and the flow writes plain rows", t.path)
	}
	return connectors.WithRemedy(cause, remedy)
}

func containsAll(names, wanted []string) bool {
	return !slices.ContainsFunc(wanted, func(name string) bool { return !slices.Contains(names, name) })
}

func (t *target) open(ctx context.Context) error {
	if t.spec.Resume {
		if !t.exists() {
			return t.lost("removed")
		}
		var m memo
		if t.spec.Memo != nil && (json.Unmarshal(t.spec.Memo, &m) != nil || m.Version != noteVersion) {
			return fmt.Errorf("the flow's record of %s is damaged, or from a newer version of tap", t.path)
		}
		t.id = m.ID
	}
	err := t.locked(ctx, func() error {
		if t.spec.Resume || t.exists() {
			return nil
		}
		return t.create(nil)
	})
	if err != nil {
		return err
	}
	return t.update(ctx, nil, func(*os.File) error {
		t.id = t.note.ID
		return nil
	})
}

// update runs work on the locked file. If header, given a CSV file's names,
// returns others, the file is first rewritten with those.
func (t *target) update(ctx context.Context, header func(names []string) []string, work func(*os.File) error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.locked(ctx, func() error {
		file, err := t.attach(ctx, t.id)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }() // Flush reports a failed write
		if err := t.checkKind(t.head); err != nil {
			return err
		}
		if names := t.nextHeader(header); t.isCSV && !slices.Equal(names, t.head.names) {
			if err := t.setHeader(ctx, file, names); err != nil {
				return err
			}
			_ = file.Close()
			if file, err = t.attach(ctx, t.id); err != nil {
				return err
			}
		}
		return work(file)
	})
}

func (t *target) Write(ctx context.Context, writes []connectors.Write) (rejections []connectors.Rejection, err error) {
	var rows []connectors.Record
	var indexes []int
	for i, write := range writes {
		if !t.spec.Plain && !write.Delete && write.Row.Index(connectors.OpField) >= 0 {
			rejections = append(rejections, connectors.Rejection{Index: i, Cause: errOwnOpField()})
		} else if !t.spec.Plain || !write.Delete {
			rows, indexes = append(rows, t.rowOf(write)), append(indexes, i)
		}
	}
	err = t.update(ctx, func(names []string) []string { return withFieldsOf(names, rows) }, func(file *os.File) error {
		var text []byte
		places := placesOf(t.head.names)
		for i, row := range rows {
			var cause error
			text, cause = t.appendRow(text, row, places)
			if cause != nil {
				rejections = append(rejections, connectors.Rejection{Index: indexes[i], Cause: cause})
			}
		}
		if !t.head.hasRows && len(text) > 0 {
			t.head.hasRows, t.head.isLog = true, !t.spec.Plain
		}
		t.isDirty.Store(true)
		return t.append(file, text)
	})
	slices.SortFunc(rejections, func(a, b connectors.Rejection) int { return cmp.Compare(a.Index, b.Index) })
	return rejections, err
}

// rowOf gives the fields of a write's line.
func (t *target) rowOf(write connectors.Write) connectors.Record {
	row, op := write.Row, [...]string{connectors.OpRead: "read", connectors.OpInsert: "insert", connectors.OpUpdate: "update", connectors.OpDelete: "update"}[write.Op]
	if t.spec.Plain {
		return row
	}
	if write.Delete {
		n := min(len(write.Key), len(t.spec.Table.Key))
		row, op = (connectors.Record{Names: t.spec.Table.Key[:n], Values: write.Key[:n]}), "delete"
		if t.spec.MarkDeleted {
			row = row.With(connectors.DeletedAtField, connectors.Instant(time.Now()))
		}
	}
	return connectors.Record{Names: slices.Concat([]string{connectors.OpField}, row.Names), Values: slices.Concat([]connectors.Value{connectors.Text(op)}, row.Values)}
}

func (t *target) flush(ctx context.Context) error {
	if !t.isDirty.Load() {
		return nil
	}
	return t.update(ctx, nil, func(file *os.File) error {
		err := t.sync(file, false)
		t.isDirty.Store(err != nil)
		return err
	})
}

func (t *target) Memo() []byte {
	text, _ := json.Marshal(memo{noteVersion, t.id}) // a number and text always encode
	return text
}
