package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"tap/connectors"
	"tap/runtime/incremental"
	"tap/runtime/plan"
	"tap/runtime/removal"
)

// chunk is one read of an input, with the logs paused.
type chunk struct {
	*session
	in *input
	// flowErr is an error of the flow's, as opposed to the source's.
	flowErr error
	rows    int64
	// whole means that a stream has sent every row that exists.
	whole bool
	// firstBookmark is the one that the chunk began at, and lastBookmark one that waits for the end of the pass.
	firstBookmark, lastBookmark json.RawMessage
}

// read reports whether the chunk was the last of its pass.
func (c *chunk) read(ctx context.Context) (last bool, err error) {
	switch c.in.Mode {
	case plan.ByKey:
		return c.readByKey(ctx)
	case plan.ByStream:
		return true, c.readStream(ctx)
	default:
		return c.scan(ctx)
	}
}

func (c *chunk) fail(err error) error {
	c.flowErr = err
	return err
}

func (c *chunk) readByKey(ctx context.Context) (last bool, err error) {
	in := c.in
	if in.isReconciling() {
		return c.reconcile(ctx)
	}
	if in.pass == nil {
		if in.pass, err = incremental.Begin(in.conn, in.schema(), in.Stream, in.Bookmark, c.Log.With("table", in.Name)); err != nil {
			return false, err
		}
		in.echoes.beginPass()
	}
	reading, call := c.watchRead(ctx, in)
	defer call.end()
	return in.pass.Next(reading, in.nextChunkRows(), in.batchRows(), func(records []connectors.Record, bookmark json.RawMessage) error {
		defer call.pause()()
		return c.deliver(ctx, in.read(records), bookmark, func(b *batch) {
			if in.reconciler != nil {
				in.reconciler.Record(b.txn, records, b.isLoad, time.Now())
			}
		})
	})
}

func (c *chunk) readStream(ctx context.Context) error {
	in := c.in
	request := connectors.StreamRequest{
		Table: in.schema(), Method: string(in.Stream.Method), ReplicationKey: in.Stream.ReplicationKey, StartDate: in.Stream.StartDate,
		Unselected: in.Stream.Unselected, State: in.Bookmark, BatchRows: in.batchRows(),
		HadRows: in.Refresh.Poll && c.removals.HasRows(in.sampleName()),
	}
	reading, call := c.watchRead(ctx, in)
	defer call.end()
	return in.conn.(connectors.Streamer).ReadStream(reading, request, func(run connectors.StreamBatch) error {
		defer call.pause()()
		if run.NewVersion {
			if err := c.beginVersion(ctx); err != nil {
				return c.fail(err)
			}
		}
		c.whole = c.whole || run.Whole
		units := make([]unit, 0, len(run.Changes))
		for _, change := range run.Changes {
			u := unitOf(change)
			in.adapt(&u)
			units = append(units, u)
		}
		return c.deliver(ctx, units, run.State, func(b *batch) {
			if run.NewVersion {
				b.txn.Clear(in.seen)
			}
		})
	})
}

// beginVersion forgets the rows of a stream that is being sent afresh.
func (c *chunk) beginVersion(ctx context.Context) error {
	in := c.in
	c.rows, in.Refresh.Sample = 0, removal.Sample{}
	if !in.isKeyless() {
		return nil
	}
	in.Refresh.Staged = in.needsStaging()
	if in.Refresh.Staged || !in.isRoot() {
		return nil
	}
	return c.purge(ctx, in)
}

// deliver submits rows together with the bookmark that follows them, if there is one.
func (c *chunk) deliver(ctx context.Context, units []unit, bookmark json.RawMessage, prepare func(*batch)) error {
	b, err := c.apply(ctx, units, prepare)
	if err != nil {
		return c.fail(err)
	}
	switch {
	case bookmark == nil:
	case c.whole || c.in.Refresh.Staged:
		// It is stored after the removals, which a pass from this bookmark may never call for.
		c.lastBookmark = bookmark
	case !slices.Equal(bookmark, c.in.Bookmark):
		c.in.Bookmark = bookmark
		c.in.save(b.txn)
		c.checkpoint(b)
	}
	return c.fail(c.submit(ctx, b))
}

// apply makes a batch of rows that have just been read.
func (c *chunk) apply(ctx context.Context, units []unit, prepare func(*batch)) (*batch, error) {
	in := c.in
	if in.limiter != nil {
		if err := in.limiter.WaitN(ctx, min(len(units), in.limiter.Burst())); err != nil {
			return nil, err
		}
	}
	b := c.begin()
	if b.isLoad = !in.Refresh.Poll; prepare != nil {
		prepare(b)
	}
	for i := range units {
		if err := c.identify(b, &units[i]); err != nil {
			return nil, err
		}
	}
	if b.isLoad {
		in.Rows += int64(len(units))
		c.tally.update(in)
	}
	return b, c.process(ctx, b, in.sample(b.txn, units))
}

// process runs identified rows through the route.
func (c *chunk) process(ctx context.Context, b *batch, units []unit) error {
	in := c.in
	for i := range units {
		u := &units[i]
		u.scanned, u.silent, u.strikes = true, in.Refresh.Silent, in.strikes
		u.isNew = !in.Refresh.Again && !in.Refresh.Poll
	}
	if in.mayRepeat() && !in.isKeyless() {
		units = lastOfEach(units)
	}
	if in.Mode == plan.ByKey {
		units = in.echoes.apply(units)
	}
	return in.process(ctx, b, units)
}

// identify numbers a row that has no key, and checks a key that no index vouches for.
func (c *chunk) identify(b *batch, u *unit) error {
	in := c.in
	if c.rows++; in.isKeyless() {
		u.key = connectors.Key{connectors.Int(c.rows)}
		u.id = u.key.ID()
		return nil
	}
	if !in.Table.KeyDeclared && !in.Table.Sequential {
		return nil
	}
	if u.key.HasNull() {
		return in.nullKeyError(u.key)
	}
	if in.mayRepeat() {
		return nil
	}
	if c.rows == 1 {
		b.txn.Clear(in.scanned)
	}
	if _, repeated := b.txn.Get(in.scanned, "", u.id); repeated {
		return connectors.WithRemedy(fmt.Errorf("%s has two rows with %s", in.Name, u.key.Describe(in.Table.Key)),
			"remove one of them, or name a key that is unique")
	}
	b.txn.Set(in.scanned, "", u.id, nil)
	return nil
}

func (in *input) nullKeyError(key connectors.Key) error {
	return connectors.WithRemedy(fmt.Errorf("%s: the key is null or missing", in.describe(key)), "mend the row and start the flow again, or name another key")
}

// mayRepeat reports whether a pass may give a row again, in a later version. A
// file or a query is read at one moment, so a repeat there is another row.
func (in *input) mayRepeat() bool {
	return in.Mode.IsIncremental() || in.isRemoteStream()
}

// isRemoteStream is true of an API's or a tap's stream.
func (in *input) isRemoteStream() bool {
	_, isFile := in.conn.(connectors.Versioned)
	return in.Table.Sequential && !isFile && in.Read.Query == ""
}

func lastOfEach(units []unit) []unit {
	index := make(map[string]int, len(units))
	kept := units[:0]
	for _, u := range units {
		if i, again := index[u.id]; again {
			kept[i] = u
		} else {
			index[u.id], kept = len(kept), append(kept, u)
		}
	}
	return kept
}
