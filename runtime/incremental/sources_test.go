package incremental_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/incremental"
)

// feed gives all of its values as they are, whatever the range. A row's id is its place.
type feed struct {
	connectors.Source
	values []connectors.Value
	zone   *time.Location
	// from is that of the last range asked for.
	from connectors.Value
}

func (f *feed) Zone() *time.Location { return f.zone }

func (f *feed) Scan(_ context.Context, request connectors.ScanRequest, emit func([]connectors.Record) error) (connectors.Cursor, error) {
	if request.Range != nil {
		f.from = request.Range.From
	}
	start := len(request.After)
	end := min(start+request.ChunkRows, len(f.values))
	var rows []connectors.Record
	for i := start; i < end; i++ {
		rows = append(rows, connectors.Record{Names: []string{"id", "k"}, Values: []connectors.Value{connectors.Int(int64(i)), f.values[i]}})
	}
	for batch := range slices.Chunk(rows, request.BatchRows) {
		if err := emit(batch); err != nil {
			return nil, err
		}
	}
	if end == len(f.values) {
		return nil, nil
	}
	return make(connectors.Cursor, end), nil
}

// database is a feed whose order and filtering are taken on trust.
type database struct {
	*feed
	indexed bool
}

func (d database) IsIndexed(context.Context, connectors.Table, string) (bool, error) {
	return d.indexed, nil
}

type looseDatabase struct{ database }

func (looseDatabase) LooselyTyped() {}

// scenario is a table t with the replication key k.
type scenario struct {
	// source is "feed" if empty, "database" or "loose".
	source string
	zone   string
	// kind is that of k. KindNull makes a table with no schema.
	kind connectors.Kind
	// values is a JSON array. Its strings are read as kind, if that is a date or a decimal.
	values string
	stream graph.Stream
	// bookmark is a value in JSON, or a whole bookmark.
	bookmark string
}

func (s scenario) open(t *testing.T) (*feed, connectors.Source, connectors.Table, graph.Stream) {
	t.Helper()
	f := &feed{zone: connectors.Options{"timezone": s.zone}.Zone()}
	if s.values != "" {
		values, err := connectors.ParseJSON(s.values)
		if err != nil {
			t.Fatal(err)
		}
		for _, v := range values.Array() {
			if date, ok := connectors.ParseMoment(v.Text(), f.zone); ok && s.kind.IsDate() {
				v = date
			} else if s.kind == connectors.KindDecimal {
				v = connectors.Decimal(v.Text())
			}
			f.values = append(f.values, v)
		}
	}
	table := connectors.Table{Name: "t", Key: []string{"id"}, Open: s.kind == connectors.KindNull}
	if !table.Open {
		table.Columns = []connectors.Column{{Name: "id", Kind: connectors.KindInt}, {Name: "k", Kind: s.kind}}
	}
	s.stream.ReplicationKey = "k"
	sources := map[string]connectors.Source{"": f, "database": database{f, true}, "loose": looseDatabase{database{f, true}}}
	return f, sources[s.source], table, s.stream
}

// outcome is what a pass did.
type outcome struct {
	from connectors.Value
	// emitted has each batch's ids, followed by the value of its bookmark, if any.
	emitted string
	last    json.RawMessage
	logged  string
	err     error
}

// run makes a pass in chunks of four rows and batches of two.
func (s scenario) run(t *testing.T) (o outcome) {
	t.Helper()
	f, source, table, stream := s.open(t)
	if s.bookmark != "" && !strings.ContainsAny(s.bookmark[:1], "{[") {
		s.bookmark = `{"replication_key": "k", "replication_key_value": ` + s.bookmark + "}"
	}
	var logged strings.Builder
	var emitted []string
	pass, err := incremental.Begin(source, table, stream, json.RawMessage(s.bookmark), slog.New(slog.NewTextHandler(&logged, nil)))
	for done := false; !done && err == nil; {
		done, err = pass.Next(t.Context(), 4, 2, func(rows []connectors.Record, bookmark json.RawMessage) error {
			for _, row := range rows {
				emitted = append(emitted, row.Get("id").String())
			}
			if bookmark == nil {
				return nil
			}
			var stored map[string]json.RawMessage
			err := json.Unmarshal(bookmark, &stored)
			o.last, emitted = bookmark, append(emitted, fmt.Sprintf("<%s>", stored["replication_key_value"]))
			return err
		})
	}
	o.from, o.emitted, o.logged, o.err = f.from, strings.ReplaceAll(strings.Join(emitted, " "), `"`, ""), logged.String(), err
	return o
}

func expectMention(t *testing.T, got any, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(fmt.Sprint(got), phrase) {
			t.Errorf("got %v, want it to say %q", got, phrase)
		}
	}
}

func sorted(is bool) graph.Stream { return graph.Stream{Sorted: &is} }
