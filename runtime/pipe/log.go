package pipe

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/connectors/singer/protocol"
	"tap/runtime/dataflow"
	"tap/runtime/ingest"
	"tap/runtime/masking"
)

// logRun writes the LOG_BASED streams.
//
// A table is read only after the position that it is followed from is fixed, and
// the log is read on afterwards, so the last message for a key is its latest row.
type logRun struct {
	source   connectors.LogSource
	consumer string
	out      *output
	groups   []logGroup
	// added are the streams with no position yet.
	added []*logStream
	// stored is for the source to be told of, once.
	stored connectors.Position
}

// logGroup is streams at one position, which one reading of the log serves.
type logGroup []*logStream

func (g logGroup) position() connectors.Position { return g[0].place.Position }

func (r *logRun) join(s *logStream) {
	if i := slices.IndexFunc(r.groups, func(g logGroup) bool { return bytes.Equal(g.position(), s.place.Position) }); i >= 0 {
		r.groups[i] = append(r.groups[i], s)
	} else {
		r.groups = append(r.groups, logGroup{s})
	}
}

func (r *logRun) sync(ctx context.Context) error {
	r.stored = r.out.storedPosition()
	if err := r.capture(ctx); err != nil {
		return err
	}
	for _, group := range r.groups {
		for _, s := range group {
			r.out.changed[s.ID] = logBookmark{s.place}
			if err := s.writeSchema(protocol.DeletedAtColumn()); err != nil {
				return err
			}
		}
		if err := r.syncGroup(ctx, group); err != nil {
			return err
		}
	}
	return nil
}

// capture gives the added streams their positions.
func (r *logRun) capture(ctx context.Context) error {
	if r.added == nil {
		return nil
	}
	var tables []connectors.Table
	for _, s := range slices.Concat(slices.Concat(r.groups...), r.added) {
		tables = append(tables, s.Table)
	}
	since, err := r.source.Capture(ctx, r.consumer, tables)
	if err != nil {
		return err
	}
	for _, s := range r.added {
		now, err := r.source.Describe(ctx, s.Table.Name)
		if err != nil {
			return s.fault(err)
		}
		if !now.Open && !slices.EqualFunc(now.Columns, s.Table.Columns, connectors.Column.Equal) {
			return s.fault(connectors.WithRemedy(errors.New("the table changed while the run was starting"), "run it again"))
		}
		s.place.Since, s.place.Position = since, since
		if r.groups != nil {
			s.place.Position = r.groups[0].position()
		}
		r.join(s)
	}
	return nil
}

// syncGroup catches up and loads in turn, until nothing is left to load. A load
// that meets DDL waits for the log to tell of it.
func (r *logRun) syncGroup(ctx context.Context, group logGroup) error {
	var stale error
	for {
		altered, err := r.catchUp(ctx, group)
		if err != nil {
			return err
		} else if stale != nil && !altered {
			return stale
		}
		if !slices.ContainsFunc(group, func(s *logStream) bool { return !s.place.Loaded }) {
			return nil
		}
		stale = group.load(ctx)
		if stale != nil && !errors.Is(stale, connectors.ErrSchemaChanged) {
			return stale
		}
	}
}

func (g logGroup) load(ctx context.Context) error {
	for _, s := range g {
		if s.place.Loaded {
			continue
		}
		err := s.scan(ctx, s.place.Cursor, func(next connectors.Cursor) error {
			s.place.Loaded, s.place.Cursor = next == nil, next
			return s.out.checkpoint()
		})
		if err != nil {
			return s.fault(err)
		}
	}
	return nil
}

// catchUp reads to the present end of the log, which it opens anew after DDL.
func (r *logRun) catchUp(ctx context.Context, group logGroup) (altered bool, err error) {
	for again := true; again && err == nil; altered = altered || again {
		request := connectors.LogRequest{Consumer: r.consumer, From: group.position()}
		for _, s := range group {
			request.Tables = append(request.Tables, connectors.LogTable{Table: s.Table, Since: s.place.Since, Deleted: true})
		}
		var log connectors.Log
		if log, err = r.source.OpenLog(ctx, request); err != nil {
			return false, logFault(err)
		}
		again, err = r.read(ctx, log, group)
		err = errors.Join(err, log.Close())
	}
	return altered, err
}

// logFault translates a connector's advice, which is worded for flows.
func logFault(err error) error {
	err = fmt.Errorf("read the change log: %w", err)
	if connectors.IsTransient(err) || errors.Is(err, context.Canceled) {
		return err
	}
	return connectors.WithRemedy(err, "here, a reset means removing the bookmarks of the LOG_BASED streams from the state")
}

// read stops at the end of the log, or after DDL.
func (r *logRun) read(ctx context.Context, log connectors.Log, group logGroup) (altered bool, err error) {
	if stored := r.stored; stored != nil {
		r.stored = nil
		if err := log.Ack(ctx, stored); err != nil {
			return false, logFault(err)
		}
	}
	end, err := log.Head(ctx)
	if err != nil {
		return false, logFault(err)
	}
	for !altered && !log.Covers(group.position(), end) {
		batch, err := log.Read(ctx, batchRows)
		if err != nil {
			return false, logFault(err)
		}
		if err := group.write(ctx, batch); err != nil {
			return false, err
		}
		if err := r.out.checkpoint(); err != nil {
			return false, err
		}
		altered = len(batch.Altered) > 0
	}
	return altered, nil
}

// write changes no bookmark unless it can follow the whole batch.
func (g logGroup) write(ctx context.Context, batch connectors.LogBatch) error {
	byTable := make(map[string]*logStream, len(g))
	for _, s := range g {
		byTable[s.Table.Name] = s
	}
	// Changes go out in the log's order, so a batch for one stream ends where another's change comes.
	var run []dataflow.Change
	for i, change := range batch.Changes {
		run = append(run, ingest.ChangeOf(change))
		if i+1 < len(batch.Changes) && batch.Changes[i+1].Table == change.Table {
			continue
		}
		if err := byTable[change.Table].write(ctx, run, batch.Committed); err != nil {
			return err
		}
		run = nil
	}
	for _, change := range batch.Altered {
		s := byTable[change.Table.Name]
		if err := s.checkChange(change); err != nil {
			return s.fault(err)
		}
	}
	for _, s := range g {
		s.place.Position = batch.Position
	}
	var err error
	for _, change := range batch.Altered {
		err = errors.Join(err, byTable[change.Table.Name].follow(change))
	}
	return err
}

type logBookmark struct {
	Place *logPlace `json:"log"`
}

// logPlace is all that a stream needs to go on in the log. No field is left out
// when empty, so that merging two states leaves nothing of the older.
type logPlace struct {
	Version  int    `json:"version"`
	Database string `json:"database"`
	// Position is nil until the stream has been captured, and Since is where that was.
	Position connectors.Position `json:"position"`
	Since    connectors.Position `json:"since"`
	// Schema decodes the rows at Position, and Unselected is what they were sent without.
	Schema     connectors.Table `json:"schema"`
	Unselected [][]string       `json:"unselected"`
	// Loaded is false while the table is still to be read, from Cursor on.
	Loaded bool              `json:"loaded"`
	Cursor connectors.Cursor `json:"cursor"`
}

// logStream is a LOG_BASED stream.
type logStream struct {
	*stream
	place *logPlace
	// deselected is the catalog's own list, where Unselected also has columns of the past.
	deselected [][]string
}

// planLog groups the streams by their positions, which differ only after a run
// that selected some of them. New streams join the first group.
func (t *Tap) planLog(ctx context.Context, out *output, streams []*stream, findings *connectors.Findings) job {
	source, hasLog := t.source.(connectors.LogSource)
	identity, err := t.source.Identity(ctx)
	findings.Refuse(err)
	run := &logRun{source: source, consumer: t.config.Consumer, out: out}
	check := connectors.LogRequest{Consumer: run.consumer}
	for _, s := range streams {
		l := &logStream{stream: s, deselected: s.Unselected}
		if err := errors.Join(l.checkLoggable(hasLog), t.checkCascades(ctx, s.Table.Name), l.resume(identity.Database)); err != nil {
			findings.Refuse(s.fault(err))
		} else if l.place.Position == nil {
			run.added, check.Tables = append(run.added, l), append(check.Tables, connectors.LogTable{Table: l.Table})
		} else {
			run.join(l)
		}
	}
	if hasLog {
		findings.Add(protocol.LogBased, source.CheckLog(ctx, check))
	}
	return run.sync
}

func (s *logStream) checkLoggable(hasLog bool) error {
	const otherwise = "choose " + protocol.Incremental + " or " + protocol.FullTable
	switch {
	case !hasLog:
		return connectors.WithRemedy(errors.New("it is LOG_BASED, and the data source has no change log"), otherwise)
	case s.Table.View:
		return connectors.WithRemedy(errors.New("it is LOG_BASED, and a view has no change log"), otherwise)
	case len(s.Table.Key) == 0:
		return connectors.WithRemedy(errors.New("it is LOG_BASED, and has no key"), `list its key under "table-key-properties", or `+otherwise)
	}
	return nil
}

// checkCascades refuses changes that only a flow can find, as a tap stores nothing.
func (t *Tap) checkCascades(ctx context.Context, table string) error {
	source, mayCascade := t.source.(connectors.Cascader)
	if !mayCascade || t.config.IgnoreCascades {
		return nil
	}
	keys, err := source.Cascades(ctx, table)
	if err != nil || len(keys) == 0 {
		return err
	}
	return connectors.WithRemedy(fmt.Errorf("it is LOG_BASED, and the log leaves out the rows that its foreign key %s changes", keys[0].Name),
		`use a flow, which follows them; or choose %s; or put "ignore_cascades": true in the config`, protocol.FullTable)
}

// resume takes the stream back to the schema of its bookmark, if it has one.
func (s *logStream) resume(database string) error {
	var given logBookmark
	if err := s.readBookmark(&given); err != nil {
		return err
	}
	s.place = given.Place
	if s.place == nil {
		if s.out.given[s.ID] != nil {
			s.log.Warn(s.label() + ": its bookmark has no log position of this tap's, so the table is loaded")
		}
		s.place = &logPlace{Version: bookmarkVersion, Database: database, Schema: s.Table, Unselected: s.Unselected}
		return s.CheckUnselected()
	}
	if err := s.checkPlace(database); err != nil {
		return err
	}
	for _, path := range s.place.Unselected {
		switch {
		case len(path) == 0 || hasPath(s.Unselected, path):
		case !s.Table.Open && connectors.ColumnIndex(s.Table.Columns, path[0]) < 0 && connectors.ColumnIndex(s.place.Schema.Columns, path[0]) >= 0:
			// The catalog cannot know a column that is gone, but the log still has its values.
			s.Unselected = append(slices.Clip(s.Unselected), path)
		case s.Table.Open || connectors.ColumnIndex(s.Table.Columns, path[0]) >= 0:
			s.reload()
		}
	}
	s.place.Unselected = s.Unselected
	if !s.Table.Open {
		s.Table = s.place.Schema
	}
	return nil
}

func (s *logStream) checkPlace(database string) error {
	switch place := s.place; {
	case place.Version != bookmarkVersion:
		return checkVersion(place.Version)
	case len(place.Position) == 0 || place.Schema.Name != s.Table.Name:
		return startOver(errors.New("its bookmark is damaged, or is another table's"))
	case place.Database != database:
		return startOver(fmt.Errorf("its bookmark is from the database %s, and this is %s", place.Database, database))
	case !slices.Equal(place.Schema.Key, s.Table.Key):
		return keyChanged(place.Schema.Key, s.Table.Key)
	}
	return nil
}

func keyChanged(before, after []string) error {
	return startOver(fmt.Errorf("its key has changed from %q to %q", before, after))
}

func hasPath(paths [][]string, path []string) bool {
	return slices.ContainsFunc(paths, func(other []string) bool { return slices.Equal(other, path) })
}

func (s *logStream) reload() { s.place.Loaded, s.place.Cursor = false, nil }

// storedPosition is the position that the given state proves stored for all its
// streams, selected or not. It is nil if they disagree.
func (o *output) storedPosition() connectors.Position {
	var stored connectors.Position
	for _, text := range o.given {
		var bookmark logBookmark
		switch err := json.Unmarshal(text, &bookmark); {
		case err != nil:
			return nil
		case bookmark.Place == nil:
		case stored != nil && !bytes.Equal(stored, bookmark.Place.Position):
			return nil
		default:
			stored = bookmark.Place.Position
		}
	}
	return stored
}

// checkChange refuses DDL that no Singer message can carry, or that would send
// a field which the catalog leaves out.
func (s *logStream) checkChange(change connectors.TableChange) error {
	switch {
	case change.Dropped:
		return startOver(errors.New("the table was dropped or renamed, and the rows that went with it cannot be sent as deletes"))
	case change.Truncated:
		return startOver(errors.New("the table was truncated, and the rows that it lost cannot be sent as deletes"))
	case !s.Table.KeyDeclared && !slices.Equal(change.Table.Key, s.Table.Key):
		return keyChanged(s.Table.Key, change.Table.Key)
	}
	for _, name := range s.Table.Key {
		if !change.Table.Open && connectors.ColumnIndex(change.Table.Columns, name) < 0 {
			return startOver(fmt.Errorf("the table has lost its key column %q", name))
		}
	}
	if change.Table.Open {
		return nil
	}
	for _, rename := range masking.ViewOf(s.Table).Renames(masking.ViewOf(change.Table), change.Renamed, !change.Refresh) {
		if err := s.checkRename(rename); err != nil {
			return err
		}
	}
	return nil
}

func (s *logStream) checkRename(rename masking.Rename) error {
	verb, otherwise := "was", ""
	if rename.Guessed {
		verb, otherwise = "may have been", ", or remove it from there if it was dropped"
	}
	for _, path := range s.deselected {
		if path[0] == rename.From && !hasPath(s.deselected, underName(path, rename.To)) {
			return connectors.WithRemedy(fmt.Errorf("the column %q, which the catalog leaves out, %s renamed to %q", rename.From, verb, rename.To),
				"give it its new name in the catalog%s", otherwise)
		}
	}
	return nil
}

func underName(path []string, column string) []string {
	return slices.Concat([]string{column}, path[1:])
}

// follow declares the new schema. Rows that may differ with no word in the log
// are read again.
func (s *logStream) follow(change connectors.TableChange) error {
	table := change.Table
	table.Key, table.KeyDeclared = s.Table.Key, s.Table.KeyDeclared
	for _, path := range s.Unselected {
		if renamed, ok := change.Renamed[path[0]]; ok {
			s.Unselected = append(slices.Clip(s.Unselected), underName(path, renamed))
		}
	}
	isNew := func(column connectors.Column) bool { return connectors.ColumnIndex(s.Table.Columns, column.Name) < 0 }
	if change.Refresh || slices.ContainsFunc(protocol.OmitColumns(table.Columns, s.Unselected), isNew) {
		s.reload()
	}
	if change.Refresh {
		s.log.Warn(s.label() + ": rows may have changed unseen by the log, so the table is read again; any that were removed that way stay at the target")
	}
	s.Table, s.place.Schema, s.place.Unselected, s.place.Cursor = table, table, s.Unselected, nil
	return s.writeSchema(protocol.DeletedAtColumn())
}
