package pipe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"

	"tap/connectors"
	"tap/internal/singer"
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
	catalog, err := singer.Discover(ctx, t.source)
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
func (t *Tap) Sync(ctx context.Context, catalog *singer.Catalog, state singer.State, w io.Writer) error {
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

func (t *Tap) choose(ctx context.Context, catalog *singer.Catalog) ([]singer.Selection, error) {
	if catalog == nil {
		return singer.SelectAll(ctx, t.source)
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

func (t *Tap) plan(ctx context.Context, out *output, selections []singer.Selection) (jobs []job, findings connectors.Findings) {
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
		case slices.ContainsFunc(selections[:i], func(other singer.Selection) bool { return other.Stream == s.Stream }):
			found.Refuse(fmt.Errorf("another selected stream is also named %q", s.Stream))
		case stale != nil && (keepsOwnPlace || s.Method != singer.LogBased):
			found.Refuse(stale)
		case keepsOwnPlace:
			next, found = s.planRelay()
		case s.Method == singer.LogBased:
			logged = append(logged, s)
		case s.Method == singer.Incremental:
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
