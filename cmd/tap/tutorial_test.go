package main

import (
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/creack/pty"
	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/internal/expect"
	"tap/internal/poll"
	"tap/internal/testserver"
)

// learner types at a demo's prompt. The terminal is a dumb one, so that its output is a plain transcript.
type learner struct {
	*demoRun
	// answer is what the last statement printed.
	answer string
}

func newLearner(t *testing.T, args ...string) *learner {
	t.Helper()
	run := newDemoRun(t, args...)
	run.Env = append(run.Env, "TERM=dumb")
	terminal, err := pty.Start(run.Cmd)
	expect.NoError(t, err)
	go func() { _, _ = io.Copy(&run.output, terminal) }()
	t.Cleanup(func() { _ = terminal.Close() })
	run.input = terminal
	run.watch()
	run.expect(`(?s)typing: tutorial.*tap> `)
	l := &learner{demoRun: run}
	l.types("traffic pause", "paused") // or it would in time delete the rows that a test names
	return l
}

// types enters a statement, and wants its answer to have each phrase, however that is wrapped.
func (l *learner) types(statement string, phrases ...string) {
	l.t.Helper()
	for line := range strings.SplitSeq(statement, "\n") {
		before := len(l.output.String())
		l.enter(line)
		poll.Until(l.t, "the prompt after "+line, func() bool {
			_, l.answer, _ = strings.Cut(strings.ReplaceAll(l.output.String()[before:], "\r", ""), "\n")
			return strings.HasSuffix(l.answer, "\ntap> ") || l.answer == "tap> " || l.answer == " ... "
		})
	}
	for _, phrase := range phrases {
		unwanted, negated := strings.CutPrefix(phrase, "!")
		if strings.Contains(strings.Join(strings.Fields(l.answer), " "), unwanted) == negated {
			l.t.Fatalf("%s\nanswered:\n%s\nwant: %s", statement, l.answer, phrase)
		}
	}
}

// errs is types for a statement that must bring a hint, and not the next step.
func (l *learner) errs(statement, hint string) {
	l.t.Helper()
	l.types(statement, "Hint:", hint, "!✓", "!Step ")
}

// obeys types the lines of the step that has just been shown, which must pass it with no hint.
func (l *learner) obeys(step int, phrases ...string) {
	l.t.Helper()
	_, shown, found := strings.Cut(l.answer, fmt.Sprintf("Step %d of 9", step))
	lines := regexp.MustCompile(`(?m)^  (.*)$`).FindAllStringSubmatch(shown, -1)
	if !found || len(lines) == 0 {
		l.t.Fatalf("step %d has not been shown:\n%s", step, l.answer)
	}
	for _, line := range lines[:len(lines)-1] {
		l.types(line[1], "!Hint:", "!✓")
	}
	l.types(lines[len(lines)-1][1], append(phrases, "✓")...)
}

func (l *learner) obeysAll() {
	l.t.Helper()
	l.types("tutorial")
	for i, phrase := range []string{
		"order_status", "delivered", "product_name", "my_orders is live", "rows/s", "teapot", "It is back as process", "no differences", "That is the whole course",
	} {
		l.obeys(i+1, phrase)
	}
}

func TestTheTutorialsOwnLinesPassItOnRealServers(t *testing.T) {
	t.Parallel()
	shop, views := testserver.MySQL(t), testserver.MongoDB(t)
	l := newLearner(t, "--mysql", mysqlURL(shop, shop.Options["password"]), "--mongodb", views.URI)
	l.changesTheShop(func(text string) (result string) {
		expect.NoError(t, shop.DB.QueryRow(text).Scan(&result))
		return result
	})
	l.types("traffic pause")
	l.obeysAll()
	teapots, err := views.DB.Collection("my_orders").CountDocuments(t.Context(), bson.M{"items.product.product_name": "teapot"})
	expect.NoError(t, err)
	if teapots == 0 {
		t.Error("the learner's change is not in the view")
	}
	l.enter("exit")
	l.expectCleanExit(0)
}

func TestTheTutorialHintsAtWrongAnswersAndAcceptsOtherRightOnes(t *testing.T) {
	t.Parallel()
	l := newLearner(t)
	l.types("peek Shop.ecom_orders", "!✓")
	l.types("tutorial skip", "you are not in the tutorial")
	l.types("tutorial", "Step 1 of 9")
	l.types("tutorial hnit", "none of hint, skip", "!Hint:")
	l.types("show tables Shop", "!Hint:")
	l.errs("peek ecom_orders", "written with its data source")
	l.types("next", "If you are stuck", "!Hint:")
	l.errs("count Shop.ecom_orders", "peek shows its rows")
	l.errs("peek Shop.ecom_sellers", "That is Shop.ecom_sellers")
	l.types("use Shop; peek ecom_orders -n 1 --json", "✓", "Step 2 of 9")

	l.errs("preview order_view -n 1", "is the demo's flow")
	l.errs(`Flow("mine").read_from("ecom_sellers").preview()`, "is to read the orders")
	l.errs(`Flow("mine").read_from("ecom_orders").preview()`, "still get through")
	l.errs(`Flow("mine").read_from("ecom_orders").filter("order_status = 'Delivered'").preview()`, "No order gets through")
	l.errs(`Flow("mine").read_from("ecom_orders").filter("order_status = delivered").preview()`, "single quotes")
	l.types(`mine = Flow("my view").read_from(Shop.ecom_orders).rowFilter("record.order_status == 'delivered'").preview(n=1)`, "✓", "mine.lookup(")

	l.errs("preview mine -n 1", "no items yet")
	l.types(`mine.lookup("ecom_order_items", path="lines", type="array", relation=[["order_id", "order_id"]])`, "!Hint:")
	l.errs("preview mine -n 1", "no product_name yet")
	l.types(`mine.lookup("ecom_products", path="lines.what", relation=[["lines.product_id", "product_id"]]).preview(n=1)`, "✓", "Step 4 of 9")

	l.types("tutorial leave", "To return to step 4")
	l.types("nonsense()", "!Hint:")
	l.types("tutorial", "Step 4 of 9")
	l.errs("start mine", "repeat only the save")
	l.errs(`mine.write_to("Views.mine").full_sync().save()`, "both loads and follows changes")
	l.types("mine.include_cdc().start()", "✓ my view is live", `monitor "my view"`)

	l.errs("status mine", "That is one moment")
	l.errs("monitor order_view", "yours is my view")
	l.types("monitor", "✓", "Step 6 of 9")

	l.errs("traffic resume; shop update ecom_products 1 product_name=jug", "traffic pause")
	l.types("traffic pause", "!Hint:")
	l.errs("peek Views.mine -n 1", "the view as it stands")
	l.errs("shop insert ecom_sellers seller_city=Natal", "changed nothing in your view")
	l.errs("shop update ecom_orders 1 order_status = lost", "no spaces")
	l.types("shop insert ecom_orders order_status=delivered", "!Hint:")
	l.errs("peek ecom_orders -n 1", "Your view is Views.mine")
	l.types("peek Views.mine -n 1", "✓ Your change had the flow rewrite 1 row of")

	l.errs("kill order_view", "yours is my view")
	l.errs("stop mine", "stop ends a flow cleanly")
	l.errs("kill mine", "Only a running flow")
	l.types("start mine", "!✓")
	l.types("kill mine; status mine", "ended unexpectedly", "!✓")
	l.types("start mine", "✓", "Step 8 of 9")

	l.types("stop mine; shop insert ecom_orders order_status=delivered")
	l.errs("verify mine", "start it first")
	l.types("mine.verify()", "False", "!✓")
	l.types("start mine\nmine.verify()", "✓", "Step 9 of 9")

	l.errs("preview category_sales", "is to read the orders")
	l.errs(`Flow("n").read_from("ecom_orders").group_by("order_status").preview()`, "Nothing is counted yet")
	l.errs(`Flow("n").read_from("ecom_orders").aggregate(n="count(*)").preview()`, "one row for each order_status")
	l.types(`Flow("n").read_from("ecom_orders").groupBy("order_status").aggregate(n="count(order_id)").preview()`, "✓", "That is the whole course")
	l.types("nonsense()", "!Hint:")
}

func TestTheTutorialCanBeSkippedAndTakenAgain(t *testing.T) {
	t.Parallel()
	l := newLearner(t)
	l.types("tutorial\ntutorial hint", "Hint: A table is written")
	for step := 2; step <= 5; step++ {
		l.types("tutorial skip", fmt.Sprintf("Step %d of 9", step))
	}
	l.types("delete my_orders -y", "is gone", "Step 4 of 9")
	l.obeys(4)
	l.types("tutorial skip")
	l.obeys(6, "teapot")
	l.types("stop my_orders; tutorial restart", "Step 1 of 9")
	l.obeys(1)
	l.obeys(2)
	l.obeys(3)
	l.obeys(4)
	l.types("tutorial skip")
	l.obeys(6, "samovar")
	l.types("tutorial skip\ntutorial skip\ntutorial skip", "That is the whole course")
}

func TestTheDemosShopCanBeChangedFromThePrompt(t *testing.T) {
	t.Parallel()
	l := newLearner(t)
	home := regexp.MustCompile(`removes the home (\S+)`).FindStringSubmatch(l.output.String())[1]
	l.changesTheShop(func(text string) string {
		result, err := query(filepath.Join(home, "shop.db"), text)
		expect.NoError(t, err)
		return strings.TrimSpace(result)
	})
}

// changesTheShop tries the demo's commands, and judges them by ask, which runs SQL on the shop.
func (l *learner) changesTheShop(ask func(query string) string) {
	l.t.Helper()
	holds := func(query, want string) {
		l.t.Helper()
		if got := ask(query); got != want {
			l.t.Errorf("%s gives %q, want %q", query, got, want)
		}
	}
	lastOrder := ask("SELECT MAX(order_id) FROM ecom_orders")
	for _, topic := range []string{"shop insert", "shop update", "shop delete"} {
		l.types("h " + topic)
		_, example, _ := strings.Cut(l.answer, "Example:\n")
		l.types(strings.TrimSpace(strings.TrimSuffix(example, "tap> ")), "ecom_order", "!"+topic+":")
	}
	holds("SELECT order_note FROM ecom_orders WHERE order_id = 2", "by bike")
	holds("SELECT COUNT(*) FROM ecom_order_items WHERE order_id = 2 AND (order_item_id = 1 OR price = 9.9)", "1")
	l.types(`shop update Shop.ecom_orders 2 order_note="'; DROP TABLE x; -- é" order_approved_at=null`, "updated 1 row")
	holds("SELECT order_note FROM ecom_orders WHERE order_id = 2 AND order_approved_at IS NULL", "'; DROP TABLE x; -- é")
	for statement, refusal := range map[string]string{
		"shop update Views.order_view 2 order_note=x":           "only the tables of the demo's own Shop",
		"shop update ecom_order 2 order_note=x":                 `did you mean "ecom_orders"`,
		"shop update ecom_orders 2 order_not=x":                 `did you mean "order_note"`,
		"shop update ecom_orders 2":                             "at least one COLUMN=VALUE",
		"shop update ecom_orders 999999 order_note=x":           "no row with order_id=999999",
		"shop update ecom_orders 2 order_status=null":           "needs a value",
		"shop update ecom_orders 2 order_approved_at=yesterday": "want a date and time",
		"shop update ecom_order_items 2 price=1.234":            "want an amount",
		"shop update ecom_sellers 1 seller_state=Bahia":         "at most 2 characters",
		"shop delete ecom_orders":                               "KEY is missing",
		"shop delete ecom_orders 2 3":                           "unexpected argument",
		"shop delete ecom_orders 2,1":                           "too many parts",
		`shop delete ecom_orders "2 OR 1"`:                      "want a whole number",
	} {
		l.types(statement, refusal)
	}
	holds("SELECT MAX(order_id) FROM ecom_orders", lastOrder)

	l.types("shop insert ecom_order_items order_id=" + ask("SELECT MAX(order_id) + 1 FROM ecom_orders"))
	l.types("traffic resume", "running")
	poll.Until(l.t, "new orders", func() bool { return ask("SELECT COUNT(*) > 0 FROM ecom_orders WHERE order_id > 1 + "+lastOrder) == "1" })
	if strings.Contains(l.output.String(), "shop traffic:") {
		l.t.Error("an item with no order has tripped the traffic up")
	}
}
