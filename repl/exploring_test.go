package repl

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"tap/connectors"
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

func TestRowsAreATableOnlyWhenFlatAlikeAndNarrow(t *testing.T) {
	for name, test := range map[string]struct {
		rows  string
		width int
		want  string
	}{
		"wide characters":  {`[{"a":"订单","b":1},{"a":"x","b":22}]`, 20, "a      b\n----  --\n订单   1\nx     22\n"},
		"text like a null": {`[{"a":"null"},{"a":null},{"a":""}]`, 20, "a\n------\n\"null\"\nnull\n\"\"\n"},
		"controls":         {`[{"\u0007":"a\u001b[2J\n\u009b\u202eb"}]`, 40, "\\a\n" + strings.Repeat("-", 23) + "\n" + `a\x1b[2J\n\u009b\u202eb` + "\n"},
		"too wide":         {`[{"a":"0123456789","b":"\u001b\u009b"}]`, 12, "{\n  \"a\": \"0123456789\",\n  \"b\": \"\\u001b\\u009b\"\n}\n"},
		"unlike":           {`[{"a":1},{"b":2}]`, 20, "{\n  \"a\": 1\n}\n{\n  \"b\": 2\n}\n"},
		"nested": {`[{"none":[],"items":[{"n":1,"m":2},{"n":3}]}]`, 24,
			"{\n  \"none\": [],\n  \"items\": [\n    {\"n\": 1, \"m\": 2},\n    {\"n\": 3}\n  ]\n}\n"},
		"a long value": {`[{"a":"` + strings.Repeat("é", 1001) + `"}]`, 20, "{\n  \"a\": \"" + strings.Repeat("é", 1000) + "\"... (1001 characters)\n}\n"},
	} {
		parsed, err := connectors.ParseJSON(test.rows)
		if err != nil {
			t.Fatal(err)
		}
		var rows []connectors.Record
		for _, row := range parsed.Array() {
			rows = append(rows, row.Object())
		}
		if got := formatRows(rows, test.width); got != test.want {
			t.Errorf("%s:\n%s\nwant:\n%s", name, got, test.want)
		}
	}
}
