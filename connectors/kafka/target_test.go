package kafka_test

import (
	"context"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tap/connectors"
	"tap/connectors/connectortest"
	"tap/connectors/kafka"
	"tap/internal/expect"
	"tap/internal/testserver"
)

var row = connectortest.Row

// topics reads and writes with kcat.
type topics struct {
	connectortest.Database
	*testserver.KafkaCluster
}

func (k topics) Drop(t testing.TB, table string) { expect.NoError(t, k.DeleteTopic(table)) }

func (k topics) Rows(t testing.TB, table string) (rows []connectors.Record) {
	for _, value := range k.Replay(t, table) {
		row := connectortest.JSONRow(t, value)
		// The suite looks there for a row's own _id.
		rows = append(rows, row.With(connectors.SourceIDField, row.Get(connectors.IDField)))
	}
	return rows
}

func (k topics) Create(t testing.TB, table connectors.Table) {
	expect.NoError(t, k.CreateTopic(table.Name, 3, map[string]string{"cleanup.policy": "compact"}))
}

func (k topics) Insert(t testing.TB, table string, rows ...connectors.Record) {
	var lines string
	for _, fields := range rows {
		lines += fmt.Sprintf("%v|%v\n", row(fields.Names[0], fields.Values[0]), fields)
	}
	k.produce(t, table, lines)
}

func (k topics) Update(t testing.TB, table string, match, set connectors.Record) {
	v, err := connectors.ParseExactJSON(k.Replay(t, table)[match.String()])
	expect.NoError(t, err)
	changed := v.Object()
	for i, name := range set.Names {
		changed = changed.With(name, set.Values[i])
	}
	k.produce(t, table, fmt.Sprintf("%v|%v\n", match, changed))
}

func (k topics) produce(t testing.TB, topic, lines string) {
	k.Kcat(t, lines, "-P", "-t", topic, "-K", "|", "-X", "partitioner=murmur2")
}

func TestTarget(t *testing.T) {
	const wholeRows = "a message holds a whole row"
	connectortest.Target(t, func(t *testing.T) connectortest.Harness {
		t.Parallel()
		k := testserver.Kafka(t)
		return connectortest.Harness{Driver: kafka.Driver(), Options: k.Options, Database: topics{KafkaCluster: k}, Schemaless: true, Skips: map[string]string{
			"AppendsRowsWithNoKey":               "rows with no key are refused",
			"MarksDeletedRows":                   `on_delete="mark" is refused`,
			"MarksAKeyWithNulls":                 `on_delete="mark" is refused`,
			"UpdatesOnlyTheNamedFields":          wholeRows,
			"KeepsAFieldThatItNeverWrote":        wholeRows,
			"SetsOnlyItsOwnFieldsInASharedTable": wholeRows,
		}}
	})
}

// fixture is a cluster, and a connection to it.
type fixture struct {
	*testing.T
	topics
	sink connectors.TopicSink
}

func newFixture(t *testing.T, format string, settings ...kfake.Opt) *fixture {
	f := &fixture{T: t, topics: topics{KafkaCluster: testserver.Kafka(t, settings...)}}
	f.Options["format"] = format
	f.connect()
	return f
}

func (f *fixture) connect() {
	conn, err := connectortest.Connect(f.Context(), f, kafka.Driver(), f.Output(), f.Options)
	expect.NoError(f, err)
	f.sink = conn.(connectors.TopicSink)
}

func specOf(key ...string) connectors.TargetSpec {
	return connectors.TargetSpec{Table: connectors.Table{Name: "t", Key: key}}
}

func (f *fixture) open(spec connectors.TargetSpec) connectors.Target {
	f.Helper()
	target, err := f.sink.OpenTarget(f.Context(), spec)
	expect.NoError(f, err)
	return target
}

func (f *fixture) write(target connectors.Target, writes ...connectors.Write) {
	f.Helper()
	if rejections, err := target.Write(f.Context(), writes); rejections != nil || err != nil {
		f.Fatalf("Write = %v, %v", rejections, err)
	}
}

func put(id any, more ...any) connectors.Write {
	fields := row(append([]any{"id", id}, more...)...)
	return connectors.Write{Key: fields.Key([]string{"id"}), Row: fields}
}

func numbered(count int, v any) (writes []connectors.Write) {
	for id := range count {
		writes = append(writes, put(id, "v", v))
	}
	return writes
}

// lines has each message of the topic t, with the present time taken out.
func (f *fixture) lines() (lines []string) {
	for _, message := range f.Messages(f, "t") {
		value := "tombstone"
		if message.Value != nil {
			value = regexp.MustCompile(`"ts_ms":\d{13}`).ReplaceAllString(*message.Value, `"ts_ms":NOW`)
		}
		lines = append(lines, message.Key+" "+value)
	}
	return lines
}

func (f *fixture) keys() []string { return slices.Sorted(maps.Keys(f.Replay(f, "t"))) }

func TestEqualKeysHaveTheSameBytesAndOthersDoNot(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "json")
	target := f.open(specOf("id"))
	day := time.Date(2024, 2, 29, 0, 0, 0, 0, time.UTC)
	for _, id := range []any{
		1, 1.0, connectors.Decimal("1.00"), connectors.Decimal("0.1E+1"), "1", 1.5, connectors.Decimal("1.50"), 0, math.Copysign(0, -1),
		nil, "null", connectors.JSONNull(), math.NaN(), "NaN", connectors.Date(day), "2024-02-29", []byte("a"), "YQ==",
		connectors.ObjectID([12]byte{}), "000000000000000000000000",
	} {
		f.write(target, put(id))
	}
	f.write(f.open(specOf("b", "a")), connectors.Write{Key: row("b", 1, "a", 2).Values, Row: row()})
	f.write(f.open(specOf("a", "b")), connectors.Write{Key: row("a", 2, "b", 1).Values, Row: row()})
	expect.Equal(t, strings.Join(f.keys(), " "), `{"a":2,"b":1} {"id":"000000000000000000000000"} {"id":"1"} {"id":"2024-02-29"} {"id":"NaN"} {"id":"YQ=="} `+
		`{"id":"null"} {"id":0} {"id":1.5} {"id":1} {"id":null} {"id":{"$bytes":"YQ=="}} {"id":{"$date":"2024-02-29"}} {"id":{"$float":"NaN"}} `+
		`{"id":{"$null":null}} {"id":{"$objectid":"000000000000000000000000"}}`)

	expect.NoError(t, connectors.Keys(t.Context(), target, func(keys []connectors.Key) error {
		for _, key := range keys {
			f.write(target, connectors.Write{Key: key, Delete: true, Stored: true})
		}
		return nil
	}))
	expect.Printed(t, f.keys(), "[]")
}

func TestKeysGoWhereJavaWouldPutThemAndStayThere(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "json")
	spec := specOf("id")
	target := f.open(spec)
	f.write(target, numbered(50, "first")...)
	var lines string
	for _, key := range f.keys() {
		lines += key + "|{}\n"
	}
	f.produce(t, "t", lines)

	admin, err := kgo.NewClient(kgo.SeedBrokers(f.Brokers))
	expect.NoError(t, err)
	defer admin.Close()
	grow := kmsg.NewPtrCreatePartitionsRequest()
	grow.Topics = []kmsg.CreatePartitionsRequestTopic{{Topic: "t", Count: 7}}
	_, err = grow.RequestWith(t.Context(), admin)
	expect.NoError(t, err)
	expect.Equal(t, len(f.PartitionInfos("t")), 7)
	f.connect()
	spec.Memo, spec.Resume = connectors.Memo(target), true
	f.write(f.open(spec), numbered(50, "last")...)
	expect.Equal(t, len(f.Replay(t, "t")), 50) // which fails if a key is in two partitions
}

func TestTheProducerIsIdempotentAndWaitsForEveryReplica(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "json", kfake.DefaultNumPartitions(1))
	target := f.open(specOf("id"))
	// The broker stores these requests, and answers that it has timed out.
	f.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.RequestTimedOut, Count: 2})
	f.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if acks := request.(*kmsg.ProduceRequest).Acks; acks != -1 {
			t.Errorf("acks = %d", acks)
		}
		return nil, nil, false
	})
	f.write(target, put(1, "v", 1))
	f.write(target, put(1, "v", 2))
	expect.Printed(t, f.lines(), `[{"id":1} {"id":1,"v":1} {"id":1} {"id":1,"v":2}]`)
}

func TestAnOversizedMessageIsARowError(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "json")
	expect.NoError(t, f.CreateTopic("t", 1, map[string]string{"max.message.bytes": "2000"}))
	writes := numbered(5, strings.Repeat("x", 1840))
	writes[2] = put(2, "v", strings.Repeat("x", 2000))
	rejections, err := f.open(specOf("id")).Write(t.Context(), writes)
	if err != nil || len(rejections) != 1 || rejections[0].Index != 2 {
		t.Fatalf("Write = %v, %v", rejections, err)
	}
	expect.Error(t, rejections[0].Cause, "topic t takes 2000", "max.message.bytes")
	var keys string
	for _, message := range f.Messages(t, "t") {
		keys += message.Key
	}
	expect.Equal(t, keys, `{"id":0}{"id":1}{"id":3}{"id":4}`)
}

func TestABrokerThatIsDownIsTransient(t *testing.T) {
	kafka.GiveUpSoon(t)
	f := newFixture(t, "json", kfake.DataDir(t.TempDir()))
	spec := specOf("id")
	target := f.open(spec)
	f.write(target, put(1, "v", "old"))
	f.Close()
	_, err := target.Write(t.Context(), []connectors.Write{put(1, "v", "abandoned")})
	expect.Error(t, err, "no answer from Kafka at "+f.Brokers)
	expect.Equal(t, connectors.IsTransient(err), true)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = target.Write(ended, []connectors.Write{put(1, "v", "abandoned")})
	expect.Error(t, err, "canceled")

	f.Start(t)
	f.connect()
	spec.Memo, spec.Resume = connectors.Memo(target), true
	f.write(f.open(spec), put(1, "v", "new"))
	expect.Printed(t, f.lines(), `[{"id":1} {"id":1,"v":"old"} {"id":1} {"id":1,"v":"new"}]`)
}

func TestAReplayEndsAfterCompaction(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "json")
	target := f.open(specOf("id"))
	expect.Equal(t, *f.TopicInfo("t").Configs["cleanup.policy"], "compact")
	id := f.TopicInfo("t").TopicID
	for v := range 3 {
		f.write(target, numbered(20, v)...)
	}
	f.Compact()
	expect.NoError(t, f.sink.Clear(t.Context(), "t"))
	f.Compact()
	found, err := f.sink.Inspect(t.Context(), "t")
	expect.NoError(t, err)
	expect.Printed(t, []any{found.Empty, f.keys(), f.TopicInfo("t").TopicID == id}, "[true [] true]")
}

func TestWhatATopicCannotTakeIsRefusedFirst(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "debezium")
	for want, change := range map[string]func(*connectors.TargetSpec){
		"cannot be the name of a topic":   func(s *connectors.TargetSpec) { s.Table.Name = "größe" },
		"at most 249":                     func(s *connectors.TargetSpec) { s.Table.Name = strings.Repeat("x", 250) },
		"Kafka's own topics":              func(s *connectors.TargetSpec) { s.Table.Name = "__consumer_offsets" },
		"pk=[...]":                        func(s *connectors.TargetSpec) { s.Table.Key = nil },
		`on_delete="mark"`:                func(s *connectors.TargetSpec) { s.MarkDeleted = true },
		"disable_filling_modified_data()": func(s *connectors.TargetSpec) { s.Partial = true },
		`format="json"`:                   func(s *connectors.TargetSpec) { s.Journal = true },
	} {
		spec := specOf("id")
		change(&spec)
		findings := f.sink.CheckTarget(t.Context(), spec)
		expect.Error(t, findings.Err(), want)
	}
	expect.NoError(t, f.CreateTopic("t", 2, nil))
	expect.NoError(t, f.CreateTopic("endless", 1, map[string]string{"retention.ms": "-1"}))
	expiring, meant, endless := specOf("id"), specOf("id"), specOf("id")
	meant.Shared, endless.Table.Name = true, "endless"
	findings := f.sink.CheckTarget(t.Context(), expiring)
	expect.Error(t, findings.Err(), "cleanup.policy=delete", "set it to compact", "shared=True")
	expect.Printed(t, []any{f.sink.CheckTarget(t.Context(), meant), f.sink.CheckTarget(t.Context(), endless)}, "[{[] []} {[] []}]")

	spec := specOf("id")
	spec.Memo, spec.Resume = connectors.Memo(f.open(spec)), true
	expect.Printed(t, []int{len(f.TopicInfo("t").Configs), len(f.PartitionInfos("t"))}, "[0 2]")
	spec.Table.Key = []string{"renamed"}
	_, err := f.sink.OpenTarget(t.Context(), spec)
	expect.Error(t, err, "reset the flow")
	f.Options["format"] = "json"
	f.connect()
	_, err = f.sink.OpenTarget(t.Context(), spec)
	expect.Error(t, err, "the other format")
	f.Drop(t, "t")
	expect.NoError(t, f.CreateTopic("t", 2, nil))
	_, err = f.sink.OpenTarget(t.Context(), spec)
	expect.Error(t, err, "deleted and made again")
}

func TestAKeyStaysInOrderWhileLeadersMove(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "json")
	for node := range int32(2) {
		_, _, err := f.AddNode(node+1, 0)
		expect.NoError(t, err)
	}
	target := f.open(specOf("id"))
	const rounds = 4
	for v := range rounds {
		f.write(target, numbered(10, v)...)
		f.ShufflePartitionLeaders()
	}
	versions := map[string]int{}
	for _, message := range f.Messages(t, "t") {
		expect.Equal(t, *message.Value, fmt.Sprintf(`%s,"v":%d}`, strings.TrimSuffix(message.Key, "}"), versions[message.Key]))
		versions[message.Key]++
	}
	expect.Printed(t, slices.Collect(maps.Values(versions)), fmt.Sprint(slices.Repeat([]int{rounds}, 10)))
}

func TestAMessageFromElsewhereIsNoticedOnlyAfterTheConnectionsOwn(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "json")
	for _, writesOn := range []bool{false, true} {
		f.connect()
		target := f.open(specOf("id"))
		expectOverwritten := func(want bool) {
			found, err := target.(connectors.Topic).CheckEnds(t.Context(), nil)
			expect.NoError(t, err)
			expect.Equal(t, found.Overwritten, want)
		}
		f.Insert(t, "t", row("id", 1))
		f.write(target, numbered(20, "a")...)
		f.write(target, put(1))
		expectOverwritten(false)
		f.Insert(t, "t", row("id", 1))
		if writesOn {
			f.write(target, put(1))
		}
		expectOverwritten(true)
	}
}

func TestOthersMessagesAreDeletedWhereTheyAre(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "json")
	target := f.open(specOf("id"))
	for partition := range 3 {
		f.Kcat(t, "junk|x\n"+`{"id":1}|{}`+"\n", "-P", "-t", "t", "-K", "|", "-p", fmt.Sprint(partition))
	}
	expect.NoError(t, connectors.Keys(t.Context(), target, func(keys []connectors.Key) error {
		for _, key := range keys {
			f.write(target, connectors.Write{Key: key, Delete: true, Stored: true})
		}
		return nil
	}))
	tombstones := map[string]int{}
	for _, message := range f.Messages(t, "t") {
		if message.Value == nil {
			tombstones[fmt.Sprint(message.Partition, message.Key)]++
		}
	}
	expect.Printed(t, tombstones, `map[0junk:1 0{"id":1}:1 1junk:1 1{"id":1}:1 2junk:1 2{"id":1}:1]`)
}

func TestDebeziumsEnvelope(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "debezium")
	expect.NoError(t, f.CreateTopic("t", 1, map[string]string{"max.message.bytes": "2000"}))
	spec := specOf("id")
	spec.Table.Columns = []connectors.Column{{Name: "ms", Kind: connectors.KindDateTime}, {Name: "us", Kind: connectors.KindDateTime, Scale: 6}}
	spec.Table.Columns = append(spec.Table.Columns, connectors.Column{Name: "finer", Kind: connectors.KindDateTime})
	target, at := f.open(spec), time.Date(1970, 1, 3, 0, 0, 1, 0, time.UTC)
	f.write(target, put(1, "price", connectors.Decimal("1.50"), "day", connectors.Date(at), "ms", connectors.DateTime(at, time.UTC),
		"us", connectors.DateTime(at, time.UTC), "at", connectors.Instant(at), "time", connectors.Time("-01:00:00.25"), "raw", []byte("a"),
		"finer", connectors.DateTime(at.Add(time.Microsecond), time.UTC)))
	change := func(op connectors.Op, before connectors.Record) connectors.Write {
		write := put(1, "v", 2)
		write.Op, write.Delete = op, op == connectors.OpDelete
		write.Event = &connectors.Event{Before: before, DataSource: "Shop", Table: "orders", Committed: time.UnixMilli(7)}
		return write
	}
	f.write(target, change(connectors.OpInsert, row()))
	f.write(target, change(connectors.OpUpdate, row("id", 1, "v", 1)))
	f.write(target, change(connectors.OpDelete, row("id", 1, "v", 2)))
	f.write(target, change(connectors.OpDelete, row("id", 1, "v", strings.Repeat("x", 2000))))
	const source = `"source":{"connector":"tap","name":"","ts_ms":7,"snapshot":"false","db":"Shop","table":"orders"}`
	expect.Equal(t, strings.Join(f.lines(), "\n"), `{"id":1} {"before":null,"after":{"id":1,"price":"1.50","day":2,"ms":172801000,"us":172801000000,`+
		`"at":"1970-01-03T00:00:01Z","time":-3600250000,"raw":"YQ==","finer":172801000.001},`+
		`"source":{"connector":"tap","name":"","ts_ms":NOW,"snapshot":"true","db":null,"table":null},"op":"r","ts_ms":NOW,"transaction":null}
{"id":1} {"before":null,"after":{"id":1,"v":2},`+source+`,"op":"c","ts_ms":NOW,"transaction":null}
{"id":1} {"before":{"id":1,"v":1},"after":{"id":1,"v":2},`+source+`,"op":"u","ts_ms":NOW,"transaction":null}
{"id":1} {"before":{"id":1,"v":2},"after":null,`+source+`,"op":"d","ts_ms":NOW,"transaction":null}
{"id":1} tombstone
{"id":1} {"before":{"id":1},"after":null,`+source+`,"op":"d","ts_ms":NOW,"transaction":null}
{"id":1} tombstone`)
}
