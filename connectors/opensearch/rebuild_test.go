package opensearch_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
)

const oldRow, newRow = `{"id":1,"v":1}`, `{"id":2,"v":"two"}`

func (f fixture) rebuild(epoch int64) error {
	conn, err := f.try()
	if err != nil {
		return err
	}
	lease, err := conn.Lease(f.ctx, "flow")
	if err != nil {
		return err
	}
	if err := conn.SwapLease(f.ctx, "flow", lease, connectors.Lease{Epoch: epoch, Nonce: "A"}); err != nil {
		return err
	}
	if _, err := conn.Rebuild(f.ctx, textSpec()); err != nil {
		return err
	}
	target, err := conn.OpenTarget(f.ctx, textSpec())
	if err != nil {
		return err
	}
	if _, err := target.Write(f.ctx, f.writesOf(newRow)); err != nil {
		return err
	}
	return connectors.Finish(f.ctx, target)
}

// The first try dies at its first change, the next one at its second, and so on.
func TestSearchesSeeTheOldRowsWhereverARebuildDies(t *testing.T) {
	f := newFixture(t)
	f.write(f.open(f.epoch(1), specOf(column("v", connectors.KindInt))), oldRow)
	f.ask("PUT /@tap-t-*/_alias/@theirs", `{"filter":{"term":{"id":2}}}`)
	var allowed atomic.Int64
	dying := f.behind(func(w http.ResponseWriter, r *http.Request, _ []byte) bool {
		if r.Method == http.MethodGet || allowed.Add(-1) >= 0 {
			return false
		}
		w.WriteHeader(http.StatusBadGateway)
		return true
	})
	for try := int64(0); ; try++ {
		allowed.Store(try)
		err := dying.rebuild(2 + try)
		if err == nil {
			break
		}
		expect.Error(t, err, "502")
		f.expectFound(oldRow)
	}
	expect.Equal(t, len(f.searched(t, "theirs")), 1)
	f.expectFound(newRow)
	expect.Equal(t, f.indexes(), 1)
	expect.Equal(t, strings.Contains(f.ask("GET /_alias/@theirs", ""), "filter"), true)
}

func TestARequestForAnIndexThatArrivesLateReplacesNothing(t *testing.T) {
	f := newFixture(t)
	held := make(chan [2]string, 1)
	slow := f.behind(func(w http.ResponseWriter, r *http.Request, body []byte) bool {
		if !strings.Contains(string(body), `"_meta"`) {
			return false
		}
		held <- [2]string{"PUT " + r.URL.Path, string(body)}
		w.WriteHeader(http.StatusGatewayTimeout)
		return true
	})
	for epoch := int64(1); epoch < 4; epoch += 2 { // a first load, and a rebuild
		expect.Error(t, slow.rebuild(epoch), "504")
		conn := f.epoch(epoch + 1)
		_, err := conn.Rebuild(f.ctx, textSpec())
		expect.NoError(t, err)
		target := f.open(conn, textSpec())
		f.write(target, newRow)
		late := <-held
		_, err = f.Try(late[0], late[1])
		expect.Error(t, err, "more than one write index")
		expect.NoError(t, connectors.Finish(f.ctx, target))
		f.expectFound(newRow)
	}
}

func TestADroppedTableIsSearchedUntilItIsLoadedAgain(t *testing.T) {
	f := newFixture(t)
	f.ask("PUT /@t/_doc/1", oldRow)
	conn := f.epoch(1)
	expect.NoError(t, conn.Drop(f.ctx, "t"))
	target := f.open(conn, textSpec())
	f.write(target, newRow)
	f.expectFound(oldRow)
	expect.NoError(t, connectors.Finish(f.ctx, target))
	f.expectFound(newRow)
}

func TestOnlyAnotherTypeOrKeyNeedsARebuild(t *testing.T) {
	f := newFixture(t)
	f.template(`{"properties":{"v":{"type":"keyword"}}}`)
	conn := f.connect()
	first := specOf(column("v", connectors.KindText), column("gone", connectors.KindObject, column("n", connectors.KindInt)))
	second := textSpec()
	second.Memo = connectors.Memo(f.open(conn, first))
	memo := connectors.Memo(f.open(conn, second))

	rekeyed, scripted := textSpec(), textSpec()
	rekeyed.Table.Key, scripted.Table.Open = []string{"v"}, true
	for name, c := range map[string]struct {
		spec connectors.TargetSpec
		want bool
	}{
		"the same":        {textSpec(), false},
		"a new field":     {specOf(column("more", connectors.KindDate)), false},
		"another type":    {specOf(column("v", connectors.KindInt)), true},
		"a former name":   {specOf(column("gone", connectors.KindObject, column("n", connectors.KindText))), true},
		"another key":     {rekeyed, true},
		"no schema to go": {scripted, true},
	} {
		c.spec.Memo = memo
		if got, err := conn.NeedsRebuild(f.ctx, c.spec); got != c.want || err != nil {
			t.Errorf("%s: NeedsRebuild = %v, %v", name, got, err)
		}
	}
}
