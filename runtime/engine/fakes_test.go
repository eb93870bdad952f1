package engine_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"tap/connectors"
	"tap/runtime/graph"
)

// record is a row of every fake table.
func record(id int64, v string) connectors.Record {
	return connectors.Record{Names: []string{"id", "v"}, Values: []connectors.Value{connectors.Int(id), connectors.Text(v)}}
}

// fakeConn has a sequential table of any name.
type fakeConn struct {
	name string
	key  []string
	mu   sync.Mutex
}

func (c *fakeConn) Identity(context.Context) (connectors.Identity, error) {
	return connectors.Identity{Database: c.name}, nil
}

func (c *fakeConn) Tables(context.Context) ([]string, error) { return nil, nil }

func (c *fakeConn) Describe(_ context.Context, table string) (connectors.Table, error) {
	columns := []connectors.Column{{Name: "id", Kind: connectors.KindInt}, {Name: "v", Kind: connectors.KindText}}
	return connectors.Table{Name: table, Columns: columns, Key: c.key, Sequential: true}, nil
}

func (c *fakeConn) Fetch(context.Context, connectors.Table, []connectors.Key) ([]connectors.Record, error) {
	return nil, errors.New("a sequential table was read by key")
}

func (c *fakeConn) Count(context.Context, string, bool) (int64, error) {
	return 0, errors.ErrUnsupported
}

func (c *fakeConn) Close() error { return nil }

// folder is a versioned source with one table.
type folder struct {
	fakeConn
	rows         []connectors.Record
	edits, scans int
}

// folder adds the data source "Folder".
func (r *rig) folder(key ...string) *folder {
	f := &folder{fakeConn: fakeConn{name: "Folder", key: key}}
	r.fakes[f.name] = f
	return f
}

func (f *folder) put(rows ...connectors.Record) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.rows, f.edits = rows, f.edits+1
}

func (f *folder) scanCount() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.scans
}

func (f *folder) Version(context.Context, string) (string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return strconv.Itoa(f.edits), nil
}

func (f *folder) Scan(_ context.Context, request connectors.ScanRequest, emit func([]connectors.Record) error) (connectors.Cursor, error) {
	f.mu.Lock()
	rows := slices.Clone(f.rows)
	f.scans++
	f.mu.Unlock()
	for batch := range slices.Chunk(rows, request.BatchRows) {
		if err := emit(batch); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// streamer plays one prepared pass at each call, and then empty ones.
type streamer struct {
	fakeConn
	passes []pass
	// asked is the latest request.
	asked connectors.StreamRequest
}

type pass struct {
	runs []connectors.StreamBatch
	err  error
}

// streamer adds the data source "Tap".
func (r *rig) streamer(key ...string) *streamer {
	s := &streamer{fakeConn: fakeConn{name: "Tap", key: key}}
	r.fakes[s.name] = s
	return s
}

// send prepares a pass, which ends with err.
func (s *streamer) send(err error, runs ...connectors.StreamBatch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.passes = append(s.passes, pass{runs, err})
}

func (s *streamer) lastRequest() connectors.StreamRequest {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.asked
}

func (s *streamer) ReadStream(_ context.Context, request connectors.StreamRequest, emit func(connectors.StreamBatch) error) error {
	var next pass
	s.mu.Lock()
	s.asked = request
	if len(s.passes) > 0 {
		next, s.passes = s.passes[0], s.passes[1:]
	}
	s.mu.Unlock()
	for _, run := range next.runs {
		if err := emit(run); err != nil {
			return err
		}
	}
	return next.err
}

func (s *streamer) Scan(context.Context, connectors.ScanRequest, func([]connectors.Record) error) (connectors.Cursor, error) {
	return nil, errors.New("a stream was scanned")
}

// ExportState takes off the brackets that ImportState puts on.
func (s *streamer) ExportState(state json.RawMessage) (json.RawMessage, error) {
	return state[1 : len(state)-1], nil
}

func (s *streamer) ImportState(state json.RawMessage) (json.RawMessage, error) {
	return json.RawMessage("[" + string(state) + "]"), nil
}

// tape is an append-only sink. Closing it loses what has not been flushed.
type tape struct {
	fakeConn
	// durable and buffered have lines such as "out insert 1|a".
	durable, buffered []string
	interval          time.Duration
	// flushesLeft makes the flush that brings it to zero fail.
	flushesLeft int
}

// tape adds the data source "Tape", and makes the flow's last step write there.
func (r *rig) tape() *tape {
	j := &tape{fakeConn: fakeConn{name: "Tape"}, interval: time.Hour}
	r.fakes[j.name], r.flow.Steps[len(r.flow.Steps)-1].Write.DataSource = j, j.name
	return j
}

// expectLines waits, and compares the durable lines.
func (r *rig) expectLines(j *tape, want ...string) {
	r.t.Helper()
	r.wait()
	if got := j.lines(); !slices.Equal(got, want) {
		r.t.Fatalf("the tape has %q, want %q", got, want)
	}
}

func (j *tape) lines() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.durable)
}

func (j *tape) failFlush(n int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.flushesLeft = n
}

func (j *tape) Flush(context.Context) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.flushesLeft--
	if j.flushesLeft == 0 {
		return errCrash
	}
	j.durable, j.buffered = append(j.durable, j.buffered...), nil
	return nil
}

func (j *tape) Close() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.buffered = nil
	return nil
}

func (j *tape) FlushInterval() time.Duration { return j.interval }

func isLineOf(table string) func(string) bool {
	return func(line string) bool { return strings.HasPrefix(line, table+" ") }
}

func (j *tape) Inspect(_ context.Context, table string) (connectors.TableState, error) {
	return connectors.TableState{Exists: true, Empty: !slices.ContainsFunc(j.lines(), isLineOf(table))}, nil
}

func (j *tape) Clear(_ context.Context, table string) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.durable = slices.DeleteFunc(j.durable, isLineOf(table))
	return nil
}

func (j *tape) Drop(ctx context.Context, table string) error { return j.Clear(ctx, table) }

func (j *tape) OpenTarget(_ context.Context, spec connectors.TargetSpec) (connectors.Target, error) {
	return tapeTable{j, spec}, nil
}

type tapeTable struct {
	*tape
	spec connectors.TargetSpec
}

func (t tapeTable) Write(_ context.Context, writes []connectors.Write) ([]connectors.Rejection, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, w := range writes {
		prefix, values := t.spec.Table.Name+" ", w.Row.Values
		if !t.spec.Plain {
			prefix += [...]string{"read ", "insert ", "update ", "delete "}[w.Op]
		} else if w.Delete {
			continue
		}
		if w.Delete {
			values = w.Key
		}
		var texts []string
		for _, v := range values {
			texts = append(texts, strings.Trim(string(connectors.AppendJSON(nil, v)), `"`))
		}
		t.buffered = append(t.buffered, prefix+strings.Join(texts, "|"))
	}
	return nil, nil
}

// polled makes a read or a lookup poll, though only at a start or for Wait.
func polled(step graph.Step, stream graph.Stream) graph.Step {
	if step.Read != nil {
		step.Read.Stream, step.Read.Tuning.PollInterval = stream, time.Hour
	} else {
		step.Lookup.Stream, step.Lookup.Tuning.PollInterval = stream, time.Hour
	}
	return step
}

func byKey(step graph.Step) graph.Step { return polled(step, graph.Stream{ReplicationKey: "rev"}) }

func reread(step graph.Step) graph.Step {
	return polled(step, graph.Stream{Method: graph.MethodFullTable})
}

// from makes a read or a lookup poll a fake.
func from(dataSource string, step graph.Step) graph.Step {
	if step.Read != nil {
		step.Read.DataSource = dataSource
	} else {
		step.Lookup.DataSource = dataSource
	}
	return polled(step, graph.Stream{})
}
