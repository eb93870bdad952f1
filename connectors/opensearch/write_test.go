package opensearch_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"tap/connectors"
	"tap/internal/expect"
	"tap/internal/poll"
	"tap/internal/testserver"
)

func sized(id, bytes int) string {
	return fmt.Sprintf(`{"id":%d,"v":"%s"}`, id, strings.Repeat("A", bytes))
}

func manySized(count, bytes int) (documents []string) {
	for id := range count {
		documents = append(documents, sized(id, bytes))
	}
	return documents
}

// bytesSpec is for large values, which the server then does not analyse.
func bytesSpec() connectors.TargetSpec { return specOf(column("v", connectors.KindBytes)) }

func TestEachItemHasItsOwnResult(t *testing.T) {
	f := newFixture(t)
	target := f.open(f.epoch(1), specOf(column("n", connectors.KindInt)))
	f.write(target, `{"id":1,"n":1}`, `{"id":2,"n":2}`)
	// Another writer has left a version above any of the flow's.
	f.ask("PUT /@t/_doc/6?version_type=external&version=4000000000000000000", `{"id":6,"n":0}`)

	rejections, err := target.Write(f.ctx, f.writesOf(`{"id":1}`, `{"id":2,"n":"two"}`, `{"id":3,"n":3}`, `{"id":99}`, `{"id":5,"n":5.5}`, `{"id":6,"n":6}`))
	expect.NoError(t, err)
	expect.Equal(t, len(rejections), 2)
	for i, index := range []int{1, 4} {
		expect.Equal(t, rejections[i].Index, index)
		expect.Error(t, rejections[i].Cause, "field [n] of type [long]", "index template for "+f.Prefix+"tap-t-*")
	}
	f.expectFound(`{"id":2,"n":2}`, `{"id":3,"n":3}`, `{"id":6,"n":6}`)
}

func TestAnAnswerThatLacksItemsIsNoSuccess(t *testing.T) {
	var isCut atomic.Bool
	f := newFixture(t).behind(func(w http.ResponseWriter, r *http.Request, _ []byte) bool {
		if !isCut.Load() || !isBulk(r) {
			return false
		}
		fmt.Fprint(w, `{"items":[{"index":{"status":201}}]}`)
		return true
	})
	target := f.open(f.connect(), textSpec())
	isCut.Store(true)
	_, err := target.Write(f.ctx, f.writesOf(manySized(2, 4)...))
	expect.Error(t, err, "1 of 2 writes")
	expect.Equal(t, connectors.IsTransient(err), true)
}

func TestABlockedOrClosedIndexRejectsNoRow(t *testing.T) {
	f := newFixture(t)
	conn := f.connect()
	target := f.open(conn, textSpec())
	// The second is the block of a full disk, whose status is 429.
	for _, block := range []string{"write", "read_only_allow_delete"} {
		f.ask("PUT /@t/_settings", `{"index.blocks.`+block+`": true}`)
		rejections, err := target.Write(f.ctx, f.writesOf(sized(1, 1)))
		expect.Error(t, err, "cluster_block_exception", "remove the index's block")
		expect.Equal(t, connectors.IsTransient(err) && rejections == nil, true)
		f.ask("PUT /@t/_settings", `{"index.blocks.`+block+`": null}`)
	}
	f.ask("POST /@t/_close", "")
	_, err := target.Write(f.ctx, f.writesOf(sized(1, 1)))
	expect.Error(t, err, "open the index")
	expect.Error(t, f.check(conn, textSpec()), "open the index")
}

func TestRequestsAreSizedInBytes(t *testing.T) {
	var largest, requests atomic.Int64
	f := newFixture(t).behind(func(_ http.ResponseWriter, r *http.Request, body []byte) bool {
		if isBulk(r) {
			largest.Store(max(largest.Load(), int64(len(body))))
			requests.Add(1)
		}
		return false
	})
	target := f.open(f.epoch(1), bytesSpec())
	requests.Store(0)
	f.write(target, manySized(3000, 4)...)
	expect.Equal(t, requests.Swap(0), 1)
	f.write(target, manySized(5, 2<<20)...)
	expect.Equal(t, requests.Load(), 3)
	expect.Equal(t, largest.Load() <= 5<<20, true)
	f.expectMatches(`{"match_all":{}}`, 3000)
}

func TestASmallServer(t *testing.T) {
	t.Parallel()
	server := testserver.PrivateOpenSearch(t, "http.max_content_length=200kb", "thread_pool.write.size=1", "thread_pool.write.queue_size=1")
	part := func(t *testing.T, prefix string) fixture {
		return fixtureOn(t, &testserver.OpenSearchServer{URL: server.URL, Prefix: prefix})
	}
	t.Run("GetsSmallerRequestsAndRefusesOnlyTheHugeDocument", func(t *testing.T) {
		f := part(t, "sized_")
		documents := manySized(150, 40_000)
		documents[70] = sized(70, 6<<20)
		rejections, err := f.open(f.connect(), bytesSpec()).Write(f.ctx, f.writesOf(documents...))
		expect.NoError(t, err)
		expect.Equal(t, len(rejections), 1)
		expect.Equal(t, rejections[0].Index, 70)
		expect.Error(t, rejections[0].Cause, "http.max_content_length")
		f.expectMatches(`{"match_all":{}}`, 149)
	})
	t.Run("GetsAgainTheItemsThatItsQueueHadNoRoomFor", func(t *testing.T) {
		f := part(t, "queued_")
		f.ask("PUT /@t", `{"settings":{"number_of_shards":4}}`)
		target := f.open(f.epoch(1), textSpec())
		waits := f.listen()
		var group errgroup.Group
		for writes := range slices.Chunk(f.writesOf(manySized(400, 4)...), 100) {
			group.Go(func() error {
				rejections, err := target.Write(f.ctx, writes)
				if rejections != nil {
					return rejections[0].Cause
				}
				return err
			})
		}
		expect.NoError(t, group.Wait())
		expect.Equal(t, waits.mention("rejected_execution_exception"), true)
		f.expectMatches(`{"match_all":{}}`, 400)
	})
	t.Run("IsWaitedForWhileItRefusesWholeRequests", func(t *testing.T) {
		f := part(t, "broken_")
		target := f.open(f.connect(), bytesSpec())
		const limit = `{"transient":{"network.breaker.inflight_requests.limit":%s}}`
		f.ask("PUT /_cluster/settings", fmt.Sprintf(limit, `"10kb"`))
		waits, writes := f.listen(), f.writesOf(manySized(3, 40_000)...)
		var group errgroup.Group
		group.Go(func() error {
			_, err := target.Write(f.ctx, writes)
			return err
		})
		poll.Until(t, "the writer to back off", func() bool { return waits.mention("circuit_breaking_exception") })
		f.ask("PUT /_cluster/settings", fmt.Sprintf(limit, "null"))
		expect.NoError(t, group.Wait())
		f.expectMatches(`{"match_all":{}}`, 3)
	})
}

// waitLog has the causes that calls have given for waiting.
type waitLog struct {
	sync.Mutex
	causes string
}

func (f *fixture) listen() *waitLog {
	log := new(waitLog)
	f.ctx = connectors.WithWaitListener(f.ctx, func(cause string) func() {
		log.Lock()
		defer log.Unlock()
		log.causes += cause
		return func() {}
	})
	return log
}

func (l *waitLog) mention(text string) bool {
	l.Lock()
	defer l.Unlock()
	return strings.Contains(l.causes, text)
}

// The held request is sent to the table itself, like one that had passed its alias before that was removed.
func TestAWriteThatIsAlreadyInsideTheServerLoses(t *testing.T) {
	for _, shared := range []bool{false, true} {
		t.Run(fmt.Sprint("shared=", shared), func(t *testing.T) {
			f := newFixture(t)
			var holds atomic.Bool
			held := make(chan string, 1)
			slow := f.behind(func(w http.ResponseWriter, r *http.Request, body []byte) bool {
				if !holds.Load() || !isBulk(r) {
					return false
				}
				held <- string(body)
				w.WriteHeader(http.StatusGatewayTimeout)
				return true
			})
			spec := textSpec()
			spec.Shared = shared
			earlier := slow.open(slow.epoch(1), spec)
			f.write(earlier, `{"id":1,"v":"old"}`, `{"id":2,"v":"old"}`, `{"id":3,"v":"old"}`)
			holds.Store(true)
			_, err := earlier.Write(f.ctx, f.writesOf(`{"id":1,"v":"late"}`, `{"id":2,"v":"late"}`, `{"id":3}`, `{"id":4,"v":"late"}`))
			expect.Equal(t, connectors.IsTransient(err), true)

			f.write(f.open(f.epoch(2), spec), `{"id":1,"v":"new"}`, `{"id":2}`, `{"id":3,"v":"new"}`, `{"id":4}`)
			answer := f.ask("POST /@t/_bulk", <-held)
			expect.Equal(t, strings.Count(answer, "version_conflict_engine_exception"), 4)
			f.expectFound(`{"id":1,"v":"new"}`, `{"id":3,"v":"new"}`)
		})
	}
}

func TestAWriteCreatesNoIndexInPlaceOfOneThatWasDeleted(t *testing.T) {
	f := newFixture(t)
	target := f.open(f.connect(), textSpec())
	f.Drop(t, "t")
	for _, documents := range [][]string{{`{"id":1}`}, {sized(1, 1)}, {sized(1, 1), `{"id":2}`}, {`{"id":2}`, sized(1, 1)}} {
		_, err := target.Write(f.ctx, f.writesOf(documents...))
		expect.Error(t, err, "has been removed")
	}
	expect.Equal(t, f.ask("GET /@*/_alias", ""), "{}")
}
