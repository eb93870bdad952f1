package preview_test

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"tap/connectors"
	"tap/internal/expect"
	"tap/runtime/preview"
)

// stream sends a row twice, and deletes another.
type stream struct{ connectors.Streamer }

func (stream) Close() error { return nil }

func (stream) Describe(_ context.Context, name string) (connectors.Table, error) {
	return connectors.Table{Name: name, Key: []string{"id"}, Open: true, Sequential: true}, nil
}

func (stream) ReadStream(_ context.Context, _ connectors.StreamRequest, emit func(connectors.StreamBatch) error) error {
	upsert := func(id int64, v string) connectors.Change {
		row := connectors.Record{Names: []string{"id", "v"}, Values: []connectors.Value{connectors.Int(id), connectors.Text(v)}}
		return connectors.Change{Key: row.Values[:1], Row: row}
	}
	gone := connectors.Change{Op: connectors.OpDelete, Key: connectors.Key{connectors.Int(2)}}
	return emit(connectors.StreamBatch{Changes: []connectors.Change{upsert(1, "old"), upsert(2, "gone"), upsert(1, "new"), gone}})
}

func TestTheLastChangeOfAStreamsRowIsShown(t *testing.T) {
	r := newRig(t)
	flow := r.build(`read_from("S.t").js("record.next = 2; return record").lookup("S.t", relation=[["id", "id"]], path="same", includes="v")
		.lookup("S.t", relation=[["next", "id"]], path="other").write_to("Out.t")`)
	connect := func(context.Context, string, int) (connectors.Conn, error) { return stream{}, nil }
	result, err := preview.Run(t.Context(), flow, connect, slog.New(slog.DiscardHandler), preview.Options{})
	r.must(err)
	if got := fmt.Sprint(result.Tables[0].Rows, result.Error); got != `[{"id":1,"v":"new","next":2,"same":{"v":"new"},"other":null}]` {
		t.Errorf("got %s", got)
	}
}

// slowStream takes an hour to describe a table.
type slowStream struct{ stream }

func (s slowStream) Describe(ctx context.Context, name string) (connectors.Table, error) {
	select {
	case <-time.After(time.Hour):
		return s.stream.Describe(ctx, name)
	case <-ctx.Done():
		return connectors.Table{}, ctx.Err()
	}
}

func TestASourceThatIsSlowToDescribeItselfIsGivenUp(t *testing.T) {
	flow := newRig(t).build(`read_from("S.t")`)
	connect := func(context.Context, string, int) (connectors.Conn, error) { return slowStream{}, nil }
	synctest.Test(t, func(t *testing.T) {
		_, err := preview.Run(t.Context(), flow, connect, slog.New(slog.DiscardHandler), preview.Options{})
		expect.Error(t, err, "not described within 30s")
		_, err = preview.Run(t.Context(), flow, connect, slog.New(slog.DiscardHandler), preview.Options{Timeout: 2 * time.Hour})
		expect.NoError(t, err)
	})
}
