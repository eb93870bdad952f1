package tutorial

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"tap/connectors"
	"tap/internal/canvas"
	"tap/runtime/control"
)

// catchUpTimeout bounds the wait for a flow before it is judged.
const catchUpTimeout = time.Minute

// notes is what has been seen within the present step.
type notes struct {
	// quiet means that the flow has caught up with the paused traffic, having written totalRows.
	quiet     bool
	totalRows int64
	// arrived counts the rows that the learner's own changes had the flow write.
	arrived int64
	died    bool
	// hinted means that a failed statement has brought the step's general hint.
	hinted bool
}

// caughtUp gives a flow's status once it has written all that is committed.
func (c *Course) caughtUp(ctx context.Context, flow string) (control.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	if err := c.control.Wait(ctx, flow); err != nil {
		return control.Status{}, err
	}
	return c.control.Status(ctx, flow)
}

func (c *Course) notYours(action Action) verdict {
	return hint("That is the flow %s, and yours is %s.", action.Flow.Name, c.flow)
}

func judgeWatching(_ context.Context, c *Course, action Action) (verdict, error) {
	switch {
	case action.Name == "status" || action.Name == "stats":
		return hint("That is one moment. To see the figures move:").typing("monitor " + c.shell.Quote(c.flow)), nil
	case action.Name != "monitor":
		return verdict{}, nil
	case action.Flow.Name != "" && action.Flow.Name != c.flow:
		return c.notYours(action), nil
	}
	return pass("During a load, monitor also has progress bars and an ETA."), nil
}

// changingLines rename a product of the view's first order, so that a peek shows it.
func changingLines(ctx context.Context, c *Course) string {
	product, name := connectors.Int(1), "teapot"
	rows, _ := c.shell.Peek(ctx, c.target, 1) // any product will do for a view that cannot be read
	for _, row := range rows {
		items := slices.DeleteFunc(itemsOf(row), func(item connectors.Value) bool {
			return !hasProduct(item) || find(item, "product_id").Kind() != connectors.KindInt
		})
		if len(items) > 0 {
			product = find(items[0], "product_id")
			if find(items[0], "product_name").Equal(connectors.Text(name)) {
				name = "samovar"
			}
		}
	}
	return fmt.Sprintf("traffic pause\nshop update ecom_products %d product_name=%s\npeek %s -n 1", product.Int(), name, c.shell.Quote(c.target))
}

// judgeChange counts on the paused traffic to tell the learner's rows from all others.
func judgeChange(ctx context.Context, c *Course, action Action) (verdict, error) {
	changed, looked := strings.HasPrefix(action.Name, "shop "), action.Name == "peek"
	switch {
	case looked && c.notes.arrived > 0 && action.Table == c.target:
		return pass("Your change had the flow rewrite %s of the view, and no others.", canvas.Count(c.notes.arrived, "row")), nil
	case looked && c.notes.arrived > 0:
		return hint("That is %s. Your view is %s.", action.Table, c.target), nil
	case !c.shell.TrafficPaused() && changed:
		return hint("That change is one among many. Make another one after:").typing("traffic pause"), nil
	case !c.shell.TrafficPaused():
		c.notes.quiet = false
		return verdict{}, nil
	}
	status, err := c.control.Status(ctx, c.flow)
	if err == nil && status.Status != control.StatusRunning {
		c.notes.quiet = false
		return hint("Nothing arrives while the flow is not running:").typing("start " + c.shell.Quote(c.flow)), nil
	}
	if status, err = c.caughtUp(ctx, c.flow); err != nil {
		return verdict{}, err
	}
	before := c.notes
	c.notes.quiet, c.notes.totalRows = true, status.TotalRows
	switch {
	case changed && !before.quiet:
		return hint("The flow may have had other changes left to write. Make one more, to see it arrive alone."), nil
	case changed && status.TotalRows == before.totalRows:
		return hint("That changed nothing in your view. Give a new value to a field that %s shows.", c.target), nil
	case changed:
		c.notes.arrived += status.TotalRows - before.totalRows
	case looked && action.Table == c.target:
		return hint("That is the view as it stands. Now change a row with shop update, and look again."), nil
	}
	return verdict{}, nil
}

// judgeKill also accepts a kill from another terminal, once any command has followed it.
func judgeKill(ctx context.Context, c *Course, action Action) (verdict, error) {
	status, err := c.control.Status(ctx, c.flow)
	switch {
	case err != nil:
		return verdict{}, err
	case status.Status == control.StatusError:
		c.notes.died = true
	case status.Status == control.StatusRunning && c.notes.died:
		return pass("It is back as process %d, and has gone on from where it was.", status.PID), nil
	case action.Name == "kill":
		return c.notYours(action), nil
	case action.Name == "stop":
		return hint("stop ends a flow cleanly, which proves little. Start it again, and then:").typing("kill " + c.shell.Quote(c.flow)), nil
	}
	return verdict{}, nil
}

func judgeVerify(_ context.Context, c *Course, action Action) (verdict, error) {
	switch {
	case action.Name != "verify":
		return verdict{}, nil
	case action.Flow.Name != c.flow:
		return c.notYours(action), nil
	}
	return pass("The view holds exactly what a fresh run would write."), nil
}
