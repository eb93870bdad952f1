package file

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"tap/connectors"
)

// journalSink is a folder whose files are written by key. It hides the folder's Flush.
type journalSink struct {
	connectors.Conn
	connectors.TableManager
	connectors.TabularSink
	folder *folder
}

var _ connectors.Transactor = journalSink{}

func (d *folder) Journal() connectors.ReadBackSink { return journalSink{d, d, d, d} }

// The fields by which each kind of journal is known. The first ends its key.
var (
	changeFields  = []string{connectors.SequenceField, connectors.OpField, connectors.CommittedAtField}
	versionFields = []string{connectors.ValidFromField, connectors.ValidToField}
)

// journal is a file with one line for each change, or for each version.
type journal struct {
	*target
	isHistory bool
	// numeric has the CSV columns that are read back as numbers.
	numeric map[string]bool
	// found has the CSV columns that the file had when it was opened.
	found []string
	// held has the keys of the file's versions, for as long as the file is as in heldAt.
	held   *keyTable
	heldAt fs.FileInfo
}

func (s journalSink) newJournal(spec connectors.TargetSpec) (*journal, error) {
	spec.Plain = true // the rows bring their own operation
	t, err := s.folder.newTarget(spec)
	if err != nil {
		return nil, err
	}
	j := &journal{target: t, numeric: map[string]bool{}}
	switch key := spec.Table.Key; {
	case slices.Equal(key, changeFields[:1]):
		t.own = changeFields
	case len(key) > 0 && key[len(key)-1] == connectors.ValidFromField:
		t.own = versionFields
		j.isHistory = true
	default:
		return nil, fmt.Errorf("the key %q is not that of a journal", key)
	}
	for _, name := range t.own {
		if !slices.Contains(t.columns, name) {
			t.columns = append(t.columns, name)
		}
	}
	for _, column := range spec.Table.Columns {
		j.numeric[column.Name] = column.Kind.IsNumber() && !spec.Table.Open
	}
	return j, nil
}

func (s journalSink) CheckTarget(ctx context.Context, spec connectors.TargetSpec) connectors.Findings {
	j, err := s.newJournal(spec)
	if err != nil {
		return connectors.Problem(err)
	}
	return j.check(ctx)
}

// existing refuses a file of another kind, without touching it.
func (s journalSink) existing(ctx context.Context, spec connectors.TargetSpec) (*journal, error) {
	j, err := s.newJournal(spec)
	if err != nil {
		return nil, err
	}
	h, err := j.peek(ctx)
	if err != nil {
		return j, err
	}
	j.found = h.names
	return j, j.checkKind(h)
}

func (s journalSink) OpenTarget(ctx context.Context, spec connectors.TargetSpec) (connectors.Target, error) {
	j, err := s.existing(ctx, spec)
	if j == nil || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if err := j.open(ctx); err != nil {
		return nil, err
	}
	return j, nil
}

func (s journalSink) OpenReadBack(ctx context.Context, spec connectors.TargetSpec) (connectors.ReadBack, error) {
	j, err := s.existing(ctx, spec)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %w", connectors.ErrNoTable, err)
	} else if err != nil {
		return nil, err
	}
	return j, nil
}

// Transact checks every write before it changes a file. A crash may leave a part
// of the writes, which is then not written twice.
func (s journalSink) Transact(ctx context.Context, tables []connectors.TableWrites, limit int) ([]connectors.Refusal, error) {
	var refusals []connectors.Refusal
	deliveries := make([]delivery, len(tables))
	for i, table := range tables {
		if table.Deletes != nil {
			return nil, errJournalDelete
		}
		var rejections []connectors.Rejection
		var err error
		if deliveries[i], rejections, err = table.Target.(*journal).prepare(table.Upserts, max(limit, 1)); err != nil {
			return nil, err
		}
		for _, rejection := range rejections {
			refusals = append(refusals, connectors.Refusal{Table: i, Index: rejection.Index, Cause: rejection.Cause})
		}
	}
	if len(refusals) > 0 {
		return refusals, nil
	}
	for i, table := range tables {
		if err := table.Target.(*journal).deliver(ctx, deliveries[i]); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func (j *journal) Write(ctx context.Context, writes []connectors.Write) ([]connectors.Rejection, error) {
	batch := func(yield func([]connectors.Write, error) bool) { yield(writes, nil) }
	d, rejections, err := j.prepare(batch, len(writes))
	if err != nil {
		return nil, err
	}
	if len(rejections) > 0 {
		writes = slices.Clone(writes)
		for _, rejection := range slices.Backward(rejections) {
			writes = slices.Delete(writes, rejection.Index, rejection.Index+1)
		}
	}
	return rejections, j.deliver(ctx, d)
}
