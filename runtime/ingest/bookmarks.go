package ingest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"tap/connectors"
	"tap/connectors/singer/protocol"
	"tap/runtime/graph"
	"tap/runtime/incremental"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// jsonObject is a JSON object whose values are kept as they are.
type jsonObject = map[string]json.RawMessage

const bookmarksField = "bookmarks"

// Bookmarks gives a flow's committed bookmarks as a Singer state. It may be
// called while the flow runs.
func Bookmarks(ctx context.Context, store *state.Store, flow graph.Flow, connect plan.Connect) (json.RawMessage, error) {
	inputs, err := state.List[inputProgress](store, inputsSpace)
	if err != nil {
		return nil, err
	}
	conns := plan.NewConnections(flow, connect)
	defer func() { _ = conns.Close() }() // nothing was written
	whole, own, others := jsonObject{}, jsonObject{}, jsonObject{}
	for _, in := range slices.Backward(inputs) {
		if in.Bookmark == nil || in.Lapsed && !in.Seeded {
			continue
		}
		if !in.Opaque {
			own[in.Marks.Table] = in.Bookmark
			continue
		}
		exported, err := exportState(ctx, conns, in)
		if err != nil {
			return nil, err
		}
		// Each stream is read with a state of its own, which may mention the others too.
		var fields, bookmarks jsonObject
		if json.Unmarshal(exported, &fields) != nil {
			return exported, nil
		}
		maps.Copy(whole, fields)
		_ = json.Unmarshal(fields[bookmarksField], &bookmarks) // a tap need not have any
		maps.Copy(others, bookmarks)
		if bookmarks[in.Marks.Table] != nil {
			own[in.Marks.Table] = bookmarks[in.Marks.Table]
		}
	}
	maps.Copy(others, own)
	if len(whole) == 0 || len(others) > 0 {
		if whole[bookmarksField], err = json.Marshal(others); err != nil {
			return nil, err
		}
	}
	return json.Marshal(whole)
}

func exportState(ctx context.Context, conns *plan.Connections, in inputProgress) (json.RawMessage, error) {
	streamer, err := conns.Streamer(ctx, in.Marks.DataSource)
	if err != nil {
		return nil, err
	}
	return streamer.ExportState(in.Bookmark)
}

// Seed replaces the bookmarks of a flow that is not running. A table that the
// state does not mention is read from the beginning.
func Seed(ctx context.Context, txn *state.Txn, flow graph.Flow, conns *plan.Connections, singerState json.RawMessage) (warnings []string, err error) {
	planned, findings := plan.Build(ctx, flow, LoadCatalog(txn, conns))
	if findings.Err() != nil {
		return nil, findings.Err()
	}
	if !planned.IsIncremental() {
		return nil, connectors.WithRemedy(errors.New("the flow has no bookmarks"), "only a table with a replication_key, or a Singer tap's stream, has one")
	}
	s := &seeder{conns: conns, given: singerState}
	if err := s.parse(planned); err != nil {
		return nil, err
	}
	for _, route := range planned.Routes {
		for _, in := range route.Inputs() {
			if err := s.seed(ctx, txn, in, in.ID == route.Root.ID); err != nil {
				return nil, fmt.Errorf("%s: %w", in.Name, err)
			}
		}
	}
	return s.warnings, nil
}

// HasSeed reports whether one of the inputs is about to go on from a bookmark that the user has set.
func HasSeed(txn *state.Txn, inputs []plan.Input) bool {
	return slices.ContainsFunc(inputs, func(in plan.Input) bool {
		progress, _ := state.Load[inputProgress](txn, inputsSpace, in.ID)
		return progress.Seeded && progress.Bookmark != nil
	})
}

// seeder hands out the parts of a Singer state.
type seeder struct {
	conns    *plan.Connections
	given    json.RawMessage
	byTable  map[string]json.RawMessage
	warnings []string
}

// parse finds the bookmarks of the tables read by key. A tap's state is its own affair.
func (s *seeder) parse(planned *plan.Plan) error {
	inputs := planned.Inputs()
	if !slices.ContainsFunc(inputs, func(in plan.Input) bool { return in.Mode == plan.ByKey }) {
		return nil
	}
	var tables []string
	for _, in := range inputs {
		if in.Mode.IsIncremental() {
			tables = append(tables, in.Name.Table)
		}
	}
	parsed, err := protocol.ParseState("the state", s.given)
	s.byTable, s.warnings = parsed.ByTable(tables)
	return err
}

func (s *seeder) seed(ctx context.Context, txn *state.Txn, in plan.Input, isRoot bool) error {
	if !in.Mode.IsIncremental() {
		return nil
	}
	bookmark, err := s.bookmarkOf(ctx, in)
	if err != nil {
		return err
	}
	progress, known := state.Load[inputProgress](txn, inputsSpace, in.ID)
	if !known {
		progress.Matched = in.Matching
	}
	if !isRoot && !progress.Loaded {
		if bookmark != nil {
			s.warnings = append(s.warnings, fmt.Sprintf("%s is looked up and not loaded yet, so it is read from the beginning", in.Name))
		}
		return nil
	}
	progress.Bookmark, progress.Marks, progress.Opaque, progress.Seeded = bookmark, in.Name, in.Mode == plan.ByStream, true
	state.Save(txn, inputsSpace, in.ID, progress)
	return nil
}

func (s *seeder) bookmarkOf(ctx context.Context, in plan.Input) (json.RawMessage, error) {
	if in.Mode == plan.ByStream {
		streamer, err := s.conns.Streamer(ctx, in.Name.DataSource)
		if err != nil {
			return nil, err
		}
		return streamer.ImportState(s.given)
	}
	source, err := s.conns.SourceOf(ctx, in)
	if err != nil {
		return nil, err
	}
	// Beginning a pass reads nothing, but does vet the bookmark.
	bookmark := s.byTable[in.Name.Table]
	_, err = incremental.Begin(source, in.Table, in.Stream, bookmark, slog.New(slog.DiscardHandler))
	return bookmark, err
}
