package pipe

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"time"

	"tap/connectors"
	"tap/connectors/singer/protocol"
	"tap/runtime/graph"
	"tap/runtime/incremental"
)

const (
	chunkRows = 10_000
	batchRows = 1_000
)

// Tap is an open source.
type Tap struct {
	source connectors.Source
	config Config
	log    *slog.Logger
}

// OpenTap connects to the config's data source.
func OpenTap(ctx context.Context, env Environment, config Config) (*Tap, error) {
	conn, err := env.connect(ctx, config, graph.RoleSource)
	if err != nil {
		return nil, err
	}
	source, readable := conn.(connectors.Source)
	if !readable {
		return nil, errors.Join(errors.New("the data source can only be written to"), conn.Close())
	}
	config.Consumer = cmp.Or(config.Consumer, defaultConsumer)
	return &Tap{source, config, env.Log}, nil
}

// Close disconnects.
func (t *Tap) Close() error { return t.source.Close() }

// Discover writes the catalog.
func (t *Tap) Discover(ctx context.Context, w io.Writer) error {
	catalog, err := protocol.Discover(ctx, t.source)
	if err == nil {
		_, err = w.Write(catalog)
	}
	return err
}

// Release removes what LOG_BASED runs made at the source to capture changes.
func (t *Tap) Release(ctx context.Context) error {
	if source, ok := t.source.(connectors.LogSource); ok {
		return source.Release(ctx, t.config.Consumer)
	}
	return nil
}

// Sync writes the streams that a catalog selects, or with a nil one all. It
// writes nothing unless every stream passes its checks. From then on it ends,
// even when it fails, with the state that fits the rows written.
func (t *Tap) Sync(ctx context.Context, catalog *protocol.Catalog, state protocol.State, w io.Writer) error {
	selections, err := t.choose(ctx, catalog)
	if err != nil {
		return err
	}
	tables, err := t.source.Tables(ctx)
	if err != nil {
		return err
	}
	out, warnings := newOutput(w, state, selections, tables)
	t.warn(warnings)
	jobs, findings := t.plan(ctx, out, selections)
	t.warn(findings.Warnings)
	if findings.Err() != nil {
		return findings.Err()
	}
	for _, job := range jobs {
		if err = job(ctx); err != nil {
			break
		}
	}
	return cmp.Or(err, out.writeState())
}

func (t *Tap) choose(ctx context.Context, catalog *protocol.Catalog) ([]protocol.Selection, error) {
	if catalog == nil {
		return protocol.SelectAll(ctx, t.source)
	}
	selections, warnings, err := catalog.Select(ctx, t.source)
	t.warn(warnings)
	return selections, err
}

func (t *Tap) warn(warnings []string) {
	for _, warning := range warnings {
		t.log.Warn(warning)
	}
}

// job writes one stream, or all those that are read from the log.
type job func(context.Context) error

func (t *Tap) plan(ctx context.Context, out *output, selections []protocol.Selection) (jobs []job, findings connectors.Findings) {
	var logged []*stream
	_, keepsOwnPlace := t.source.(connectors.Streamer)
	usesStartDate := false
	for i, selection := range selections {
		s := &stream{Selection: selection, out: out, source: t.source, log: t.log}
		s.settings = incremental.StreamOf(t.source, selection, graph.Stream{StartDate: t.config.StartDate})
		usesStartDate = usesStartDate || s.settings.StartDate != ""
		var next job
		var found connectors.Findings
		stale := selection.CheckUnselected()
		switch {
		case slices.ContainsFunc(selections[:i], func(other protocol.Selection) bool { return other.Stream == s.Stream }):
			found.Refuse(fmt.Errorf("another selected stream is also named %q", s.Stream))
		case stale != nil && (keepsOwnPlace || s.Method != protocol.LogBased):
			found.Refuse(stale)
		case keepsOwnPlace:
			next, found = s.planRelay()
		case s.Method == protocol.LogBased:
			logged = append(logged, s)
		case s.Method == protocol.Incremental:
			next, found = s.planIncremental(ctx)
		default:
			next, found = s.planFullTable()
		}
		findings.Add(s.label(), found)
		if next != nil {
			jobs = append(jobs, func(ctx context.Context) error { return s.fault(next(ctx)) })
		}
	}
	if t.config.StartDate != "" && !usesStartDate {
		findings.Warn("start_date has no effect, since no selected stream has a replication key that is a date")
	}
	if logged != nil {
		jobs = append(jobs, t.planLog(ctx, out, logged, &findings))
	}
	return jobs, findings
}

// A STATE holds every stream's bookmark, so one is written only after this many
// rows, or this long.
const (
	stateRows     = chunkRows
	stateInterval = time.Second
)

// output is a tap's messages, and the state that fits the rows among them.
type output struct {
	*protocol.Writer
	// given has the bookmarks that the run began with, by the ids that it writes them under.
	given map[string]json.RawMessage
	// changed has bookmarks that replace those, and are marshalled only for a STATE.
	changed map[string]any
	// rows were written since statedAt.
	rows     int
	statedAt time.Time
}

// newOutput keeps the bookmarks of streams that are not selected, and moves one
// that is under another tap's id to its stream's own.
func newOutput(w io.Writer, state protocol.State, selections []protocol.Selection, tables []string) (o *output, warnings []string) {
	o = &output{Writer: protocol.NewWriter(w), given: map[string]json.RawMessage{}, changed: map[string]any{}, statedAt: time.Now()}
	others := state
	others.Bookmarks = maps.Clone(state.Bookmarks)
	selected := map[string]bool{}
	for _, selection := range selections {
		delete(others.Bookmarks, selection.ID)
		selected[selection.Table.Name] = true
	}
	for id, bookmark := range others.Bookmarks {
		if table, _ := protocol.ResolveStream(id, tables); !selected[table] {
			o.given[id] = bookmark
		}
	}
	byTable, warnings := others.ByTable(tables)
	for _, selection := range selections {
		if bookmark, exact := state.Bookmarks[selection.ID]; exact {
			o.given[selection.ID] = bookmark
		} else if bookmark, found := byTable[selection.Table.Name]; found {
			o.given[selection.ID] = bookmark
		}
	}
	return o, warnings
}

// checkpoint writes a STATE if one is due.
func (o *output) checkpoint() error {
	if o.rows < stateRows && time.Since(o.statedAt) < stateInterval {
		return nil
	}
	return o.writeState()
}

func (o *output) writeState() error {
	bookmarks := maps.Clone(o.given)
	for id, bookmark := range o.changed {
		var err error
		if bookmarks[id], err = json.Marshal(bookmark); err != nil {
			return err
		}
	}
	state, err := json.Marshal(protocol.State{Bookmarks: bookmarks})
	if err != nil {
		return err
	}
	o.rows, o.statedAt = 0, time.Now()
	return o.State(state)
}
