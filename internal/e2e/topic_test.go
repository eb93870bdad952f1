package e2e

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tap/internal/expect"
	"tap/internal/poll"
	"tap/internal/testserver"
)

// published has the data sources Shop and Events, whose topics are read with kcat.
type published struct {
	*shell
	shop  *database
	kafka *testserver.KafkaCluster
}

func newPublished(t *testing.T, kind, format string) published {
	t.Parallel()
	k := testserver.Kafka(t) // which outlives the flows
	p := published{shop: newDatabase(t, kind), shell: newShell(t), kafka: k}
	k.Options["format"], k.Options["topic_prefix"] = format, "shop."
	p.eval(declare(p.shop.driver(), "Shop", p.shop.options) + "\n" + declare("kafka", "Events", k.Options))
	return p
}

func (p published) expect(topic string, want ...string) {
	p.t.Helper()
	var got []string
	for key, value := range p.kafka.Replay(p.t, topic) {
		got = append(got, key+" "+value)
	}
	slices.Sort(got)
	expect.Equal(p.t, strings.Join(got, "\n"), strings.Join(want, "\n"))
}

func TestAChangeThatKafkaHasNotAcknowledgedIsSentAgainAfterAKill(t *testing.T) {
	p := newPublished(t, "mysql", "json")
	p.shop.exec(ordersToChange)
	p.eval(`Flow("f").read_from("Shop.orders").write_to("Events.orders").start()` + "\nwait f")
	expect.Equal(t, *p.kafka.TopicInfo("shop.orders").Configs["cleanup.policy"], "compact")

	refusals := p.kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.NotEnoughReplicas, Count: -1})
	p.shop.exec("UPDATE orders SET id = 3 WHERE id = 1")
	poll.Until(t, "the flow to try again", func() bool { return refusals.Hits() > 2 })
	p.kill("f")
	p.expect("shop.orders", `{"id":1} {"id":1,"total":5}`, `{"id":2} {"id":2,"total":50}`)
	refusals.Remove()
	p.eval("start f\nwait f")
	p.expect("shop.orders", `{"id":2} {"id":2,"total":50}`, `{"id":3} {"id":3,"total":5}`)
}

func TestDebeziumsEventsOfPostgreSQL(t *testing.T) {
	p := newPublished(t, "postgres", "debezium")
	p.shop.exec(`CREATE TABLE t (id int PRIMARY KEY, price numeric(8,2), day date, ms timestamp(3), us timestamp, at timestamptz, doc jsonb);
		INSERT INTO t VALUES (1, 1.5, '1970-01-03', '2018-06-20 15:13:16.945', '2018-06-20 15:13:16.945104', '2018-06-20 17:00+02', '{"a": 1}')`)
	p.eval(`Flow("f").read_from("Shop.t").write_to("Events.t").start()` + "\nwait f")
	for _, change := range []string{"UPDATE t SET price = 2", "DELETE FROM t", "INSERT INTO t (id) VALUES (1)"} {
		p.shop.exec(change)
		p.eval("wait f")
	}
	p.eval("verify f")

	var got []string
	for _, message := range p.kafka.Messages(t, "shop.t") {
		value := "tombstone"
		if message.Value != nil {
			value = regexp.MustCompile(`"ts_ms":\d{13}`).ReplaceAllString(*message.Value, `"ts_ms":0`)
		}
		got = append(got, message.Key+" "+value)
	}
	event := func(op, before, after string) string {
		return fmt.Sprintf(`{"id":1} {"before":%s,"after":%s,"source":{"connector":"tap","name":"shop","ts_ms":0,"snapshot":"%t","db":"Shop","table":"t"},`+
			`"op":%q,"ts_ms":0,"transaction":null}`, before, after, op == "r", op)
	}
	const rest = `"day":2,"ms":1529507596945,"us":1529507596945104,"at":"2018-06-20T15:00:00Z","doc":"{\"a\":1}"}`
	first, second := `{"id":1,"price":"1.50",`+rest, `{"id":1,"price":"2.00",`+rest
	expect.Equal(t, strings.Join(got, "\n"), strings.Join([]string{
		event("r", "null", first), event("u", first, second), event("d", second, "null"), `{"id":1} tombstone`,
		event("c", "null", `{"id":1,"price":null,"day":null,"ms":null,"us":null,"at":null,"doc":null}`),
	}, "\n"))
}

func TestTheEventsOfASummaryNameItsSource(t *testing.T) {
	p := newPublished(t, "sqlite", "debezium")
	p.shop.exec(ordersToChange)
	p.eval(`Flow("f").read_from("Shop.orders").aggregate(total="sum(total)").write_to("Events.sum").start()` + "\nwait f")
	expect.Equal(t, regexp.MustCompile(`"db":[^}]*`).FindString(p.kafka.Replay(t, "shop.sum")[`{"_id":1}`]), `"db":"Shop","table":"orders"`)
}

func TestATopicFollowsAChangedFlowAResetAndARepair(t *testing.T) {
	p := newPublished(t, "sqlite", "json")
	p.shop.exec(ordersToChange)
	c := newCheckout(t, map[string]string{"f.star": `Flow("f").read_from("Shop.orders").filter("total > 0").write_to("Events.orders").save()`})
	p.exits(3, c.plan())
	expect.Equal(t, p.kafka.TopicInfo("shop.orders"), nil)
	p.run(c.apply()...)
	p.eval("wait f")
	id := p.kafka.TopicInfo("shop.orders").TopicID

	c.edit("f.star", "> 0", "> 10")
	p.run(c.apply()...)
	p.eval("wait f")
	p.expect("shop.orders", `{"id":2} {"id":2,"total":50}`)

	c.edit("f.star", `"Events.orders"`, `"Events.orders", pk=["total"]`)
	p.exits(3, c.plan(), `write every row under the key ["total"]`)
	p.run(c.apply()...)
	p.eval("wait f\nstop f")
	p.expect("shop.orders", `{"total":50} {"id":2,"total":50}`)

	p.eval("reset f")
	p.shop.exec("UPDATE orders SET total = 60 WHERE id = 2")
	p.eval("start f\nwait f\nverify f")
	p.expect("shop.orders", `{"total":60} {"id":2,"total":60}`)

	p.eval("stop f")
	p.kafka.Kcat(t, `{"total":60}|{"id":7,"total":60}`+"\njunk|{}\n", "-P", "-t", "shop.orders", "-K", "|", "-X", "partitioner=murmur2")
	p.exits(1, []string{"-e", "verify f"}, "1 extra", "1 different")
	p.eval("start f\nverify f --repair\nwait f")
	p.expect("shop.orders", `{"total":60} {"id":2,"total":60}`)
	expect.Equal(t, p.kafka.TopicInfo("shop.orders").TopicID, id)
}

func TestTopicsHoldSummariesAndHistory(t *testing.T) {
	p := newPublished(t, "sqlite", "json")
	p.shop.exec(ordersToChange)
	p.eval(`Flow("sum").read_from("Shop.orders").aggregate(total="sum(total)").write_to("Events.sum").start()
Flow("versions").read_from("Shop.orders").write_to("Events.versions", mode="history").start()
Flow("changes").read_from("Shop.orders").write_to("Events.changes", mode="changes").start()
wait versions
wait changes`)
	p.shop.exec("UPDATE orders SET total = 6 WHERE id = 1")
	p.eval("wait sum\nwait versions\nwait changes\nverify sum\nverify versions\nverify changes")
	expect.Printed(t, slices.Collect(maps.Values(p.kafka.Replay(t, "shop.sum"))), `[{"_id":1,"total":56}]`)
	expect.Equal(t, len(p.kafka.Replay(t, "shop.versions")), 3)
	var order []string
	for _, message := range p.kafka.Messages(t, "shop.changes") {
		order = append(order, fmt.Sprint(message.Partition, message.Key))
	}
	expect.Printed(t, order, `[0{"_sequence":1} 0{"_sequence":2} 0{"_sequence":3}]`)
}

func TestMixedIDsKeepTheirOwnMessagesThroughAReset(t *testing.T) {
	p := newPublished(t, "mongodb", "json")
	const hex = "65a000000000000000000001"
	p.shop.command(`{"insert": "t", "documents": [{"_id": 1}, {"_id": "` + hex + `"}, {"_id": {"$oid": "` + hex + `"}}, {"_id": {"$date": "2024-01-01T00:00:00Z"}}]}`)
	p.eval(`Flow("f").read_from("Shop.t").write_to("Events.t").write_to("Events.versions", mode="history").start()` + "\nwait f\nstop f\nreset f")
	p.shop.command(`{"delete": "t", "deletes": [{"q": {"_id": {"$type": "date"}}, "limit": 0}]}`)
	p.eval("start f\nwait f\nverify f")
	p.expect("shop.t", `{"_id":"`+hex+`"} {"_id":"`+hex+`"}`, `{"_id":1} {"_id":1}`, `{"_id":{"$objectid":"`+hex+`"}} {"_id":"`+hex+`"}`)
	versions := strings.Join(slices.Collect(maps.Values(p.kafka.Replay(t, "shop.versions"))), "\n")
	expect.Printed(t, []int{strings.Count(versions, `"_valid_to":null`), strings.Count(versions, `"_valid_to":"`)}, "[3 1]")
}

func TestATopicFollowsDDL(t *testing.T) {
	p := newPublished(t, "mysql", "json")
	p.shop.exec(ordersToChange)
	p.eval(`Flow("f").read_from(Source("Shop.orders").enableDDL()).write_to("Events.orders").start()` + "\nwait f")
	for _, step := range [][2]string{
		{"ADD note TEXT", `,"total":5,"note":null`}, {"RENAME COLUMN total TO amount", `,"amount":5,"note":null`}, {"DROP amount", `,"note":null`},
	} {
		p.shop.exec("ALTER TABLE orders " + step[0])
		p.eval("wait f\nverify f")
		expect.Equal(t, p.kafka.Replay(t, "shop.orders")[`{"id":1}`], `{"id":1`+step[1]+"}")
	}
	p.shop.exec("TRUNCATE orders")
	p.eval("wait f")
	p.expect("shop.orders")
}

func TestAnOversizedMessageIsSetAside(t *testing.T) {
	p := newPublished(t, "sqlite", "json")
	expect.NoError(t, p.kafka.CreateTopic("shop.t", 1, map[string]string{"cleanup.policy": "compact", "max.message.bytes": "1000"}))
	p.shop.exec("CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT); INSERT INTO t VALUES (1, 'a'), (2, hex(randomblob(1000)))")
	p.eval(`Flow("f").read_from("Shop.t").write_to("Events.t").skip_error_event_by_limit(1).start()` + "\nwait f")
	p.exits(0, []string{"-e", "errors f"}, "topic shop.t takes 1000")
	p.expect("shop.t", `{"id":1} {"id":1,"v":"a"}`)
	p.shop.exec("UPDATE t SET v = 'b' WHERE id = 2")
	p.eval("wait f")
	p.expect("shop.t", `{"id":1} {"id":1,"v":"a"}`, `{"id":2} {"id":2,"v":"b"}`)
}

func TestSaveExplainsWhatKafkaRefuses(t *testing.T) {
	p := newPublished(t, "sqlite", "json")
	p.shop.exec(ordersToChange)
	reads := kfake.ACL{Resource: kmsg.ACLResourceTypeTopic, Name: "t", Pattern: kmsg.ACLResourcePatternTypeLiteral, Operation: kmsg.ACLOperationRead, Allow: true}
	guarded := testserver.Kafka(t, kfake.EnableSASL(), kfake.EnableACLs(), kfake.SeedTopics(1, "t"), kfake.User("SCRAM-SHA-512", "tap", "s3cret", reads))
	guarded.Options["username"], guarded.Options["password"] = "tap", "s3cret?"
	if complaint := p.fails(declare("kafka", "Guarded", guarded.Options), "password"); strings.Contains(complaint, "s3cret") {
		t.Errorf("the error has the password: %s", complaint)
	}
	guarded.Options["password"] = "s3cret"
	p.eval(declare("kafka", "Guarded", guarded.Options))
	p.fails(`Flow("f").read_from("Shop.orders").write_to("Guarded.t").save()`, "lacks WRITE and DESCRIBE_CONFIGS on topic t", "kafka-acls.sh")
	guarded.Close()
	p.fails(declare("kafka", "Stopped", guarded.Options), "connection refused", "check brokers")
}
