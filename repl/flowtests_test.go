package repl_test

import (
	"bytes"
	"os"
	"strings"
	"testing"
	"time"

	"tap/connectors"
	"tap/connectors/mysql"
	"tap/repl"
	"tap/runtime/home"
)

// runFlowTests gives all that tap test prints, and whether it passed.
func runFlowTests(t *testing.T, path string, limit time.Duration) (output string, passed bool) {
	t.Helper()
	offline, discard, err := home.OpenOffline([]connectors.Driver{mysql.Driver()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = discard() })
	var out bytes.Buffer
	if err := repl.Test(t.Context(), offline, path, limit, repl.Options{Stdout: &out, Stderr: &out}); err != nil {
		return out.String() + err.Error(), false
	}
	return out.String(), true
}

func writeScripts(t *testing.T, scripts map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range scripts {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestEveryNodeCanBeSimulated(t *testing.T) {
	output, passed := runFlowTests(t, "testdata/flowtests", time.Minute)
	if !passed || !strings.HasSuffix(output, "\n17 passed\n") || strings.Count(output, "\n") != 18 {
		t.Errorf("want a line for each of 17 tests, and no other; got:\n%s", output)
	}
}

func TestTheManualsFailingTestPrintsWhatItSays(t *testing.T) {
	page, err := os.ReadFile("../docs/reference/testing.md")
	if err != nil {
		t.Fatal(err)
	}
	blocks := strings.Split(string(page), "```")
	writeScripts(t, map[string]string{"big.star": strings.TrimPrefix(blocks[1], "python\n")})
	output, passed := runFlowTests(t, "big.star", time.Minute)
	if want := strings.TrimPrefix(blocks[3], "text\n$ tap test big.star\n"); passed || output+"\n" != want {
		t.Errorf("got:\n%s\nwant:\n%s", output, want)
	}
}

func TestAFailingTestSaysWhy(t *testing.T) {
	const start = `def start(tables={"Shop.t": [{"id": 1, "total": 5}]}, **more):
    return Flow("f").read_from("Shop.t").write_to("Views.out").simulate(tables, **more)
def reject(record):
    print("looking at", record["id"])
    fail("no good")
def same(a, b):
    assert_eq(a, b)
def test_it():
    `
	for body, want := range map[string]string{
		`start({})`:                                      `add its rows, or "Shop.t": [] for none`,
		`start({"t": []})`:                               `write "Shop.t" in the place of "t"`,
		`start({"Shop.tt": []})`:                         `write "Shop.t" in the place of "Shop.tt"`,
		`start({"Shop.t": [], "Views.out": []})`:         "Views.out is a target",
		`start({"Shop.t": {"id": 1}})`:                   "Shop.t: got dict, want a list of rows",
		`start({"Shop.t": [1]})`:                         "row 1: got int, want a dict",
		`start({"Shop.t": [{"n": 1}]})`:                  `keys={"Shop.t": "field"}`,
		`start({"Shop.t": [{"id": 1}, {"id": 1.0}]})`:    "two rows have the key id=1",
		`start({"Shop.t": [{"id": 1}, {}]})`:             `row 2: the key "id" has no value`,
		`start(keys={"Shop.t": "totl"})`:                 `did you mean "total"?`,
		`start(keys={"Shop.x": "id"})`:                   "Shop.x is not among the tables",
		`start(ROWS)`:                                    "got the undefined name ROWS",
		`start(rows)`:                                    "undefined: rows",
		`start().rows("Views.ou")`:                       `did you mean "Views.out"?`,
		`start().upsert("Views.out", {"id": 1})`:         "the flow does not read Views.out",
		`start().upsert("Shop.t", {"id": 1, "totl": 1})`: `no column "totl"; did you mean "total"?`,
		`start().upsert("Shop.t", {"id": "1"})`:          `column "id": got text, want int`,
		`start().delete("Shop.t", 2)`:                    "Shop.t has no row with id=2",
		`start().delete("Shop.t", [1, 2])`:               "want a value for each field of its key: id",
		`assert_eq(1, True, "flag")`:                     "a.star:9:5: assert_eq: flag: got 1, want True",
		`assert_eq("2026-01-31", date(2026, 1, 31))`:     `got "2026-01-31", want date(2026, 1, 31)`,
		`assert_eq({"a": {"b": None}}, {"a": {}})`:       "? differs in a.b",
		`assert_eq([1, 2], [2, 1])`:                      "- 2\n      1\n    + 2\n",
		`assert_eq(list(range(9)), list(range(8)))`:      "got 9, want 8 (- want, + got)\n      ...\n      6\n      7\n    + 8\n",
		`same(1, 2)`:                                     "called from a.star:9:5",
		`l = []; l.append(l); assert_eq(l, l)`:           "a value holds itself",
		`Flow("f").read_from("Shop.t").save()`:           "write_to",
		`Flow("f").read_from("Shop.t").py(reject).write_to("V.t").simulate({"Shop.t": [{"id": 4}]})`:                         "no good",
		`Flow("f").read_from("Shop.t").py(reject).write_to("V.t").simulate({"Shop.t": [{"id": 5}]})`:                         "looking at 5",
		`Flow("f").read_from("Shop.t").filter("n > 1").write_to("V.t").simulate({"Shop.t": [{"id": 1}]})`:                    `has no column "n"`,
		`Flow("f").read_from("Shop.t").write_to("V.t", pk="n").simulate({"Shop.t": [{"id": 1, "n": 1}, {"id": 2, "n": 1}]})`: "choose a pk=",
		`Flow("f").read_from(Source("Shop", table_re="x.*")).write_to("V").simulate({"Shop.t": []})`:                         "no table of Shop",
		`Flow("f").read_from(Source("Shop", catalog={})).write_to("V").simulate({"Shop.t": []})`:                             "a test connects to none",
	} {
		writeScripts(t, map[string]string{"a.star": start + body + "\n"})
		if output, passed := runFlowTests(t, ".", time.Minute); passed || !strings.Contains(output, want) {
			t.Errorf("%s\ngot:\n%s\nwant a failure with: %s", body, output, want)
		}
	}
}

func TestOtherTestsRunAfterAFailure(t *testing.T) {
	writeScripts(t, map[string]string{
		"a.star": "def test_broken(:\n",
		"b.star": `def test_loops():
    while True:
        pass
def test_its_script_loops():
    Flow("f").read_from("Shop.t").js("while (record) {} return record").write_to("V.t").simulate({"Shop.t": [{"id": 1}]})
def test_good():
    print("hello")
`})
	output, passed := runFlowTests(t, ".", time.Second)
	for _, want := range []string{"FAIL  a.star\n  a.star:1:", "stopped after 1s", "simulate: stopped after 1s", "hello\nok    b.star: test_good", "1 passed, 2 failed, and 1 of"} {
		if passed || !strings.Contains(output, want) {
			t.Errorf("got:\n%s\nwant a failure with: %s", output, want)
		}
	}
}

func TestHavingNoTestsFails(t *testing.T) {
	writeScripts(t, map[string]string{"a.star": "x = 1\n"})
	if output, passed := runFlowTests(t, "a.star", time.Minute); passed || !strings.Contains(output, "a.star has no tests") {
		t.Errorf("got: %s", output)
	}
}
