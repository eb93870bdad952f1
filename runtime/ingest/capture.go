package ingest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"tap/connectors"
	"tap/runtime/cascade"
	"tap/runtime/graph"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// releaseTimeout bounds a clean-up at a source.
const releaseTimeout = 5 * time.Second

type sourceProgress struct {
	Identity connectors.Identity `json:"identity"`
	Position connectors.Position `json:"position,omitempty"`
	Hold     *hold               `json:"hold,omitempty"`
	horizon
}

// source is a data source that a session reads.
type source struct {
	sourceProgress
	config *Config
	name   string
	conn   connectors.Source
	// tables is what the flow needs from the log, and inputs is where that goes.
	tables []connectors.LogTable
	inputs []*Input
	// batchLimit is the least of the inputs' own limits, or zero.
	batchLimit int
	// reader is nil unless the flow follows this source's log.
	reader *logReader
	// closed is the log that was read until the tables changed.
	closed connectors.Log
	// cascades is nil unless that log may leave out what foreign keys do.
	cascades *cascade.Tracker
	// keepsDeleted means that some target keeps deleted rows, and so needs the last
	// version of each. keepsVersions means that one needs every version.
	keepsDeleted, keepsVersions bool
	// batches counts those whose reach has been noted.
	batches int64
	// unacknowledged means that the source has not been told of the position.
	unacknowledged bool
	// elsewhere means that the server is not the one of the last session.
	elsewhere bool
	// firstCapture is set if this session has begun to follow the log.
	firstCapture connectors.LogSource
}

func connectSource(ctx context.Context, txn *state.Txn, config *Config, name string) (*source, error) {
	conn, err := config.Conns.Source(ctx, name)
	if err != nil {
		return nil, err
	}
	identity, err := config.Conns.Identity(ctx, name)
	if err != nil {
		return nil, err
	}
	progress, resumes := state.Load[sourceProgress](txn, sourcesSpace, name)
	s := &source{sourceProgress: progress, config: config, name: name, conn: conn, elsewhere: resumes && progress.Identity != identity}
	s.Identity = identity
	s.takeReach(txn, config.Unwritten)
	if resumes && progress.Identity.Database != identity.Database {
		return nil, s.errElsewhere()
	}
	return s, nil
}

func (s *source) errElsewhere() error {
	refusal := s.config.Flow.NeedsReset("%s now leads to %s, which is not the database that the flow has read so far", s.name, s.Identity.Database)
	return s.Hold.explain(refusal, s.Identity)
}

func (s *source) fault(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", s.name, err)
}

func (s *source) save(txn *state.Txn) {
	state.Save(txn, sourcesSpace, s.name, s.sourceProgress)
	if s.cascades != nil {
		s.cascades.Save(txn)
	}
}

func (s *source) request() connectors.LogRequest {
	return connectors.LogRequest{Consumer: s.config.Flow.ID, From: s.Position, Tables: slices.Clone(s.tables)}
}

// follow starts to follow the tables that are new to the flow. isFirst means that no session has done so before.
func (s *source) follow(ctx context.Context, txn *state.Txn, built *plan.Plan, catalog *Catalog, isFirst bool) error {
	describe := func() {
		s.tables = built.LogTables(s.name)
		for i := range s.tables {
			t := catalog.tables[plan.TableName{DataSource: s.name, Table: s.tables[i].Table.Name}]
			s.tables[i].Table, s.tables[i].Since = t.Schema, t.Since
		}
	}
	describe()
	added := catalog.added(s.name)
	switch {
	case s.tables != nil:
		// A log knows best whether it can go on at another server, such as a promoted replica.
		if err := s.checkUnchanged(ctx, added, s.capture(ctx, added, isFirst)); err != nil {
			return s.Hold.explain(s.fault(err), s.Identity)
		}
		s.noteHold()
		describe()
	case s.elsewhere:
		return s.errElsewhere()
	default:
		s.Position, s.Hold, s.horizon = nil, nil, horizon{}
	}
	for _, t := range added {
		t.save(txn)
	}
	s.save(txn)
	return nil
}

func (s *source) capture(ctx context.Context, added []*table, isFirst bool) error {
	flow := s.config.Flow
	log, err := s.config.Conns.LogSource(ctx, s.name)
	if err != nil {
		return err
	}
	// Only a new table is sure to be as its schema says, so only those are checked.
	request := s.request()
	request.Tables = slices.DeleteFunc(request.Tables, func(t connectors.LogTable) bool { return t.Since != nil })
	if findings := log.CheckLog(ctx, request); findings.Err() != nil {
		s.releaseIfLost(ctx, log, findings.Err())
		return findings.Err()
	}
	if s.Position != nil && len(request.Tables) == 0 && !s.config.Revised {
		return nil
	}
	since, err := log.Capture(ctx, flow.ID, plan.Schemas(s.tables))
	if err == nil && s.Position == nil {
		s.firstCapture = log
	}
	if err == nil && isFirst && !flow.CDCStart.IsZero() {
		since, err = s.config.Conns.PositionAt(ctx, s.name, request.Tables)
	}
	if err != nil {
		return err
	}
	if s.Position == nil {
		s.Position = since
	}
	for _, t := range added {
		t.Since = since
	}
	return nil
}

// ErrNewTableChanged says that DDL fell between a table's description and the position that it was
// to be followed from. The next plan takes the table as it is then, or goes on without it.
var ErrNewTableChanged = errors.New("a new table was changed or dropped as the flow took it in")

// checkUnchanged comes after the capture of new tables. It gives that one's failure, unless DDL may have caused it.
func (s *source) checkUnchanged(ctx context.Context, added []*table, failure error) error {
	for _, t := range added {
		if t.Schema.Open {
			continue
		}
		now, err := s.conn.Describe(ctx, t.Schema.Name)
		if err == nil && !slices.EqualFunc(now.Columns, t.Schema.Columns, connectors.Column.Equal) {
			err = fmt.Errorf("%s: %w", t.Schema.Name, connectors.ErrSchemaChanged)
		}
		if isDDL(err) || failure == nil {
			failure = err
		}
		if err != nil {
			break
		}
	}
	if added != nil && isDDL(failure) {
		cause, _, _ := strings.Cut(failure.Error(), "\n") // it needs no remedy
		return connectors.Transient(fmt.Errorf("%w: %s", ErrNewTableChanged, cause))
	}
	return failure
}

// narrower is a log source that can give up single tables.
type narrower interface {
	// CaptureOnly stops keeping the changes of any other tables for the consumer.
	CaptureOnly(ctx context.Context, consumer string, tables []connectors.Table) error
}

// lostLog is an error that says that a source no longer has what kept its log
// for the flow, so that whatever else Capture made is of no use.
type lostLog interface {
	error
	LogIsLost()
}

// releaseIfLost leaves the position, so that every start asks for a reset.
func (s *source) releaseIfLost(ctx context.Context, log connectors.LogSource, refusal error) {
	if _, lost := errors.AsType[lostLog](refusal); lost {
		s.release(ctx, log)
	}
}

// releaseUnread frees what the source keeps of tables that the flow no longer
// follows. The stored state must have forgotten them first. Every session asks,
// since the one that forgot them may have ended before it could.
func (s *source) releaseUnread(ctx context.Context, all []*source) {
	log, hasLog := s.conn.(connectors.LogSource)
	// Only a retainer keeps apart two data sources for one database; a file has one set of triggers.
	_, keepsApart := s.conn.(connectors.Retainer)
	isShared := slices.ContainsFunc(all, func(other *source) bool { return other != s && other.Position != nil && other.Identity == s.Identity })
	if !hasLog || !s.config.Flow.FollowsChanges() || isShared && !keepsApart {
		return
	}
	if s.Position == nil {
		s.release(ctx, log)
	} else if log, narrows := log.(narrower); narrows {
		s.cleanUp(ctx, func(ctx context.Context) error { return log.CaptureOnly(ctx, s.config.Flow.ID, plan.Schemas(s.tables)) })
	}
}

func (s *source) release(ctx context.Context, log connectors.LogSource) {
	s.cleanUp(ctx, func(ctx context.Context) error { return log.Release(ctx, s.config.Flow.ID) })
}

// cleanUp only warns of a failure, which harms no row.
func (s *source) cleanUp(ctx context.Context, free func(context.Context) error) {
	limited, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	if err := free(limited); err != nil && ctx.Err() == nil {
		s.config.Log.Warn("a source still keeps changes that the flow will not read; reset frees them", "error", s.fault(err))
	}
}

// Release removes what a flow made at its sources to capture changes, whether it
// ran whole or in groups. It needs no progress, so it can be tried again after a reset.
func Release(ctx context.Context, flow graph.Flow, connect plan.Connect) error {
	if !flow.FollowsChanges() {
		return nil
	}
	conns := plan.NewConnections(flow, connect)
	var findings connectors.Findings
	for _, dataSource := range flow.Reads() {
		conn, err := conns.Conn(ctx, dataSource)
		findings.Refuse(err)
		if source, hasLog := conn.(connectors.LogSource); hasLog {
			for _, consumer := range flow.Consumers() {
				findings.Add(dataSource, connectors.Problem(source.Release(ctx, consumer)))
			}
		}
	}
	return errors.Join(findings.Err(), conns.Close())
}

// FollowedSources names the data sources in whose logs the state has a position.
func FollowedSources(txn *state.Txn) (names []string) {
	for name := range txn.Scan(sourcesSpace, "", "") {
		if progress, _ := state.Load[sourceProgress](txn, sourcesSpace, name); progress.Position != nil {
			names = append(names, name)
		}
	}
	return names
}

// ReleaseSources is [Release] for data sources that the flow has given up. It only warns of a failure.
func ReleaseSources(ctx context.Context, flow graph.Flow, names []string, connect plan.Connect, logger *slog.Logger) {
	for _, name := range names {
		abandoned := source{config: &Config{Log: logger}, name: name}
		abandoned.cleanUp(ctx, func(ctx context.Context) error {
			conn, err := connect(ctx, name, 1)
			if err != nil {
				return err
			}
			if log, hasLog := conn.(connectors.LogSource); hasLog {
				err = log.Release(ctx, flow.ID)
			}
			return errors.Join(err, conn.Close())
		})
	}
}

// hold is what a server keeps its log with for the flow. It is stored, since the
// data source may lead elsewhere by the time that the flow would release it.
type hold struct {
	connectors.Hold
	DataSource string `json:"data_source"`
	Server     string `json:"server"`
}

func (h hold) String() string {
	return fmt.Sprintf("%s does not reach the server that the flow read at %s, where %s holds back the log until it is removed\n  %s",
		h.DataSource, h.Address, h.Name, h.Removal)
}

// noteHold is for a source that has been found to have the flow's log.
func (s *source) noteHold() {
	if retainer, retains := s.conn.(connectors.Retainer); retains {
		s.Hold = nil
		if own := retainer.OwnHold(s.config.Flow.ID); own.Name != "" {
			s.Hold = &hold{own, s.name, s.Identity.Server}
		}
	}
}

// explain adds the hold, if any, to a refusal to go on at another server.
func (h *hold) explain(refusal error, now connectors.Identity) error {
	if h == nil || h.Server == now.Server {
		return refusal
	}
	return connectors.WithRemedy(refusal, "%s", h)
}

// isReached goes by the address too, since a promoted standby has the identity
// of its primary but none of the flow's holds.
func (h hold) isReached(ctx context.Context, conns *plan.Connections, consumer string) bool {
	conn, _ := conns.Conn(ctx, h.DataSource) // none is no retainer
	retainer, retains := conn.(connectors.Retainer)
	if !retains {
		return false
	}
	if identity, err := conns.Identity(ctx, h.DataSource); err != nil || identity.Server != h.Server {
		return false
	}
	_, holds, _ := retainer.Retained(ctx, consumer) // a failure leaves it to the address
	return holds || retainer.OwnHold(consumer).Address == h.Address
}

// LeftBehind tells of what a flow holds on servers that [Release] would not reach.
func LeftBehind(ctx context.Context, store *state.Store, flow graph.Flow, connect plan.Connect) (warnings []string, err error) {
	sources, err := state.List[sourceProgress](store, sourcesSpace)
	conns := plan.NewConnections(flow, connect)
	defer func() { _ = conns.Close() }() // nothing was written
	for _, source := range sources {
		if source.Hold != nil && !source.Hold.isReached(ctx, conns, flow.ID) {
			warnings = append(warnings, source.Hold.String())
		}
	}
	return warnings, err
}
