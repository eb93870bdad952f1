package sqlexpr

import (
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/internal/nodetest"
)

func filter(condition string, in node.Layout) nodetest.Planned {
	return nodetest.Plan(Filter(graph.Filter{Condition: condition}, in))
}

func expectTrue(t *testing.T, row connectors.Record, conditions ...string) {
	t.Helper()
	for _, condition := range conditions {
		p := filter(condition, nodetest.Unknown())
		if p.Err() != nil {
			t.Errorf("%.100s: %v", condition, p.Err())
		} else if out, err := p.Run(t, new(node.Event), row); len(out) != 1 {
			t.Errorf("%.100s is not true: %v", condition, err)
		}
	}
}

func TestOnlyATrueResultMatches(t *testing.T) {
	rows := []connectors.Record{nodetest.Row(t, `{"n":1}`), nodetest.Row(t, `{"n":9}`), nodetest.Row(t, `{"n":null}`), nodetest.Row(t, `{}`)}
	filter("n > 5", nodetest.Unknown()).Expect(t, `{"n":9}`, rows...)
	discard := nodetest.Plan(Filter(graph.Filter{Condition: "n > 5", Discard: true}, nodetest.Unknown()))
	discard.Expect(t, `{"n":1} {"n":null} {}`, rows...)
	if !discard.Drops || discard.ChangedFields != nil {
		t.Errorf("got %+v", discard.Op)
	}
}

func TestFieldsAreNamedByPathsAndInBackquotes(t *testing.T) {
	row := nodetest.Row(t, `{"a":{"b":{"c":{"d":{"order":1}}},"x y":2},"p.q":3,"a`+"`"+`b":4,"größe":5,"$x":6,"2nd":7,"key":8,"date":9,"s":"a.b.c.d; -- (","l":[1,2]}`)
	expectTrue(t, row,
		"a.b.c.d.order = 1", "`a`.`x y` = 2", "`p.q` = 3", "p.q = 3", "`a``b` = 4", "größe = 5", "$x = 6", "2nd = 7", "`key` = 8", "date = 9",
		"a.b.missing.deeper IS NULL", "date.x IS NULL", "a IS NOT NULL", "JSON_LENGTH(l) = 2 AND JSON_LENGTH(a.b) = 1",
		"s = 'a.b.c.d; -- ('", "date = 9 -- it's (so\nAND /* ; */ größe = 5 # )", "date--1 = 10", "date>.5 AND date<9.5")
}

func TestNumbersAreExact(t *testing.T) {
	wide := strings.Repeat("1", 35) + "." + strings.Repeat("2", 30)
	row := nodetest.Row(t, `{"big":9007199254740993,"max":9223372036854775807,"min":-9223372036854775808,"yes":true}`).
		With("wide", connectors.Decimal(wide)).With("tenth", connectors.Decimal("1E-1")).
		With("nan", connectors.Float(math.NaN())).With("inf", connectors.Decimal("Infinity"))
	expectTrue(t, row,
		"big <> 9007199254740992", "big > 9007199254740992.5", "tenth + 0.2 = 0.3", "wide = "+wide, "wide > "+wide[:len(wide)-1]+"1",
		"max + 1 = 9223372036854775808", "min - 1 = -9223372036854775809", "max * max > max", "-min = max + 1", "ABS(min) > 0", "min DIV -1 > 0",
		"min % -1 = 0", "big / 0 IS NULL", "yes", "yes = TRUE", "yes = 1", "yes + tenth = 1.1", "(nan = nan) IS NULL", "inf > wide", "-inf < min",
		"CEIL(tenth * tenth * tenth) = 1", "FLOOR(-tenth * tenth * tenth) = -1")
}

func TestTextStandsForDatesIDsAndBytes(t *testing.T) {
	eight := time.Date(2025, 3, 1, 8, 0, 0, 0, time.UTC)
	row := nodetest.Row(t, `{"written":"2025-03-01T00:00:00Z"}`).
		With("local", connectors.DateTime(eight, time.FixedZone("", 8*3600))).With("instant", connectors.Instant(eight.Add(-8*time.Hour))).
		With("_id", connectors.ObjectID([12]byte{0xAB})).With("raw", connectors.Bytes([]byte("hi")))
	expectTrue(t, row,
		"local = '2025-03-01 08:00:00'", "local = '2025-03-01T00:00:00Z'", "local = instant", "instant = '2025-03-01'", "HOUR(local) = 8",
		"instant = '2025-03-01 08:00:00+08:00'", "instant = written", "YEAR(written) = 2025", "local + INTERVAL 1 DAY = instant + INTERVAL 24 HOUR",
		"COALESCE(missing, '2025-01-01') < local", "_id = 'AB0000000000000000000000'", "raw = 'hi'", "raw = x'6869'")
}

func TestTypeErrorsAreFoundWhenPlanningOrElseOnTheRow(t *testing.T) {
	guessed := nodetest.Orders()
	guessed.Open = true
	for condition, want := range map[string]string{
		"status > 5":                  `cannot compare "status", which is text, with 5, which is a number`,
		"id = '1'":                    `cannot compare "id", which is a number, with '1', which is text`,
		"id IN (7, 'x')":              "cannot compare",
		"id BETWEEN 0 AND 'z'":        "cannot compare",
		"CASE id WHEN 'a' THEN 1 END": "cannot compare",
		"buyer = buyer":               "compare a field inside it",
		"buyer.name + 1 > 0":          `+ needs a number, but "buyer.name" is text`,
		"id LIKE '1%'":                `LIKE needs text, but "id" is a number`,
		"CONCAT(status, id) = ''":     "CONCAT needs text",
		"YEAR(id) = 1":                "YEAR needs a date",
		"status":                      "neither true nor false",
		"id = 1 AND NOT status":       "neither true nor false",
		"items.qty > 1":               `because "items" is an array`,
	} {
		filter(condition, nodetest.Orders()).ExpectProblem(t, want)
		filter(condition, guessed).ExpectRejection(t, want, nodetest.Order(t))
	}
	filter("extra.n = 'one'", nodetest.Orders()).ExpectRejection(t, `"extra.n", which is a number`, nodetest.Order(t))
	filter("DATE(status) > '2024-01-01'", nodetest.Orders()).ExpectRejection(t, `"status" is the text "paid", which is not a date`, nodetest.Order(t))
	filter("LEFT(status, id / 2) = ''", nodetest.Orders()).ExpectRejection(t, "LEFT: want a whole number", nodetest.Order(t))
}

func TestUnknownFieldsAreEachReportedOnce(t *testing.T) {
	p := filter("statsu = 'a' OR statsu = 'b' OR buyer.agee > 1", nodetest.Orders())
	p.ExpectProblem(t, "Shop.orders has no column \"statsu\"; did you mean \"status\"?\n\"buyer\" has no column \"agee\"; did you mean \"age\"?")
	if len(p.Problems) != 2 {
		t.Errorf("got %v", p.Problems)
	}
	filter("total > 1", nodetest.Unknown()).ExpectWarning(t, `no column "total"`)
	filter(`"status" = 'paid'`, nodetest.Orders()).ExpectWarning(t, "reads no field")
}

func TestCommonConditionsAllocateNothing(t *testing.T) {
	row := nodetest.Order(t).With("price", connectors.Decimal("12.50")).With("at", connectors.DateTime(time.Now(), time.FixedZone("", 1800)))
	const condition = "status <> 'canceled' AND id BETWEEN 1 AND 9 AND price > 10 AND price < 99.9 AND price > 1e0 AND buyer.age + 1 >= 18 " +
		"AND status IN ('paid', 'sent') AND status LIKE 'p%d' AND at > '2020-01-01' AND YEAR(at) > 2000 AND extra IS NOT NULL"
	f, err := filter(condition, nodetest.Unknown()).NewFunc(node.Env{})
	if err != nil {
		t.Fatal(err)
	}
	ctx, out := t.Context(), make([]connectors.Record, 0, 1)
	if allocations := testing.AllocsPerRun(100, func() { out, err = f(ctx, nil, row, out[:0]) }); allocations != 0 || len(out) != 1 {
		t.Errorf("%v allocations gave %v, %v", allocations, out, err)
	}
}

func TestTheManualListsEveryFunctionAndItsExamplesAreValid(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/reference/filter.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range functionNames() {
		if !strings.Contains(string(manual), "`"+name+"(") {
			t.Errorf("%s is not in the manual", name)
		}
	}
	_, examples, _ := strings.Cut(string(manual), "```sql\n")
	examples, _, _ = strings.Cut(examples, "\n```")
	for example := range strings.SplitSeq(examples, "\n") {
		if err := CheckSyntax(example); err != nil {
			t.Errorf("%s: %v", example, err)
		}
	}
}
