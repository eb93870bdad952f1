package pipe

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/internal/singer"
)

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
		findings.Add(singer.LogBased, source.CheckLog(ctx, check))
	}
	return run.sync
}

func (s *logStream) checkLoggable(hasLog bool) error {
	const otherwise = "choose " + singer.Incremental + " or " + singer.FullTable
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
		`use a flow, which follows them; or choose %s; or put "ignore_cascades": true in the config`, singer.FullTable)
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
