package kafka

import (
	"context"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tap/connectors"
	"tap/connectors/internal/spool"
)

const (
	fetchBytes = 1 << 20
	keyBatch   = 5_000
)

var decompressor = kgo.DefaultDecompressor()

// replay reads a topic as a table. It joins no consumer group.
type replay struct {
	layout
	conn  *conn
	topic topic
	// last has each key whose last message is no tombstone, and where in values that message is.
	last map[place]extent
	// values is nil unless the messages are kept. It has no name, so the collector removes it with the replay.
	values *os.File
	size   int64
	// next has the offset up to which each partition has been read.
	next map[int32]int64
}

type extent struct {
	start  int64
	length int32
}

func (c *conn) replayOf(t topic, keys layout) *replay {
	return &replay{layout: keys, conn: c, topic: t, last: map[place]extent{}, next: map[int32]int64{}}
}

// catchUp reads what has been written since the last call.
func (r *replay) catchUp(ctx context.Context) error { return r.readLast(ctx, math.MaxInt64) }

// readLast is catchUp for at most the last count offsets of each partition.
func (r *replay) readLast(ctx context.Context, count int64) error {
	now, ends, err := r.findEnds(ctx)
	if err != nil {
		return err
	}
	for _, p := range now.Partitions {
		end := ends.Next[p.Partition]
		for offset := max(r.next[p.Partition], ends.First[p.Partition], end-count); offset < end; {
			messages, next, err := r.fetch(ctx, p, offset)
			if err != nil {
				return r.conn.fault("read", r.topic.name, err)
			}
			if err := r.take(messages); err != nil {
				return errSpool(err)
			}
			offset, r.next[p.Partition] = next, next
		}
	}
	return nil
}

// fetch reads on from an offset, and gives the next. A consumer would not tell
// when it has passed the end of a partition whose last messages were compacted away.
func (r *replay) fetch(ctx context.Context, p kmsg.MetadataResponseTopicPartition, offset int64) ([]*kgo.Record, int64, error) {
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = p.Partition, offset, fetchBytes
	request := kmsg.NewPtrFetchRequest()
	request.MaxBytes = fetchBytes
	request.Topics = []kmsg.FetchRequestTopic{{Topic: r.topic.name, TopicID: r.topic.TopicID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	response, err := request.RequestWith(ctx, r.conn.admin.Broker(int(p.Leader)))
	if err != nil {
		return nil, 0, err
	}
	if response.ErrorCode != 0 {
		return nil, 0, refusal(response.ErrorCode, nil)
	}
	if len(response.Topics) == 0 || len(response.Topics[0].Partitions) == 0 {
		return nil, offset, nil // a quota holds the answer back, and the client waits that out
	}
	answer := &response.Topics[0].Partitions[0]
	fetched, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: offset, Topic: r.topic.name, Partition: p.Partition}, answer, decompressor, nil)
	if len(answer.RecordBatches) == 0 {
		next = max(next, answer.HighWatermark)
	}
	return fetched.Records, next, fetched.Err
}

func (r *replay) take(messages []*kgo.Record) error {
	var kept []byte
	for _, message := range messages {
		at := place{message.Partition, string(message.Key)}
		switch {
		case message.Key == nil:
		case message.Value == nil:
			delete(r.last, at)
		case r.values == nil:
			r.last[at] = extent{}
		default:
			r.last[at] = extent{r.size + int64(len(kept)), int32(len(message.Value))}
			kept = append(kept, message.Value...)
		}
	}
	if kept == nil {
		return nil
	}
	_, err := r.values.WriteAt(kept, r.size)
	r.size += int64(len(kept))
	return err
}

func errSpool(err error) error {
	return connectors.WithRemedy(fmt.Errorf("keep the topic's messages in a temporary file: %w", err), "set TMPDIR to a folder with room")
}

// Inspect reads the whole topic only if every partition ends with tombstones.
func (c *conn) Inspect(ctx context.Context, table string) (connectors.TableState, error) {
	found, err := c.find(ctx, table)
	if err != nil {
		return connectors.TableState{Empty: true}, unlessMissing(err)
	}
	for _, count := range []int64{1, 1 << 12, math.MaxInt64} {
		r := c.replayOf(found, layout{})
		if err := r.readLast(ctx, count); err != nil || len(r.last) > 0 {
			return connectors.TableState{Exists: true}, err
		}
	}
	return connectors.TableState{Exists: true, Empty: true}, nil
}

// Keys replays the topic by itself, so that a target does not hold the keys between sweeps.
func (r *replay) Keys(ctx context.Context, emit func([]connectors.Key) error) error {
	all := r.conn.replayOf(r.topic, r.layout)
	if err := all.catchUp(ctx); err != nil {
		return err
	}
	return all.emitKeys(emit)
}

func (r *replay) emitKeys(emit func([]connectors.Key) error) error {
	for places := range slices.Chunk(slices.Collect(maps.Keys(r.last)), keyBatch) {
		keys := make([]connectors.Key, len(places))
		for i, at := range places {
			keys[i] = r.keyAt(at)
		}
		if err := emit(keys); err != nil {
			return err
		}
	}
	return nil
}

// readBack holds the topic's keys in memory, and its messages on disk.
type readBack struct{ *replay }

func (c *conn) OpenReadBack(ctx context.Context, spec connectors.TargetSpec) (connectors.ReadBack, error) {
	found, err := c.find(ctx, spec.Table.Name)
	if err != nil {
		return nil, err
	}
	spec.Resume = false
	keys, err := c.layoutOf(found, spec)
	if err != nil {
		return nil, err
	}
	return readBack{c.replayOf(found, keys)}, nil
}

func (r readBack) StoredRow(write connectors.Write) (connectors.Record, error) {
	row, err := connectors.ParseExactJSON(string(r.codec.appendRow(nil, write.Row)))
	if err != nil {
		return connectors.Record{}, fmt.Errorf("the row as JSON: %w", err)
	}
	return row.Object(), nil
}

// update is catchUp, and keeps the messages.
func (r readBack) update(ctx context.Context) (err error) {
	if r.values == nil {
		if r.values, err = spool.CreateTemporary(); err != nil {
			return errSpool(err)
		}
	}
	return r.catchUp(ctx)
}

func (r readBack) Keys(ctx context.Context, emit func([]connectors.Key) error) error {
	if r.values == nil {
		return r.replay.Keys(ctx, emit)
	}
	if err := r.update(ctx); err != nil {
		return err
	}
	return r.emitKeys(emit)
}

func (r readBack) Rows(ctx context.Context, keys []connectors.Key, emit func(connectors.Key, connectors.Record) error) error {
	if err := r.update(ctx); err != nil {
		return err
	}
	var places []place
	if keys == nil {
		places = slices.Collect(maps.Keys(r.last))
		defer r.forget() // a journal is read whole once, and its flow then runs for long
	}
	for _, key := range keys {
		places = append(places, r.placeOf(key, true))
	}
	for _, at := range places {
		kept, found := r.last[at]
		if !found {
			continue
		}
		value := make([]byte, kept.length)
		if _, err := r.values.ReadAt(value, kept.start); err != nil {
			return errSpool(err)
		}
		if err := emit(r.keyAt(at), r.codec.parseRow(value)); err != nil {
			return err
		}
	}
	return nil
}

func (r readBack) forget() {
	_ = r.values.Close() // nothing more is wanted of it
	*r.replay = *r.conn.replayOf(r.topic, r.layout)
}
