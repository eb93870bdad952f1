package ingest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"tap/connectors"
	"tap/runtime/plan"
)

// A restore makes a table and then fills it, and to reload it in between would
// sweep the target. So a table that is back must first stop growing.
const (
	// quietTime is how long a table with rows must not have grown, and emptyTime one with none.
	quietTime = time.Second
	emptyTime = 5 * time.Second
	// trickleRows is the growth that is taken for an application's own.
	trickleRows = 20
	// longestFill ends the wait for a table that its application keeps growing faster.
	longestFill = 10 * time.Minute
)

// droppedTable is a source table that a flow waits for between two sessions.
type droppedTable struct {
	// schema is what the table had.
	schema connectors.Table
	// named means that the flow cannot go on without the table, as it can for a table_re.
	named bool

	exists, wasKeyless bool
	// rows is the count at grew, and began is the time of the first count.
	rows        int64
	began, grew time.Time
}

// DroppedTables has the source tables that a flow's next session waits for.
type DroppedTables map[plan.TableName]*droppedTable

// Awaited says why the flow must wait. It is empty once each dropped table is
// whole again, or is one that the flow can do without.
func (tables DroppedTables) Awaited(ctx context.Context, conns *plan.Connections) (reason string, err error) {
	var reasons []string
	for name, dropped := range tables {
		source, err := conns.Source(ctx, name.DataSource)
		if err != nil {
			return "", err
		}
		switch lack, err := dropped.look(ctx, source); {
		case err != nil:
			return "", fmt.Errorf("look for %s: %w", name, err)
		case lack != "":
			reasons = append(reasons, fmt.Sprintf("%s has been dropped or renamed, and the flow waits for %s", name, lack))
		case dropped.exists:
			delete(tables, name)
		}
	}
	if len(reasons) == 0 {
		return "", nil
	}
	return slices.Min(reasons), nil
}

// look says what the table still lacks, if anything.
func (d *droppedTable) look(ctx context.Context, source connectors.Source) (lack string, err error) {
	table, err := source.Describe(ctx, d.schema.Name)
	if err == nil {
		lack, err = d.lookInside(ctx, source, table)
	}
	d.exists = !errors.Is(err, connectors.ErrNoTable)
	if d.exists {
		return lack, err
	}
	d.began = time.Time{}
	if d.named {
		return "a table of that name", nil
	}
	return "", nil
}

func (d *droppedTable) lookInside(ctx context.Context, source connectors.Source, table connectors.Table) (lack string, err error) {
	if table.Sequential {
		return "", nil
	}
	// A dump may add the key last, and another unique index before it.
	d.wasKeyless = d.wasKeyless || len(table.Key) == 0
	needsKey := len(d.schema.Key) > 0 && !d.schema.KeyDeclared
	if needsKey && d.wasKeyless && !slices.Equal(table.Key, d.schema.Key) {
		return fmt.Sprintf("the new table to have the key %q", d.schema.Key), nil
	}
	rows, err := source.Count(ctx, d.schema.Name, true)
	if err != nil || d.isFilled(rows, time.Now()) {
		return "", err
	}
	return "the new table to be filled", nil
}

func (d *droppedTable) isFilled(rows int64, now time.Time) bool {
	if d.began.IsZero() {
		d.began, d.grew, d.rows = now, now, rows
	}
	if rows > d.rows+trickleRows || rows > 0 && d.rows == 0 {
		d.grew, d.rows = now, rows
	}
	if rows == 0 {
		return now.Sub(d.grew) >= emptyTime
	}
	return now.Sub(d.grew) >= quietTime || now.Sub(d.began) >= longestFill
}
