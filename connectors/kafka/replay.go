package kafka

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tap/connectors"
)

const (
	fetchBytes = 4 << 20
	keyBatch   = 5_000
	// earliest and latest ask for the ends of a partition.
	earliest, latest = -2, -1
)

var decompressor = kgo.DefaultDecompressor()

// replay reads a topic as a table. It joins no consumer group.
type replay struct {
	conn  *conn
	topic topic
	codec codec
	// last has each key whose last message is no tombstone, with that message if keepsValues.
	last        map[place][]byte
	keepsValues bool
	// next has the offset up to which each partition has been read.
	next map[int32]int64
}

// place is a key in one partition, as compaction sees it.
type place struct {
	partition int32
	key       string
}

func (c *conn) replayOf(t topic, spec connectors.TargetSpec) *replay {
	return &replay{conn: c, topic: t, codec: newCodec(spec, c.debezium, c.prefix), last: map[place][]byte{}, next: map[int32]int64{}}
}

// offsets gives one end of each partition.
func (r *replay) offsets(ctx context.Context, end int64) (map[int32]int64, error) {
	wanted := kmsg.ListOffsetsRequestTopic{Topic: r.topic.name}
	for _, p := range r.topic.Partitions {
		wanted.Partitions = append(wanted.Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: p.Partition, Timestamp: end, CurrentLeaderEpoch: -1, MaxNumOffsets: 1})
	}
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{wanted}
	response, err := request.RequestWith(ctx, r.conn.admin)
	if err != nil {
		return nil, r.conn.fault("read", r.topic.name, err)
	}
	offsets := map[int32]int64{}
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			if p.ErrorCode != 0 {
				return nil, r.conn.fault("read", r.topic.name, refusal(p.ErrorCode, nil))
			}
			offsets[p.Partition] = p.Offset
		}
	}
	return offsets, nil
}

// catchUp reads what has been written since the last call.
func (r *replay) catchUp(ctx context.Context) error { return r.readLast(ctx, 1<<62) }

// readLast is catchUp for at most the last count offsets of each partition.
func (r *replay) readLast(ctx context.Context, count int64) error {
	starts, err := r.offsets(ctx, earliest)
	if err != nil {
		return err
	}
	ends, err := r.offsets(ctx, latest)
	if err != nil {
		return err
	}
	for _, p := range r.topic.Partitions {
		end := ends[p.Partition]
		for offset := max(r.next[p.Partition], starts[p.Partition], end-count); offset < end; {
			if offset, err = r.fetch(ctx, p, offset); err != nil {
				return r.conn.fault("read", r.topic.name, err)
			}
			r.next[p.Partition] = offset
		}
	}
	return nil
}

// fetch reads on from an offset, and gives the next. A consumer would not tell
// when it has passed the end of a partition whose last messages were compacted away.
func (r *replay) fetch(ctx context.Context, p kmsg.MetadataResponseTopicPartition, offset int64) (int64, error) {
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = p.Partition, offset, fetchBytes
	request := kmsg.NewPtrFetchRequest()
	request.MaxBytes = fetchBytes
	request.Topics = []kmsg.FetchRequestTopic{{Topic: r.topic.name, TopicID: r.topic.TopicID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	response, err := request.RequestWith(ctx, r.conn.admin.Broker(int(p.Leader)))
	if err != nil {
		return 0, err
	}
	if response.ErrorCode != 0 {
		return 0, refusal(response.ErrorCode, nil)
	}
	if len(response.Topics) == 0 || len(response.Topics[0].Partitions) == 0 {
		return offset, nil // a quota holds the answer back, and the client waits that out
	}
	answer := &response.Topics[0].Partitions[0]
	fetched, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: offset, Topic: r.topic.name, Partition: p.Partition}, answer, decompressor, nil)
	for _, message := range fetched.Records {
		switch at := (place{p.Partition, string(message.Key)}); {
		case message.Key == nil:
		case message.Value == nil:
			delete(r.last, at)
		case r.keepsValues:
			r.last[at] = slices.Clone(message.Value)
		default:
			r.last[at] = nil
		}
	}
	if len(answer.RecordBatches) == 0 {
		next = max(next, answer.HighWatermark)
	}
	return next, fetched.Err
}

// Inspect reads the whole topic only if every partition ends with tombstones.
func (c *conn) Inspect(ctx context.Context, table string) (connectors.TableState, error) {
	found, err := c.find(ctx, table)
	if err != nil {
		return connectors.TableState{Empty: true}, unlessMissing(err)
	}
	for _, count := range []int64{1, 1 << 12, 1 << 62} {
		r := c.replayOf(found, connectors.TargetSpec{})
		if err := r.readLast(ctx, count); err != nil || len(r.last) > 0 {
			return connectors.TableState{Exists: true}, err
		}
	}
	return connectors.TableState{Exists: true, Empty: true}, nil
}

func (r *replay) StoredKey(key connectors.Key) connectors.Key { return r.codec.storedKey(key) }

// Keys replays the topic by itself, so that a target does not hold the keys between sweeps.
func (r *replay) Keys(ctx context.Context, emit func([]connectors.Key) error) error {
	found, err := r.conn.find(ctx, r.codec.table.Name) // its leaders may have moved
	if err != nil {
		return err
	}
	all := r.conn.replayOf(found, connectors.TargetSpec{})
	if err := all.catchUp(ctx); err != nil {
		return err
	}
	for places := range slices.Chunk(slices.Collect(maps.Keys(all.last)), keyBatch) {
		keys := make([]connectors.Key, len(places))
		for i, at := range places {
			keys[i] = r.codec.parseKey([]byte(at.key))
		}
		if err := emit(keys); err != nil {
			return err
		}
	}
	return nil
}

// readBack holds the topic's rows in memory.
type readBack struct{ *replay }

func (c *conn) OpenReadBack(ctx context.Context, spec connectors.TargetSpec) (connectors.ReadBack, error) {
	found, err := c.find(ctx, spec.Table.Name)
	if err != nil {
		return nil, err
	}
	r := c.replayOf(found, spec)
	r.keepsValues = true
	return readBack{r}, nil
}

func (r readBack) StoredRow(write connectors.Write) (connectors.Record, error) {
	row, err := connectors.ParseExactJSON(string(r.codec.appendRow(nil, write.Row)))
	if err != nil {
		return connectors.Record{}, fmt.Errorf("the row as JSON: %w", err)
	}
	return row.Object(), nil
}

func (r readBack) Rows(ctx context.Context, keys []connectors.Key, emit func(connectors.Key, connectors.Record) error) error {
	if err := r.catchUp(ctx); err != nil {
		return err
	}
	var places []place
	if keys == nil {
		places = slices.Collect(maps.Keys(r.last))
		// A journal is read whole once, and its flow then runs for long.
		defer func() { r.last, r.next = map[place][]byte{}, map[int32]int64{} }()
	}
	for _, key := range keys {
		text := string(r.codec.key(key, true))
		for _, p := range r.topic.Partitions {
			if at := (place{p.Partition, text}); r.last[at] != nil {
				places = append(places, at)
			}
		}
	}
	for _, at := range places {
		if err := emit(r.codec.parseKey([]byte(at.key)), r.codec.parseRow(r.last[at])); err != nil {
			return err
		}
	}
	return nil
}
