package tutorial

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"tap/connectors"
	"tap/internal/canvas"
	"tap/repl/demo"
	"tap/runtime/control"
	"tap/runtime/graph"
)

const (
	ordersTable = demo.Shop + ".ecom_orders"
	viewTable   = demo.Views + "." + demo.LearnersView
	// sampledRows is enough to meet orders of every status.
	sampledRows = 100

	beginning = `f = Flow("` + demo.LearnersView + `").read_from("` + ordersTable + `")`
	shaping   = beginning + `
f.filter("order_status = 'delivered'").include("order_status")`
	nesting = `f.lookup("Shop.ecom_order_items", path="items", type="array",
    relation=[["order_id", "order_id"]], includes="product_id,price")
f.lookup("Shop.ecom_products", path="items.product",
    relation=[["items.product_id", "product_id"]], includes="product_name")`
	writing = `f.write_to("` + viewTable + `")`
)

// continuing words lines for the variable that holds the learner's flow. Without one, the earlier lines come first.
func continuing(earlier, lines string) func(context.Context, *Course) string {
	return func(_ context.Context, c *Course) string {
		if variable := c.shell.VariableOf(c.flow); variable != "" && c.target == "" {
			return regexp.MustCompile(`\bf\b`).ReplaceAllLiteralString(lines, variable)
		}
		return earlier + "\n" + lines
	}
}

// building types lines for the learner. They begin afresh, whatever has become of the learner's flow.
func building(lines string) func(context.Context, *Course) error {
	return func(ctx context.Context, c *Course) error {
		c.say(canvas.Faint, "The next steps build on this one, so this is run for you:")
		c.showCode(lines)
		c.flow, c.target = demo.LearnersView, ""
		return c.shell.Eval(ctx, lines)
	}
}

func goLive(ctx context.Context, c *Course) error {
	err := building(shaping+"\n"+nesting+"\n"+writing+".save(reset=True).start()")(ctx, c)
	c.target = viewTable
	if err == nil {
		_, err = c.caughtUp(ctx, c.flow)
	}
	return err
}

func judgePeek(_ context.Context, _ *Course, action Action) (verdict, error) {
	switch {
	case action.Table == "":
		return verdict{}, nil
	case action.Name != "peek":
		return hint("%s tells you about a table, and peek shows its rows.", action.Name), nil
	case action.Table != ordersTable:
		return hint("That is %s. The shop's orders are in %s.", action.Table, ordersTable), nil
	}
	return pass("That is straight from the source. desc gives a table's columns."), nil
}

// previewed gives the rows of a flow that the learner has just previewed, or else what to say.
func (c *Course) previewed(ctx context.Context, action Action) ([]connectors.Record, verdict, error) {
	switch {
	case action.Name == "save" || action.Name == "start":
		return nil, hint("Nothing needs to be saved yet. Look at the flow's rows with preview."), nil
	case action.Name != "preview":
		return nil, verdict{}, nil
	case action.Flow.Name == demo.View:
		return nil, hint("%s is the demo's flow. Build your own:", demo.View).typing(beginning), nil
	case !readsOrders(action.Flow):
		return nil, hint("The flow is to read the orders:").typing(beginning), nil
	}
	rows, err := c.shell.Preview(ctx, action.Flow, sampledRows)
	if err == nil && len(rows) == 0 {
		return nil, hint("No order gets through. Text is compared exactly, so write 'delivered' in lower case. Begin again:").typing(beginning), nil
	}
	return rows, verdict{}, err
}

func readsOrders(flow graph.Flow) bool {
	return slices.ContainsFunc(flow.Steps, func(step graph.Step) bool {
		return step.Read != nil && len(step.Read.Tables) == 1 && step.Read.DataSource+"."+step.Read.Tables[0] == ordersTable
	})
}

func judgeFilter(ctx context.Context, c *Course, action Action) (verdict, error) {
	rows, otherwise, err := c.previewed(ctx, action)
	if len(rows) == 0 {
		return otherwise, err
	}
	for _, row := range rows {
		switch status := row.Get("order_status"); {
		case status.Kind() != connectors.KindText:
			return hint("Keep the field order_status, so that the rows show what got through. Begin again:").typing(beginning), nil
		case !strings.EqualFold(status.Text(), "delivered"):
			return hint(`Orders that are %s still get through. Filter by order_status = 'delivered', and preview again.`, status.Text()), nil
		}
	}
	c.flow, c.target = action.Flow.Name, ""
	return pass("Only delivered orders get through. With --steps, preview follows one row through each node."), nil
}

func judgeNesting(ctx context.Context, c *Course, action Action) (verdict, error) {
	rows, otherwise, err := c.previewed(ctx, action)
	if len(rows) == 0 {
		return otherwise, err
	}
	if lack := lackOfNesting(rows); lack != "" {
		return hint("%s", lack), nil
	}
	c.flow = action.Flow.Name
	return pass("Three tables make one document."), nil
}

// lackOfNesting says what keeps rows from having items with their products, if anything.
func lackOfNesting(rows []connectors.Record) string {
	var items []connectors.Value
	for _, row := range rows {
		items = append(items, itemsOf(row)...)
	}
	switch {
	case len(items) == 0:
		return `The orders have no items yet, or not as an array. Look up Shop.ecom_order_items with type="array", related by order_id.`
	case !slices.ContainsFunc(items, hasProduct):
		return `The items have no product_name yet. Look up Shop.ecom_products at a path inside the array, such as "items.product".`
	}
	return ""
}

// itemsOf gives the objects in the arrays of a row.
func itemsOf(row connectors.Record) (items []connectors.Value) {
	for _, field := range row.Values {
		if field.Kind() == connectors.KindArray {
			items = append(items, field.Array()...)
		}
	}
	return slices.DeleteFunc(items, func(item connectors.Value) bool { return item.Kind() != connectors.KindObject })
}

func hasProduct(item connectors.Value) bool { return !find(item, "product_name").IsNull() }

// find gives the first field with a name, at any depth of objects.
func find(v connectors.Value, name string) connectors.Value {
	if v.Kind() != connectors.KindObject {
		return connectors.Null()
	}
	found := v.Object().Get(name)
	for _, field := range v.Object().Values {
		if found.IsNull() {
			found = find(field, name)
		}
	}
	return found
}

func judgeLive(ctx context.Context, c *Course, action Action) (verdict, error) {
	flow, unsaved := c.control.Home().Flow(action.Flow.Name)
	switch {
	case action.Flow.Name == demo.View && action.Name == "start":
		return hint("%s is the demo's flow. Start your own.", demo.View), nil
	case unsaved != nil || flow.Name == demo.View:
		return verdict{}, nil
	case flow.Sync != graph.SyncFullAndCDC:
		return hint("A live view both loads and follows changes. Call include_cdc() on the flow, then save(reset=True), and start it."), nil
	}
	status, err := c.control.Status(ctx, flow.ID)
	if err != nil || status.Status != control.StatusRunning {
		return verdict{}, err
	}
	if status, err = c.caughtUp(ctx, flow.Name); err != nil {
		return verdict{}, err
	}
	target, rows, err := c.written(ctx, flow)
	if err != nil {
		return verdict{}, err
	}
	if lack := lackOfNesting(rows); lack != "" {
		return hint("%s A new node goes before the write_to, so build the flow again and save it with reset=True.", lack), nil
	}
	c.flow, c.target = flow.Name, target
	return pass("%s is live: it has written %s to %s.", flow.Name, canvas.Count(status.TotalRows, "row"), target), nil
}

// written gives the last target of a saved flow, and the first rows there.
func (c *Course) written(ctx context.Context, flow graph.Flow) (target string, rows []connectors.Record, err error) {
	picture, _, err := c.control.Diagram(ctx, flow)
	if err != nil {
		return "", nil, err
	}
	for _, table := range picture.Nodes[len(picture.Nodes)-1].Tables {
		target = table.Name
	}
	rows, err = c.shell.Peek(ctx, target, sampledRows)
	return target, rows, err
}
