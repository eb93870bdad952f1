package repl

import (
	"fmt"
	"strings"
	"testing"
)

func TestSQLIsAnsweredWithWhatToWriteInstead(t *testing.T) {
	f := newFixture(t)
	for statement, want := range map[string]string{
		"select * from orders;":       "write peek DB.table",
		"SELECT id FROM orders":       "write peek DB.table",
		"select count(*) from orders": "write count DB.table",
		"delete from orders":          "the database's own client",
		"update t set a = 1":          "the database's own client",
		"describe orders":             "write desc DB.table",
		"SHOW DATABASES;":             "write show dbs",
		`\dt`:                         "write show tables",
		"db.orders.find()":            "write peek DB.collection",
		"select = 1 +":                "finish the expression",
	} {
		_ = f.fails(statement, want)
	}
	f.prints("select = 2\nselect * 3", "6\n")
}

func TestHabitsOfPandasSparkAndSQLAreShownTheWay(t *testing.T) {
	f := newFixture(t)
	f.output(`f = Flow("f")`)
	for want, statements := range map[string][]string{
		`lookup("DB.customers", on=`: {"f.join(1)", "f.left_join(1)", "f.merge(1)", "h join", "join", "LEFT JOIN b ON a.id = b.id", "select * from a join b using (id)"},
		`.aggregate(`: {
			"f.groupby('a')", "f.groupBy('a').agg({})", "h agg", "agg(1)", "select sum(a) from t",
			"SELECT a, count(*) FROM t GROUP BY a;", "select count(*) from t group by a", "select a from t join u on b = c group by a",
		},
		`aggregate(revenue="sum(total)")`: {"f.sum('a')", "f.mean()"},
		`aggregate(rows="count(*)")`:      {"f.count()"},
		`.filter("revenue > 100")`:        {"f.having('a')"},
		`order_by="total desc")`:          {"f.order_by('a')", "f.orderBy('a')", "f.sort('a')", "f.limit(3)", "select a from t order by a limit 3"},
		`group_by("status")`:              {"f.distinct()", "select distinct a from t"},
		`as in "avg(price)"`:              {"f.aggregate({'price': 'mean'})"},
	} {
		for _, statement := range statements {
			_ = f.fails(statement, want)
		}
	}
}

func TestEverySyntaxErrorHasARemedy(t *testing.T) {
	f := newFixture(t)
	for statement, want := range map[string]string{
		"if x = 1: pass": "compare with ==", "if x": "with a colon", `print "a"`: "print(...)", "a && b": "write and", "if !a: pass": "write not",
		"x = {1, 2}": "set([...])", `f("a" 3)`: "put a comma", "f(pk: 3)": "name an argument with =", "x = “a”": "straight quotes",
		"f（1）": "ASCII", "x = 007": "leading zero", "1 < 2 < 3": "a < b and b < c", "// a": "with #", "var x = 1": "no keyword",
		"break": "inside for or while", "f(a=1, 2)": "no name first", "1 = 2": "compare with ==", "x = (1]": "its own kind",
		"Shop.in": "reserved", "else: pass": "block of its if", "if 1: pass\nelse if 2: pass": "write elif", "x: int = 1": "annotations",
		"x = [1,,2]": "a value is missing", "x = 'a": "end it with", "x = 1)": "remove it", "x = $A": `env("NAME")`, "x = §": "put text in quotes",
		"x = 1; wait orders": "a line of its own", "x = 1; wait 'my orders'": "a line of its own",
	} {
		if _, err := f.eval(statement); err == nil {
			t.Errorf("%q ran", statement)
		} else if _, remedy, _ := strings.Cut(err.Error(), "\n  "); !strings.Contains(remedy, want) {
			t.Errorf("%q failed with: %v\nwant the remedy: %s", statement, err, want)
		}
	}
}

func TestHabitsOfOtherShellsAreAnswered(t *testing.T) {
	f := newShop(t)
	for statement, want := range map[string]string{
		`peek("Shop.orders")`:       "without brackets: peek TABLE",
		`start("orders")`:           "without brackets: start FLOW",
		"help(Flow)":                "without brackets: h [TOPIC]",
		"clear":                     "Ctrl-L",
		"history":                   "Ctrl-R",
		"peek Shop":                 "show tables Shop lists them",
		"preview Shop.orders":       "write peek Shop.orders",
		`preview Flow("a").union()`: "end the chain with .preview()",
	} {
		_ = f.fails(statement, want)
	}
	_ = f.fails("def count(n): return counter\ncount(1)", "undefined: counter")
	if err := f.fails("export SHOP_PASSWORD=hunter2", "sets no environment variable"); strings.Contains(fmt.Sprint(err), "hunter2") {
		t.Errorf("the error has the value: %v", err)
	}
}

func TestStartWarnsOfChangesThatAreNotSaved(t *testing.T) {
	f := newShop(t)
	const warning = "has changes that are not saved"
	f.output("flow = get_flow('orders')\nflow.filter('id > 1').undo()\nstart flow")
	if strings.Contains(f.stderr.String(), warning) {
		t.Errorf("with no change, it said %q", f.stderr.String())
	}
	f.output("flow.filter('id > 1')\nstart flow")
	if !strings.Contains(f.stderr.String(), warning) {
		t.Errorf("it said only %q", f.stderr.String())
	}
}
