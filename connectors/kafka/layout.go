package kafka

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"tap/connectors"
)

const memoVersion = 1

// memo is what later sessions keep to.
type memo struct {
	Version int    `json:"version"`
	TopicID string `json:"topic_id"`
	// Partitions is how many the keys are spread over. With more, a key's messages would be in two, in no order.
	Partitions int      `json:"partitions"`
	Key        []string `json:"key"`
	Debezium   bool     `json:"debezium,omitempty"`
}

// layout says where in a topic the rows of a table are.
type layout struct {
	codec codec
	memo  memo
	// partitioner has no state for messages with keys.
	partitioner kgo.TopicPartitioner
}

// place is a key in one partition, as compaction sees it.
type place struct {
	partition int32
	key       string
}

// layoutOf keeps to the memo of spec, or says why it cannot.
func (c *conn) layoutOf(t topic, spec connectors.TargetSpec) (layout, error) {
	l := layout{
		codec: newCodec(spec, c.debezium, c.prefix),
		memo:  memo{memoVersion, t.mark(), len(t.Partitions), spec.Table.Key, c.debezium},
		// With no hasher of its own, this is Java's default: murmur2 of the key.
		partitioner: kgo.StickyKeyPartitioner(nil).ForTopic(t.name),
	}
	last := l.memo
	if spec.Memo != nil {
		last = memo{}
		if json.Unmarshal(spec.Memo, &last) != nil || last.Version > memoVersion {
			return l, errUnreadableNote(t)
		}
	}
	replaced := last.TopicID != l.memo.TopicID && last.TopicID != ""
	switch {
	case replaced && spec.Resume:
		return l, errReplaced(t)
	case !replaced && last.Debezium != l.memo.Debezium:
		return l, connectors.WithRemedy(fmt.Errorf("topic %s has messages of the other format", t.name),
			"put the option format back; or write to another topic, or make this one anew with clean_table()")
	case spec.Resume && !slices.Equal(last.Key, l.memo.Key):
		return l, connectors.WithRemedy(fmt.Errorf("the keys of topic %s name %q, and the key is now %q", t.name, last.Key, l.memo.Key),
			"reset the flow, which then writes every row by the new key, and tombstones for the old")
	case recordsChanges(spec):
		l.memo.Partitions = 1
	case !replaced && last.Partitions > 0:
		l.memo.Partitions = min(l.memo.Partitions, last.Partitions)
	}
	return l, nil
}

func errUnreadableNote(t topic) error {
	return connectors.WithRemedy(fmt.Errorf("the flow's note of topic %s cannot be read", t.name), "use a newer tap")
}

// locate gives a message its key and partition. It also takes what keyAt has made of a message that no row of the table would be.
func (l layout) locate(message *kgo.Record, key connectors.Key, stored bool) {
	if foreign := key[min(len(key), len(l.memo.Key)):]; len(foreign) > 0 {
		message.Key, message.Partition = []byte(foreign[0].Text()), int32(foreign[1].Int())
		return
	}
	message.Key = l.codec.key(key, stored)
	message.Partition = l.partitionOf(message)
}

func (l layout) placeOf(key connectors.Key, stored bool) place {
	var message kgo.Record
	l.locate(&message, key, stored)
	return place{message.Partition, string(message.Key)}
}

func (l layout) partitionOf(message *kgo.Record) int32 {
	return int32(l.partitioner.Partition(message, l.memo.Partitions))
}

// keyAt gives a key's stored form. One that this table would not write there, as one of its former key or
// from another producer, is a null for each field, its text and its partition, so that it can be listed and deleted.
func (l layout) keyAt(at place) connectors.Key {
	text := []byte(at.key)
	if key := l.codec.parseKey(text); key != nil && l.partitionOf(&kgo.Record{Key: text}) == at.partition {
		return key
	}
	return append(make(connectors.Key, len(l.memo.Key)), connectors.Bytes(text), connectors.Int(int64(at.partition)))
}

func (l layout) StoredKey(key connectors.Key) connectors.Key {
	if len(key) > len(l.memo.Key) || !slices.ContainsFunc(key, l.codec.converts) {
		return key
	}
	return l.keyAt(l.placeOf(key, false))
}
