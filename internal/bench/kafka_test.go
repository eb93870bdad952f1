package bench

import (
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"tap/internal/testserver"
)

const ordersTopic = "orders"

// topic is on a broker inside this process, whose CPU time is not counted.
type topic struct {
	*lab
	broker *testserver.KafkaCluster
}

func loadIntoKafka(l *lab) {
	source, t := l.manyOrders(), topic{l, testserver.Kafka(l, kfake.DataDir(l.TempDir()))}
	l.raceTheClient(jsonLoad{
		product: "`kfake`", baseline: "franz-go's producer, with ready-made JSON", source: source, target: t, keyFormat: `{"order_id":%d}`,
		flow: l.saveFlow("kafka_load", source.endpoint, endpoint{"kafka", t.broker.Options}, copyOrders),
	})
}

// clear leaves the topic for its writer to create. A flow that finds one there must list each key that it writes.
func (t topic) clear() {
	if t.broker.TopicInfo(ordersTopic) != nil {
		t.must(t.broker.DeleteTopic(ordersTopic))
	}
}

func (t topic) read() map[string]string { return t.broker.Replay(t, ordersTopic) }

// load keeps the client's defaults, which are tap's too: idempotent, acknowledged by all replicas, and compressed with Snappy.
func (t topic) load(documents []jsonDocument) {
	t.must(t.broker.CreateTopic(ordersTopic, -1, map[string]string{"cleanup.policy": "compact"}))
	client, err := kgo.NewClient(kgo.SeedBrokers(t.broker.Brokers), kgo.DefaultProduceTopic(ordersTopic))
	t.must(err)
	defer client.Close()
	outcome := kgo.AbortingFirstErrPromise(client)
	for _, document := range documents {
		client.Produce(t.Context(), kgo.KeySliceRecord(document.key, document.text), outcome.Promise())
	}
	t.must(client.Flush(t.Context()))
	t.must(outcome.Err())
}
