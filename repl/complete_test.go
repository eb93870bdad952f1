package repl

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/poll"
	"tap/repl/internal/completion"
	"tap/repl/terminal"
)

// completer waits for the background look-ups of each question.
func (f *fixture) completer() func(typed string) terminal.Completion {
	schemas := completion.NewSchemas(f.home.Connect)
	f.t.Cleanup(schemas.Close)
	return func(typed string) (found terminal.Completion) {
		poll.Until(f.t, "the look-ups to end", func() bool {
			found = f.parser.complete(f.home, schemas, typed)
			return !found.Pending
		})
		if !strings.HasSuffix(typed, found.Typed) {
			f.t.Errorf("%q: the part to replace is %q", typed, found.Typed)
		}
		return found
	}
}

// suggests takes each wanted list as its texts between bars.
func (f *fixture) suggests(cases map[string]string) {
	complete := f.completer()
	for typed, want := range cases {
		var got []string
		for _, suggestion := range complete(typed).Suggestions {
			got = append(got, suggestion.Text)
		}
		if strings.Join(got, "|") != want {
			f.t.Errorf("%q suggests %s, want %s", typed, strings.Join(got, "|"), want)
		}
	}
}

func newShopWithItems(t *testing.T) *fixture {
	f := newShop(t)
	_, err := f.database("shop.db").Exec(`CREATE TABLE order_items (sku TEXT NOT NULL PRIMARY KEY, order_id INTEGER, "unit price" REAL)`)
	f.check(err)
	f.output(`mine = Flow("my flow").read_from("Shop.orders").rename("total", "sum").write_to("Views.mine").save()
source = Source("Shop.order_items"); sink = Sink("Views.x"); text = "a"`)
	return f
}

func TestCompletionFollowsTheCommandTable(t *testing.T) {
	f := newShopWithItems(t)
	f.suggests(map[string]string{
		"sta":                       "start|status|stats|state",
		"show d":                    "dbs",
		"start ":                    `"my flow"|orders|mine`,
		`  logs -n 5 "my f`:         `"my flow"`,
		"logs orders -":             "-f|-n|--json",
		"logs orders -f ":           "-n|--json",
		"logs orders -n ":           "",
		"h; use v":                  "Views",
		"tap> h look":               "lookup",
		"peek Sh":                   "Shop.",
		"peek shop.":                `"Shop.old.no key"|Shop.order_items|Shop.orders`,
		"desc Shop.item":            "Shop.order_items",
		"reset orders --table ":     "orders",
		"verify mine --ignore id,s": "id,status|id,sum",
		"if True:\n    stop o":      "orders",
		"x = [\n    stop o":         "",
		"start orders":              "",
		"start orders # o":          "",
	})
	f.parser.commands = append(f.parser.commands, demoCommands(nil, f.console, f.flows)...)
	f.suggests(map[string]string{"shop update order": "order_items|orders", "shop update orders ": "", "shop update orders 1 st": "status=", "shop delete orders 1 ": ""})
	f.output("use Shop")
	f.suggests(map[string]string{"count or": "order_items|orders", `Flow("a").read_from("or`: "order_items|orders", `Flow("a").read_from("orders").include("t`: "total"})
}

func TestCompletionKnowsTheTypeOfAReceiver(t *testing.T) {
	f := newShopWithItems(t)
	f.suggests(map[string]string{
		"x = mi":                   "mine|min",
		"get_":                     "get_flow",
		"mine.write":               "write_to",
		"source.enable":            "enableDDL|enablePreImage",
		"sink.enable":              "",
		`Sink("Views.a").clean`:    "clean_data|clean_table",
		"mine.status().wr":         "",
		"text.up":                  "upper",
		"json.lo":                  "loads",
		"FilterType.":              "delete|keep",
		"Shop.":                    "order_items|orders|type|save|delete",
		"mine.lookup(Shop.":        "order_items|orders",
		`Shop["ol`:                 "old.no key",
		`Flow("a").read_f`:         "read_from",
		"Flow('a') \\\n  .read_f":  "read_from",
		"(Flow('a') # b\n .read_f": "read_from",
		"def f():\n  s = Source('Shop.orders')\n  s.enableD": "enableDDL",
		"unknown.": "",
		"1.":       "",
		"# mi":     "",
		`"mi`:      "",
	})
	f.output("mine")
	f.suggests(map[string]string{"  .look": "lookup", `.include("su`: "sum"})
}

func TestCompletionFollowsSummariesAndChains(t *testing.T) {
	const (
		orders = `Flow("a").read_from(Shop.orders)`
		groups = orders + `.group_by("status", big="total > 5")`
		sums   = groups + `.aggregate({"in all": "count(*)"}, revenue="sum(total)")`
	)
	f := newShopWithItems(t)
	f.output("sums = " + sums)
	f.suggests(map[string]string{
		orders + `.group_by("`:                           "id|status|total",
		orders + `.group_by("id", a="lower(s`:            "status",
		orders + `.group_by({"a b": "1 + t`:              "total",
		orders + `.group_by({"t`:                         "",
		groups + `.aggregate(`:                           "",
		groups + `.aggregate(n="s`:                       "status|sum(",
		groups + `.aggregate(n="count(distinct t`:        "total",
		groups + `.aggregate({"a b": "b`:                 "big",
		groups + `.include("`:                            "status|big",
		sums + `.include("`:                              "status|big|in all|revenue",
		orders + `.aggregate(n="count(*)").include("`:    "n",
		`sums.top(3, "big desc, r`:                       "revenue",
		`sums.top(3, "revenue", per="s`:                  "status",
		orders + `.lookup(sums, on="`:                    "status",
		orders + `.lookup(sums, on={"id": "b`:            "big",
		orders + `.lookup(` + sums + `, order_by="r`:     "revenue",
		orders + `.lookup(sums, path="s").filter("s.rev`: "s.revenue",
	})
}

func TestCompletionKnowsWhatAnArgumentTakes(t *testing.T) {
	const orders, lookup = `Flow("a").read_from(Shop.orders)`, `mine.lookup("Shop.order_items", `
	newShopWithItems(t).suggests(map[string]string{
		`mine.write_to("Views.a", `:                                `"id"|"status"|"sum"|pk=|on_delete=|shared=|mode=|atomic=`,
		`mine.write_to("Views.a", pk=["id"], `:                     "on_delete=|shared=|mode=|atomic=",
		`mine.write_to("Views.a", shared=`:                         "True|False",
		`mine.write_to("Views.a", on_delete="m`:                    "mark",
		`mine.write_to('V`:                                         "Views.",
		`mine.read_from("Shop.ord`:                                 "Shop.order_items|Shop.orders",
		`mine.read_from(source, filter="sk`:                        "sku",
		`Source("Shop", table=["orders", "order_`:                  "order_items",
		`Source("Shop", "orders", replication_key="`:               "id|status|total",
		`mine.depend("my flow.c`:                                   "my flow.cdc.start|my flow.cdc.end",
		`get_flow("m`:                                              "my flow",
		`get_flow("my flow").exclude("id", "s`:                     "status|sum",
		`DataSource("sq`:                                           "sqlite",
		`DataSource("sqlite", "A", {"path": "a", "`:                "timezone",
		`DataSource("sqlite", "A", {"path": "`:                     "",
		orders + `.include(`:                                       `"id"|"status"|"total"`,
		orders + `.include(["id", "to`:                             "total",
		orders + `.filter("id > 1 and st`:                          "status",
		orders + `.filter("status = 'to`:                           "",
		orders + `.filter("status i`:                               "",
		orders + ".js('''\nif (record.t":                           "total",
		orders + `.rename_fields({"id": "i`:                        "",
		orders + `.rename_fields({"id": "n"}).exclude("`:           "n|status|total",
		orders + `.include("id").add_date_field("at").rename("`:    "id|at",
		orders + `.type_adjust([("id", "Lo`:                        "Long",
		lookup + "rel":                                             "relation=",
		lookup + "relation=[], pat":                                "path=",
		lookup + `[["`:                                             "id|status|sum",
		lookup + `relation=[["id", "order_id"], ["id", "`:          "sku|order_id|unit price",
		lookup + `[], includes="sku, or`:                           "order_id",
		lookup + `[], filter="un`:                                  "`unit price`",
		lookup + `[], path="items", includes="sku").filter("items`: "items|items.sku",
	})
}

func TestArgumentsComeWithTheirHelp(t *testing.T) {
	complete := newShopWithItems(t).completer()
	if found := complete("mine.save(kee").Suggestions; len(found) != 1 || !strings.HasPrefix(found[0].Help, "Apply changed logic") {
		t.Errorf("suggested %v", found)
	}
	for typed, want := range map[string]string{
		`mine.lookup("Shop.order_items", `:       "relation: A list of",
		`Flow("a").read_from("Shop.x").filter("`: "Shop has no table x",
	} {
		if hint := complete(typed).Hint; !strings.HasPrefix(hint, want) {
			t.Errorf("%q has the hint %q, want %q", typed, hint, want)
		}
	}
}

func TestAServerThatNeverAnswersHoldsUpNoKey(t *testing.T) {
	f := newShop(t)
	f.check(os.WriteFile(f.path("gone.db"), nil, 0o600))
	f.output(fmt.Sprintf(`DataSource("hanging", "Gone", {"path": %q}).save()`, f.path("gone.db")))
	f.check(os.Remove(f.path("gone.db")))
	s := f.openPrompt()
	s.Type("peek Gone.\t")
	s.AwaitEnd("tap> peek Gone.\nasking Gone…")
	s.Type("\x15count Shop.ord\t")
	s.AwaitEnd("tap> count Shop.orders")
	s.Type("\r")
	s.AwaitEnd("table orders has 3 records\ntap>")

	_, err := f.database("shop.db").Exec("CREATE TABLE later (n)")
	f.check(err)
	s.Type("count Shop.la\t")
	s.AwaitEnd("tap> count Shop.later")
	s.Type("\x15\x04")
	s.Exit()
}

func TestAConnectorsPanicOnlyEndsItsLookUp(t *testing.T) {
	f := newShop(t)
	schemas := completion.NewSchemas(func(context.Context, string) (connectors.Conn, error) { panic("broken") })
	defer schemas.Close()
	poll.Until(t, "the failure to show", func() bool {
		return f.parser.complete(f.home, schemas, "peek Shop.").Hint == "Shop: the connector failed: broken"
	})
}
