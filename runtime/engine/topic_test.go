package engine_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tap/connectors"
	"tap/connectors/kafka"
	"tap/internal/expect"
	"tap/internal/testserver"
	"tap/runtime/graph"
)

const threeCodes = "CREATE TABLE t (id INTEGER PRIMARY KEY, code TEXT NOT NULL, v INTEGER); INSERT INTO t VALUES (1, 'a', 1), (2, 'b', 1), (3, 'c', 1)"

// topicRig writes to Kafka.
type topicRig struct {
	*rig
	*testserver.KafkaCluster
	// seen counts the messages that have been compared.
	seen int
}

func newTopicRig(t *testing.T, format string, steps ...graph.Step) *topicRig {
	r := &topicRig{KafkaCluster: testserver.Kafka(t, kfake.DefaultNumPartitions(1)), rig: newRig(t, threeCodes, steps...)}
	r.dial = func(ctx context.Context) (connectors.Conn, error) {
		return kafka.Driver().Connect(ctx, connectors.Config{Options: connectors.Options{"brokers": r.Brokers, "format": format}, Log: slog.New(slog.DiscardHandler)})
	}
	return r
}

func (r *topicRig) expectKeys(want string) {
	r.t.Helper()
	r.wait()
	expect.Equal(r.t, strings.Join(slices.Sorted(maps.Keys(r.Replay(r.t, "out"))), " "), want)
}

// expectNext compares some fields of the messages since the last call.
func (r *topicRig) expectNext(fields string, want ...string) {
	r.t.Helper()
	r.wait()
	var got []string
	for _, message := range r.Messages(r.t, "out")[r.seen:] {
		r.seen++
		if message.Value == nil {
			got = append(got, "tombstone")
			continue
		}
		var value map[string]json.RawMessage
		r.must(json.Unmarshal([]byte(*message.Value), &value))
		var parts []string
		for field := range strings.FieldsSeq(fields) {
			parts = append(parts, string(value[field]))
		}
		got = append(got, strings.ReplaceAll(strings.Join(parts, " "), `"`, ""))
	}
	expect.Equal(r.t, strings.Join(got, "\n"), strings.Join(want, "\n"))
}

func TestKeysThatAreGoneGetTombstones(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"json", "debezium"} {
		for _, theirs := range []string{"", "theirs "} {
			t.Run(format+" "+theirs, func(t *testing.T) {
				t.Parallel()
				r := newTopicRig(t, format, read("t"), write("out"))
				if theirs != "" {
					r.must(r.CreateTopic("out", 3, nil))
					r.Kcat(t, "theirs|{}\n", "-P", "-t", "out", "-K", "|")
				}
				r.expectKeys(theirs + `{"id":1} {"id":2} {"id":3}`)
				r.change("UPDATE t SET id = 4 WHERE id = 1")
				r.expectKeys(theirs + `{"id":2} {"id":3} {"id":4}`)
				r.change(swapped("t", "id INTEGER PRIMARY KEY, code TEXT NOT NULL, v INTEGER", "VALUES (3, 'c', 1), (5, 'e', 1), (6, 'f', 1)"))
				r.expectKeys(theirs + `{"id":3} {"id":5} {"id":6}`)

				// The broker stores a row, but the flow fails before it hears so, and the row is gone before its next start.
				r.failAfterProducing()
				r.change("INSERT INTO t VALUES (7, 'g', 1)")
				expect.Error(t, r.tryWait(), "POLICY_VIOLATION")
				expect.Equal(t, r.Replay(t, "out")[`{"id":7}`] != "", true)
				r.change("DELETE FROM t WHERE id IN (3, 7)")
				r.reset()
				r.expectKeys(theirs + `{"id":5} {"id":6}`)

				r.reset()
				r.flow.Steps[1] = write("out", "code")
				r.expectKeys(theirs + `{"code":"e"} {"code":"f"}`)
				r.revise(read("t"), write("out", "v", "id"))
				r.expectKeys(theirs + `{"id":5,"v":1} {"id":6,"v":1}`)

				r.reset()
				r.flow.Steps[1].Write.Existing = graph.CleanData
				r.expectKeys(`{"id":5,"v":1} {"id":6,"v":1}`)
			})
		}
	}
}

// failAfterProducing has the next request stored and answered with a timeout, and its retry refused for good.
func (r *topicRig) failAfterProducing() {
	requests := 0
	r.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.RequestTimedOut})
	r.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if requests++; requests == 1 {
			return nil, nil, false
		}
		response := request.ResponseKind().(*kmsg.ProduceResponse)
		topic := request.(*kmsg.ProduceRequest).Topics[0]
		response.Topics = []kmsg.ProduceResponseTopic{{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: []kmsg.ProduceResponseTopicPartition{
			{Partition: topic.Partitions[0].Partition, ErrorCode: kerr.PolicyViolation.Code},
		}}}
		return response, nil, true
	})
}

func TestEventsSayWhatHappensToTheTopicsRows(t *testing.T) {
	t.Parallel()
	const fields = "op before after"
	r := newTopicRig(t, "debezium", read("t"), filter("v > 0 AND id < 3"), exclude("code"), write("out"))
	r.expectNext(fields, "r null {id:1,v:1}", "r null {id:2,v:1}")
	r.change("UPDATE t SET v = 2 WHERE id <> 2")
	r.expectNext(fields, "u {id:1,v:1} {id:1,v:2}")
	r.must(r.stop())
	r.change("UPDATE t SET v = 0 WHERE id = 1")
	r.expectNext(fields, "d {id:1,v:2} null", "tombstone")
	r.change("UPDATE t SET v = 3 WHERE id = 1")
	r.expectNext(fields, "c null {id:1,v:3}")
	if last := r.Replay(t, "out")[`{"id":1}`]; !strings.Contains(last, `"snapshot":"false","db":"Src","table":"t"}`) {
		t.Errorf("the event is %s", last)
	}
	r.change(swapped("t", "id INTEGER PRIMARY KEY, code TEXT NOT NULL, v INTEGER", "VALUES (1, 'a', 4)"))
	r.expectNext(fields, "u {id:1,v:3} {id:1,v:4}", "d {id:2,v:1} null", "tombstone")
}

func TestEventsOfASummaryWithANullGroup(t *testing.T) {
	t.Parallel()
	const fields = "op before after"
	r := newTopicRig(t, "debezium", slices.Concat([]graph.Step{read("t")}, countedBy("v"), []graph.Step{write("out")})...)
	r.expectNext(fields, "c null {v:1,rows:3}")
	r.change("UPDATE t SET v = NULL")
	r.expectKeys(`{"v":null}`)
	r.seen = len(r.Messages(t, "out"))
	r.must(r.stop())
	r.change("DELETE FROM t WHERE id = 1")
	r.change("DELETE FROM t WHERE id = 2")
	r.expectNext(fields, "u {v:null,rows:3} {v:null,rows:1}")
}

func TestJournalsInATopic(t *testing.T) {
	t.Parallel()
	for mode, c := range map[graph.WriteMode]struct {
		fields string
		want   string
	}{
		graph.ModeChanges: {"_op id v", "[delete 2  read 1 1 read 2 1 read 3 1 update 1 2 update 3 5]"},
		graph.ModeHistory: {"id v", "[1 1 ended 1 2 2 1 ended 3 1 ended 3 5]"},
	} {
		t.Run(fmt.Sprint(mode), func(t *testing.T) {
			t.Parallel()
			r := newTopicRig(t, "json", read("t"), writeAs(mode))
			r.commit("UPDATE t SET v = 2 WHERE id = 1", "DELETE FROM t WHERE id = 2")
			r.wait()
			r.reset()
			r.commit("UPDATE t SET v = 5 WHERE id = 3")
			r.wait()
			var got []string
			for _, text := range r.Replay(t, "out") {
				v, err := connectors.ParseJSON(text)
				r.must(err)
				var parts []string
				for field := range strings.FieldsSeq(c.fields) {
					parts = append(parts, strings.TrimSuffix(v.Object().Get(field).String(), "null"))
				}
				if !v.Object().Get(connectors.ValidToField).IsNull() {
					parts = append(parts, "ended")
				}
				got = append(got, strings.Join(parts, " "))
			}
			slices.Sort(got)
			expect.Printed(t, got, c.want)
		})
	}
}

func TestAFlowStopsIfItsTopicIsReplaced(t *testing.T) {
	t.Parallel()
	r := newTopicRig(t, "json", read("t"), write("out"))
	r.wait()
	r.must(errors.Join(r.stop(), r.DeleteTopic("out"), r.CreateTopic("out", 1, nil)))
	r.Kcat(t, "theirs|{}\n", "-P", "-t", "out", "-K", "|")
	r.expectFailure("reset")
	r.reset()
	r.expectKeys(`theirs {"id":1} {"id":2} {"id":3}`)
}

func TestARunningFlowStopsIfItsTopicIsDeleted(t *testing.T) {
	t.Parallel()
	r := newTopicRig(t, "json", read("t"), write("out"))
	r.wait()
	r.must(r.DeleteTopic("out"))
	r.expectFailure("dropped or replaced", "reset")
}

func TestAPurgedTopicIsLoadedAgain(t *testing.T) {
	t.Parallel()
	const all = `{"id":1} {"id":2} {"id":3}`
	r := newTopicRig(t, "json", read("t"), write("out"))
	r.expectKeys(all)
	r.must(r.DeleteRecords("out", 0, 3))
	r.expectKeys(all)
	r.must(errors.Join(r.stop(), r.DeleteRecords("out", 0, 6)))
	r.expectKeys(all)
	r.must(r.stop())
	r.expectKeys(all)
	expect.Equal(t, r.PartitionInfo("out", 0).HighWatermark, 9)
}

func TestATopicThatHasLostItsLatestMessagesIsLoadedAgain(t *testing.T) {
	t.Parallel()
	data, backup := t.TempDir(), t.TempDir()
	r := newTopicRig(t, "json", read("t"), write("out"))
	serve := func(dir string) {
		r.KafkaCluster = testserver.Kafka(t, kfake.DataDir(dir), kfake.DefaultNumPartitions(1))
	}
	shutDown := func() {
		r.wait()
		r.must(r.stop())
		r.Close()
	}
	serve(data)
	shutDown()
	r.must(os.CopyFS(backup, os.DirFS(data)))
	serve(data)
	r.change("UPDATE t SET id = 4 WHERE id = 1")
	shutDown()
	serve(backup)
	r.expectKeys(`{"id":2} {"id":3} {"id":4}`)
}

func TestOnlyAnOwnedTopicIsLoadedAgainAfterAMessageFromElsewhere(t *testing.T) {
	t.Parallel()
	for shared, want := range map[bool]string{false: `{"id":1} {"id":2}`, true: `{"id":1} {"id":2} {"id":3}`} {
		r := newTopicRig(t, "json", read("t"), write("out"))
		if shared {
			r.must(r.CreateTopic("out", 1, map[string]string{"cleanup.policy": "compact"}))
		}
		r.wait()
		r.change("DELETE FROM t WHERE id = 3")
		r.wait()
		r.Kcat(t, `{"id":3}|{"id":3,"code":"c","v":1}`+"\n", "-P", "-t", "out", "-K", "|")
		r.expectKeys(want)
		end := r.PartitionInfo("out", 0).HighWatermark
		r.must(r.stop())
		r.expectKeys(want)
		expect.Equal(t, r.PartitionInfo("out", 0).HighWatermark, end)
	}
}

func TestATopicThatBecomesSharedStillGetsTombstones(t *testing.T) {
	t.Parallel()
	r := newTopicRig(t, "json", read("t"), write("out"))
	r.wait()
	r.must(r.stop())
	r.flow.Steps[1].Write.Shared = true
	r.wait()
	r.change("DELETE FROM t WHERE id = 1")
	r.expectKeys(`{"id":2} {"id":3}`)
}

func TestAHistoryInATopicEndsVersionsAfterAReset(t *testing.T) {
	t.Parallel()
	r := newTopicRig(t, "json", read("t"), writeAs(graph.ModeHistory))
	r.wait()
	r.reset()
	r.change("DELETE FROM t WHERE id > 1")
	r.wait()
	versions := strings.Join(slices.Collect(maps.Values(r.Replay(t, "out"))), "\n")
	expect.Printed(t, []int{strings.Count(versions, `"_valid_to":null`), strings.Count(versions, `"_valid_to":"`)}, "[1 2]")
}
