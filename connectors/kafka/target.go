package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"tap/connectors"
)

const (
	// maxRequestBytes is a little under what a broker reads by default.
	maxRequestBytes = 99 << 20
	// batchOverhead is more than a batch adds to the key and the value of its only message.
	batchOverhead = 128
)

// deliveryTimeout is how long a message may go unacknowledged before the session starts over.
var deliveryTimeout = 30 * time.Second

// producers has one for each topic that has been opened, since each has its own limit on a batch.
type producers struct {
	options []kgo.Opt
	mu      sync.Mutex
	clients map[string]*kgo.Client
}

func (p *producers) get(t topic, limit int32) (*kgo.Client, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	name := fmt.Sprint(t.name, " ", t.mark(), " ", limit)
	if client := p.clients[name]; client != nil {
		return client, nil
	}
	// The client is idempotent unless told otherwise, so its own retries neither repeat nor reorder messages.
	client, err := kgo.NewClient(append(slices.Clip(p.options),
		kgo.RequiredAcks(kgo.AllISRAcks()), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.RecordDeliveryTimeout(deliveryTimeout), kgo.AllowIdempotentProduceCancellation(), kgo.StopProducerOnDataLossDetected(),
		kgo.ProducerBatchMaxBytes(max(limit, 512)), kgo.MaxBufferedRecords(1<<20), kgo.ProducerLinger(0))...)
	if err == nil {
		p.clients[name] = client
	}
	return client, err
}

func (p *producers) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, client := range p.clients {
		client.Close()
	}
}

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

// target is an open topic.
type target struct {
	*replay
	memo     memo
	limit    int
	producer *kgo.Client
}

func (c *conn) OpenTarget(ctx context.Context, spec connectors.TargetSpec) (connectors.Target, error) {
	if err := c.checkSpec(spec); err != nil {
		return nil, err
	}
	found, err := c.find(ctx, spec.Table.Name)
	if errors.Is(err, connectors.ErrNoTable) && !spec.Resume {
		if err := c.create(ctx, spec, false); err != nil {
			return nil, err
		}
		found, err = c.await(ctx, spec.Table.Name, true)
	}
	if err != nil {
		return nil, err
	}
	t, err := c.open(ctx, found, spec)
	if err != nil {
		return nil, err
	}
	return t, t.recall(spec)
}

func (c *conn) open(ctx context.Context, found topic, spec connectors.TargetSpec) (*target, error) {
	if err := checkRights(found, false); err != nil {
		return nil, err
	}
	current, err := c.settings(ctx, found.name)
	if err != nil {
		return nil, err
	}
	t := &target{replay: c.replayOf(found, spec), limit: int(current.limit), memo: memo{memoVersion, found.mark(), len(found.Partitions), spec.Table.Key, c.debezium}}
	t.producer, err = c.producers.get(found, current.limit)
	return t, err
}

func (t *target) recall(spec connectors.TargetSpec) error {
	var last memo
	if spec.Memo == nil {
		last = t.memo
	} else if json.Unmarshal(spec.Memo, &last) != nil || last.Version > memoVersion {
		return connectors.WithRemedy(fmt.Errorf("the flow's note of topic %s cannot be read", t.topic.name), "use a newer tap")
	}
	switch replaced := last.TopicID != t.memo.TopicID && last.TopicID != ""; {
	case replaced && spec.Resume:
		return fmt.Errorf("topic %s was deleted and made again: %w", t.topic.name, connectors.ErrNoTable)
	case !replaced && last.Debezium != t.memo.Debezium:
		return connectors.WithRemedy(fmt.Errorf("topic %s has messages of the other format", t.topic.name), "put the option format back, or write to another topic")
	case spec.Resume && !slices.Equal(last.Key, t.memo.Key):
		return connectors.WithRemedy(fmt.Errorf("the keys of topic %s name %q, and the key is now %q", t.topic.name, last.Key, t.memo.Key),
			"reset the flow, which then writes every row by the new key, and tombstones for the old")
	case recordsChanges(spec):
		t.memo.Partitions = 1
	case !replaced && last.Partitions > 0 && last.Partitions < t.memo.Partitions:
		t.conn.log.Warn("the topic has gained partitions, which stay unused so that each key stays in its own", "topic", t.topic.name, "used", last.Partitions)
		t.memo.Partitions = last.Partitions
	}
	return nil
}

func (t *target) Memo() []byte {
	note, _ := json.Marshal(t.memo) // which has nothing that can fail
	return note
}

func (t *target) Write(ctx context.Context, writes []connectors.Write) ([]connectors.Rejection, error) {
	var rejections []connectors.Rejection
	// With no hasher of its own, this is Java's default: murmur2 of the key.
	partitioner := kgo.StickyKeyPartitioner(nil).ForTopic(t.topic.name)
	out := t.begin(ctx)
	for i, write := range writes {
		key := t.codec.key(write.Key, write.Stored)
		partition := int32(partitioner.Partition(&kgo.Record{Key: key}, t.memo.Partitions))
		if err := out.add(partition, key, write); err != nil {
			rejections = append(rejections, connectors.Rejection{Index: i, Cause: err})
		}
	}
	return rejections, out.wait()
}

// Clear deletes each key as a flow would, so that consumers hear of it.
func (c *conn) Clear(ctx context.Context, table string) error {
	found, err := c.find(ctx, table)
	if err != nil {
		return unlessMissing(err)
	}
	t, err := c.open(ctx, found, connectors.TargetSpec{})
	if err != nil {
		return err
	}
	if err := t.catchUp(ctx); err != nil {
		return err
	}
	out := t.begin(ctx)
	for at := range t.last {
		_ = out.add(at.partition, []byte(at.key), connectors.Write{Delete: true}) // a delete is never rejected
	}
	return out.wait()
}

// sending is messages on their way.
type sending struct {
	*target
	ctx     context.Context
	now     time.Time
	scratch []byte
	pending sync.WaitGroup
	failure sync.Once
	err     error
}

func (t *target) begin(ctx context.Context) *sending {
	return &sending{target: t, ctx: ctx, now: time.Now()}
}

// add sends a write's messages, unless it is too large. A broker would refuse the whole batch for it.
func (s *sending) add(partition int32, key []byte, write connectors.Write) error {
	room := s.limit - batchOverhead - len(key)
	s.scratch = s.codec.appendValue(s.scratch[:0], key, write, s.now)
	if len(s.scratch) > room {
		s.scratch = s.codec.appendValue(s.scratch[:0], key, withoutBefore(write), s.now)
	}
	fits := len(s.scratch) <= room
	if !fits && !write.Delete {
		return connectors.WithRemedy(
			fmt.Errorf("the message needs %d bytes, and topic %s takes %d", len(key)+len(s.scratch)+batchOverhead, s.topic.name, s.limit),
			"raise the topic's %s and start the flow again, or leave large fields out", limitSetting)
	}
	if fits && len(s.scratch) > 0 {
		s.produce(partition, key, slices.Clone(s.scratch))
	}
	if write.Delete && room >= 0 { // a longer key was never written
		s.produce(partition, key, nil)
	}
	return nil
}

func (s *sending) produce(partition int32, key, value []byte) {
	s.pending.Add(1)
	s.producer.Produce(s.ctx, &kgo.Record{Topic: s.topic.name, Partition: partition, Key: key, Value: value, Timestamp: s.now}, s.acknowledged)
}

func (s *sending) acknowledged(_ *kgo.Record, err error) {
	if err != nil {
		s.failure.Do(func() { s.err = err })
	}
	s.pending.Done()
}

// wait returns once every replica in sync has every message.
func (s *sending) wait() error {
	done := make(chan struct{})
	go func() {
		s.pending.Wait()
		close(done)
	}()
	select {
	case <-s.ctx.Done():
		return s.ctx.Err()
	case <-done:
	}
	err := s.conn.fault("produce to", s.topic.name, s.err)
	// The next session reads a limit that was lowered, and repeats what a broker has lost.
	for _, passing := range []error{kerr.MessageTooLarge, kerr.OutOfOrderSequenceNumber, kerr.UnknownProducerID, kerr.InvalidProducerEpoch, kerr.InvalidProducerIDMapping} {
		if errors.Is(err, passing) {
			return connectors.Transient(err)
		}
	}
	return err
}
