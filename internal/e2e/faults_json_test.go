package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"tap/connectors"
	"tap/internal/expect"
	"tap/internal/testserver"
)

// jsonStore is a private server that holds the nested view as JSON: a search index, a topic or a cache.
type jsonStore struct {
	kind    string
	options connectors.Options
	link    link
	// write matches a message that writes rows, and keyFormat spells the key of an order's id.
	write, keyFormat string
	// read gives the text at each key, with the server's own client.
	read func() map[string]string
	// restarts are the ways in which the server goes down and comes back.
	restarts []fault
	// others are the faults that only this kind of server has.
	others []fault
}

func TestFaultsLeaveTheViewRightInOpenSearch(t *testing.T) {
	t.Parallel()
	server := testserver.PrivateOpenSearch(t)
	l := newLink(t, "OpenSearch", strings.TrimPrefix(server.URL, "http://"))
	endureIn(t, jsonStore{
		kind: "opensearch", options: connectors.Options{"url": "http://" + l.Listen}, link: l, write: "/_bulk", keyFormat: "%s",
		read: func() map[string]string {
			searched := server.Documents(t, "order_view")
			server.Do(t, "POST /order_view/_refresh", "")
			if !maps.Equal(server.Documents(t, "order_view"), searched) {
				t.Fatal("the index has changes that searches did not see")
			}
			return searched
		},
		restarts: []fault{
			{"a crash", func() { server.Crash(t)() }},
			{"a restart", func() { server.Restart(t) }},
		},
	})
}

func TestFaultsLeaveTheViewRightInValkey(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	server := testserver.PrivateValkey(t, "--dir", folder)
	l := newLink(t, "Valkey", server.Address)
	endureIn(t, jsonStore{
		kind: "valkey", options: connectors.Options{"url": "redis://" + l.Listen}, link: l, write: "MSET", keyFormat: "order_view:%s",
		read: func() map[string]string {
			server.Do(t, "SAVE") // which the traffic then outdates
			return server.Strings(t, "")
		},
		restarts: []fault{
			{"a crash back to a snapshot", func() { server.Restart(t) }},
			{"a crash with no snapshot", func() {
				expect.NoError(t, os.RemoveAll(filepath.Join(folder, "dump.rdb")))
				server.Restart(t)
			}},
		},
		others: []fault{{"a flush", func() { server.Do(t, "FLUSHALL") }}},
	})
}

func TestFaultsLeaveTheViewRightInAReplayOfKafka(t *testing.T) {
	t.Parallel()
	var l link
	listenBehindLink := func(network, address string) (net.Listener, error) {
		if l.Proxy == nil {
			l = newLink(t, "Kafka", address)
		}
		listener, err := net.Listen(network, address)
		return advertising{listener, l.Listen}, err
	}
	broker := testserver.Kafka(t, kfake.DataDir(t.TempDir()), kfake.ListenFn(listenBehindLink))
	endureIn(t, jsonStore{
		kind: "kafka", options: connectors.Options{"brokers": l.Listen}, link: l, write: produceRequest, keyFormat: `{"order_id":%s}`,
		read: func() map[string]string { return broker.Replay(t, "order_view") },
		restarts: []fault{{"a restart", func() {
			broker.Close()
			broker.Start(t)
		}}},
		others: []fault{{"a compaction", func() { broker.Compact() }}},
	})
}

// produceRequest matches the header of one: the API key 0, a version, a correlation id and the client's name.
const produceRequest = `(?s)\x00\x00\x00[\x03-\x1f].{4}\x00\x03tap`

// advertising makes a broker give its clients another address than its own.
type advertising struct {
	net.Listener
	address string
}

func (l advertising) Addr() net.Addr {
	return net.TCPAddrFromAddrPort(netip.MustParseAddrPort(l.address))
}

// endureIn keeps the view in a store through each fault once, and then through kills with a restart after each round.
func endureIn(t *testing.T, store jsonStore) {
	t.Logf("seed %d", *faultSeed)
	a := &arena{shop: newDatabase(t, "mysql")}
	view := a.startView(t, *faultSeed, declare(store.kind, "Views", store.options), store.link)
	view.write, view.takesLateWrites = store.write, store.kind == "kafka"
	view.compare = func() { expectRows(t, store.rows(t), store.keyed(orderView(a.shop))) }
	a.check()
	a.keepWriting(trafficPace, a.traffic.Step)

	lateWrite := fault{"a write that arrives after a kill", func() { a.deliverAWriteAfterAKill(view) }}
	faults, kills := slices.Concat(store.restarts, store.others, []fault{lateWrite}), 10
	if *faultKills >= soakKills {
		faults, kills = append(faults, a.slowFaults(view)...), *faultKills/5 // each round restarts the server, which is slow
	}
	a.causeEach(faults)
	a.killInRounds(kills, func(round int) {
		if *faultKills >= soakKills {
			restarts := a.restartsOf(view, store.restarts)
			a.cause(restarts[round%len(restarts)])
			a.cause(faults[a.random.IntN(len(faults))])
		}
	})
}

func (a *arena) slowFaults(v *victim) []fault {
	return []fault{
		{"a kill before a write arrives", a.killBeforeAWriteArrives},
		{"a late write", func() { a.deliverAWriteLate(v) }},
		{"a cut", func() { a.outage(v.target.cut()) }},
		{"lost answers", func() { a.outage(v.target.swallow("downstream")) }},
		{"kills through a load that first clears its target", func() { a.killThroughAClearing(v) }},
	}
}

// restartsOf has each restart of a flow's target fall into a load, and between a kill and the next start.
func (a *arena) restartsOf(v *victim, restarts []fault) (faults []fault) {
	for _, restart := range restarts {
		faults = append(faults, fault{restart.name + " in a load", func() {
			a.reset(v)
			a.trim()
			a.start(v)
			a.pass(5)
			restart.cause()
			a.awaitStage(v, a.logPath(v), inCDC)
		}}, fault{restart.name + " after a kill", func() {
			a.killAfter(v, func() {})
			restart.cause()
			a.start(v)
		}})
	}
	return faults
}

// killThroughAClearing makes OpenSearch build a new index, and Kafka take a tombstone for each key.
func (a *arena) killThroughAClearing(v *victim) {
	usual := orderViewFlow(a.t, ordersInSmallChunks)
	a.eval("stop order_view\nreset order_view\n" + strings.Replace(usual, `"Views.order_view"`, `Sink("Views.order_view").clean_data()`, 1))
	a.killThroughALoad(v)
	a.quietly(a.check)
	a.eval("stop order_view\nreset order_view\n" + usual + "start order_view")
}

// storedAt is the field in which a row is compared with its key.
const storedAt = "stored at"

var isoMoment = regexp.MustCompile(`("\d{4}-\d\d-\d\d)T(\d\d:)`)

func (s jsonStore) rows(t testing.TB) (rows []row) {
	for key, text := range s.read() {
		decoder := json.NewDecoder(strings.NewReader(isoMoment.ReplaceAllString(text, "$1 $2")))
		decoder.UseNumber()
		r := row{storedAt: key}
		expect.NoError(t, decoder.Decode(&r))
		rows = append(rows, plain(r).(row))
	}
	return rows
}

func (s jsonStore) keyed(orders []row) []row {
	for _, order := range orders {
		order[storedAt] = fmt.Sprintf(s.keyFormat, order["order_id"])
	}
	return orders
}
