package repl

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestTablesAreListedDescribedCountedAndPeekedAt(t *testing.T) {
	f := newShop(t)
	_ = f.fails("show tables", "no data source is in use")
	_ = f.fails("count orders", "write DB.orders, or first use DB")
	_ = f.fails("count Shp.orders", `did you mean "Shop"?`)
	_ = f.fails("desc Shop.order", `Shop has no table "order"; did you mean "orders"?`)
	f.prints("show tables Views --json", "[]\n")
	f.prints("use Shop", "datasource switch to: Shop\n")
	for line, want := range map[string]string{
		"show tables":              "old.no key\norders\n",
		"desc orders":              "{\n  \"id\": \"INTEGER\",\n  \"status\": \"TEXT\",\n  \"total\": \"REAL\"\n}\n",
		"desc orders --json":       `{"id":"INTEGER","status":"TEXT","total":"REAL"}` + "\n",
		"count Shop.orders":        "table orders has 3 records\n",
		"count orders --json":      `{"table":"orders","count":3}` + "\n",
		"peek orders":              "table orders has 3 records\nid  status  total\n--  ------  -----\n 1  paid     10.5\n 2  open    200.0\n 3  null      3.0\n",
		"peek orders -n 1 --json":  `{"table":"orders","count":3,"rows":[{"id":1,"status":"paid","total":10.5}]}` + "\n",
		"peek orders -n=0 --json":  `{"table":"orders","count":3,"rows":[]}` + "\n",
		`peek "old.no key" -n 2`:   "table old.no key has 3 records\nn\n-\n1\n1\n",
		`count Shop.'old.no key';`: "table old.no key has 3 records\n",
	} {
		f.prints(line, want)
	}
}

func TestShowDbsReportsASourceThatNeverAnswers(t *testing.T) {
	f := newShop(t)
	f.check(os.WriteFile(f.path("gone.db"), nil, 0o600))
	f.output(fmt.Sprintf(`DataSource("hanging", "Gone", {"path": %q}).save()`, f.path("gone.db")))
	f.check(os.Remove(f.path("gone.db")))
	want := regexp.MustCompile(`^id +status +database_type +name\n\w+ +invalid +hanging +Gone\n\w+ +ready +sqlite +Shop\n\w+ +ready +sqlite +Views\n$`)
	if got := f.output("show dbs"); !want.MatchString(got) || !strings.Contains(f.stderr.String(), "Gone: no answer within 3s") {
		t.Errorf("printed:\n%s%s", got, f.stderr.String())
	}
}
