package repl

import (
	"strings"
	"testing"
)

func TestPeekFindsRowsByKeyAndByCondition(t *testing.T) {
	f := newShop(t)
	const report = `{"table":"orders","count":3,"rows":[`
	f.prints("peek Shop.orders --key 2 --json", report+`{"id":2,"status":"open","total":200.0}],"complete":true}`+"\n")
	f.prints(`peek Shop.orders --where "total < 100 and status is null" --json`, report+`{"id":3,"status":null,"total":3.0}],"complete":true}`+"\n")
	f.prints(`peek Shop.orders --key "1 or 1=1" --json`, report+`],"complete":true}`+"\n")
	f.prints(`peek Shop.orders --key 2 --where "status = 'paid'"`, "table orders has 3 records\nno row matches\n")
	f.prints(`peek "Shop.old.no key" --where "n = 1" -n 1 --json`, `{"table":"old.no key","count":3,"rows":[{"n":1}],"complete":true}`+"\n")
	_ = f.fails(`peek Shop.orders --where "totl > 1"`, `did you mean "total"?`)
	_ = f.fails(`peek Shop.orders --where "1; drop table orders"`, "peek: --where: ")
	f.prints("count Shop.orders", "table orders has 3 records\n")
}

func TestLikeNarrowsAList(t *testing.T) {
	f := newShop(t)
	f.prints("show tables Shop like RDE", "orders\n")
	f.prints(`use Shop; show tables like 'o_d%y' --json`, "datasource switch to: Shop\n"+`["old.no key"]`+"\n")
	f.prints("show flows like nothing --json", "[]\n")
	if out := f.output("show dbs like vie; show flows like ord%"); strings.Contains(out, "Shop") || !strings.Contains(out, "Views") || !strings.Contains(out, ": orders  edit  sync/") {
		t.Errorf("printed %s", out)
	}
	_ = f.fails("show flows like", "like needs a value")
}

func TestDescAndShowFlowsAreTablesOnlyForAPerson(t *testing.T) {
	f := newShop(t)
	f.prints("desc Shop.orders --json", `{"id":"INTEGER","status":"TEXT","total":"REAL"}`+"\n")
	f.prints(`desc "Shop.old.no key" --keys --json`, `{"table":"old.no key","key":[],"columns":[{"name":"n","type":"INTEGER","nullable":true}],"sampled":false}`+"\n")
	s := f.openPrompt()
	s.Type("desc Shop.orders\r")
	s.AwaitEnd("column  type     null  key\nid      INTEGER  no    yes\nstatus  TEXT     yes\ntotal   REAL     yes\ntap>")
	s.Type("show flows\r")
	s.Await("id      name    status  sync\n")
}
