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
	clients map[string]*producer
}

// producer writes one topic.
type producer struct {
	*kgo.Client
	acknowledged acknowledgements
}

func (p *producers) get(t topic, limit int32) (*producer, error) {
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
	if err != nil {
		return nil, err
	}
	p.clients[name] = &producer{Client: client}
	return p.clients[name], nil
}

func (p *producers) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, client := range p.clients {
		client.Close()
	}
}

// target is an open topic.
type target struct {
	*replay
	limit    int
	producer *producer
}

var _ connectors.Topic = (*target)(nil)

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
	keys, err := c.layoutOf(found, spec)
	if err != nil {
		return nil, err
	}
	if used := keys.memo.Partitions; used < len(found.Partitions) {
		c.log.Warn("only the topic's first partitions are used, so that its messages stay in order", "topic", found.name, "used", used)
	}
	t, err := c.open(ctx, found, keys)
	if err != nil {
		return nil, err
	}
	return t, nil
}

func (c *conn) open(ctx context.Context, found topic, keys layout) (*target, error) {
	if err := checkRights(found, false); err != nil {
		return nil, err
	}
	current, err := c.settings(ctx, found.name)
	if err != nil {
		return nil, err
	}
	t := &target{replay: c.replayOf(found, keys), limit: int(current.limit)}
	t.producer, err = c.producers.get(found, current.limit)
	return t, err
}

func (t *target) Memo() []byte {
	note, _ := json.Marshal(t.memo) // which has nothing that can fail
	return note
}

func (t *target) Write(ctx context.Context, writes []connectors.Write) ([]connectors.Rejection, error) {
	var rejections []connectors.Rejection
	out, messages := t.begin(ctx), make([]kgo.Record, len(writes))
	for i, write := range writes {
		t.locate(&messages[i], write.Key, write.Stored)
		if err := out.add(&messages[i], write); err != nil {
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
	t, err := c.open(ctx, found, layout{codec: newCodec(connectors.TargetSpec{}, c.debezium, c.prefix)})
	if err != nil {
		return err
	}
	if err := t.catchUp(ctx); err != nil {
		return err
	}
	out := t.begin(ctx)
	for at := range t.last {
		_ = out.add(&kgo.Record{Partition: at.partition, Key: []byte(at.key)}, connectors.Write{Delete: true}) // a delete is never rejected
	}
	return out.wait()
}

// sending is messages on their way.
type sending struct {
	*target
	ctx     context.Context
	now     time.Time
	scratch []byte
	// onAnswer is the method answered, which would otherwise be allocated for each message.
	onAnswer func(*kgo.Record, error)
	pending  sync.WaitGroup
	failure  sync.Once
	err      error
}

func (t *target) begin(ctx context.Context) *sending {
	s := &sending{target: t, ctx: ctx, now: time.Now()}
	s.onAnswer = s.answered
	return s
}

// add sends a write in a message that has its key and partition, unless it is too large. A broker would refuse the whole batch for it.
func (s *sending) add(message *kgo.Record, write connectors.Write) error {
	key, partition := message.Key, message.Partition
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
		message.Value = slices.Clone(s.scratch)
		s.produce(message)
	}
	if write.Delete && room >= 0 { // a longer key was never written
		s.produce(&kgo.Record{Partition: partition, Key: key})
	}
	return nil
}

func (s *sending) produce(message *kgo.Record) {
	message.Topic, message.Timestamp = s.topic.name, s.now
	s.pending.Add(1)
	s.producer.Produce(s.ctx, message, s.onAnswer)
}

func (s *sending) answered(message *kgo.Record, err error) {
	if err != nil {
		s.failure.Do(func() { s.err = err })
	}
	s.producer.acknowledged.add(message.Partition, message.Offset)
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
