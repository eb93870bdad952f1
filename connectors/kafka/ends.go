package kafka

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"tap/connectors"
)

const endsVersion = 1

// ends has the first offset of each partition of a topic, and the one after its last. It is stored.
type ends struct {
	Version int             `json:"version"`
	TopicID string          `json:"topic_id"`
	First   map[int32]int64 `json:"first"`
	Next    map[int32]int64 `json:"next"`
}

// findEnds also gives the topic as it is now, since its leaders may have moved.
func (r *replay) findEnds(ctx context.Context) (now topic, found ends, err error) {
	const earliest, latest = -2, -1
	if now, err = r.conn.find(ctx, r.topic.table); err != nil {
		return now, found, err
	}
	if now.mark() != r.topic.mark() {
		return now, found, errReplaced(now)
	}
	found = ends{Version: endsVersion, TopicID: now.mark()}
	if found.First, err = r.conn.offsets(ctx, now, earliest); err != nil {
		return now, found, err
	}
	found.Next, err = r.conn.offsets(ctx, now, latest)
	return now, found, err
}

func errReplaced(t topic) error {
	return fmt.Errorf("topic %s was deleted and made again: %w", t.name, connectors.ErrNoTable)
}

// offsets gives one end of each partition.
func (c *conn) offsets(ctx context.Context, t topic, end int64) (map[int32]int64, error) {
	wanted := kmsg.ListOffsetsRequestTopic{Topic: t.name}
	for _, p := range t.Partitions {
		wanted.Partitions = append(wanted.Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: p.Partition, Timestamp: end, CurrentLeaderEpoch: -1, MaxNumOffsets: 1})
	}
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{wanted}
	response, err := request.RequestWith(ctx, c.admin)
	if err != nil {
		return nil, c.fault("read", t.name, err)
	}
	offsets := map[int32]int64{}
	for _, answer := range response.Topics {
		for _, p := range answer.Partitions {
			if p.ErrorCode != 0 {
				return nil, c.fault("read", t.name, refusal(p.ErrorCode, nil))
			}
			offsets[p.Partition] = p.Offset
		}
	}
	return offsets, nil
}

// acknowledgements follows the offsets that a producer's messages get. Kafka lets in the late write of a producer
// that has been killed or given up, and that shows as an offset which is not the present producer's.
type acknowledgements struct {
	mu sync.Mutex
	// next has the offset after the last message in each partition, or zero where that is not known.
	next   []int64
	hasGap bool
}

// add is called in the order of a partition's messages. The offset is -1 if the broker has given none.
func (a *acknowledgements) add(partition int32, offset int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for int(partition) >= len(a.next) {
		a.next = append(a.next, 0)
	}
	a.hasGap = a.hasGap || a.next[partition] > 0 && offset > a.next[partition]
	a.next[partition] = offset + 1
}

// areOverwritten reports whether a partition has another producer's message after one of this one's.
func (a *acknowledgements) areOverwritten(now ends) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	for partition, next := range a.next {
		if next > 0 && now.Next[int32(partition)] > next {
			return true
		}
	}
	return a.hasGap
}

// CheckEnds takes a partition for emptied only if every message that it had is gone, as compaction may move its start too.
func (t *target) CheckEnds(ctx context.Context, note []byte) (connectors.Claim, error) {
	_, now, err := t.findEnds(ctx)
	if err != nil {
		return connectors.Claim{}, err
	}
	var last ends
	if note != nil && (json.Unmarshal(note, &last) != nil || last.Version > endsVersion) {
		return connectors.Claim{}, errUnreadableNote(t.topic)
	}
	found := connectors.Claim{Overwritten: t.producer.acknowledged.areOverwritten(now)}
	if last.TopicID == now.TopicID {
		for partition, next := range last.Next {
			first := now.First[partition]
			found.Emptied = found.Emptied || first > last.First[partition] && first >= next
			found.RolledBack = found.RolledBack || now.Next[partition] < next
		}
	}
	found.Note, err = json.Marshal(now)
	return found, err
}
