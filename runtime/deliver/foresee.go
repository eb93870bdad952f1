package deliver

import (
	"context"
	"slices"

	"tap/connectors"
	"tap/runtime/plan"
)

// Migration is what a new definition does to one target table, if every loss is agreed to.
type Migration struct {
	Table   string `json:"table"`
	Creates bool   `json:"creates,omitempty"`
	// Statements are the DDL that the target gets, or words for the like in a target that has none.
	Statements []string `json:"statements,omitempty"`
	Losses     []Loss   `json:"losses,omitempty"`
	Rekeys     bool     `json:"rekeys,omitempty"`
	Notes      []string `json:"notes,omitempty"`
}

// Loss is what a migration takes from a column. Its Column goes into [Feed.Agreed].
type Loss = connectors.Loss

// Foresee says what would be done to a table, and changes nothing. before is nil for one that is
// new to the flow. An error means that the change cannot be made in place.
func Foresee(ctx context.Context, conns *plan.Connections, _ Ledger, before, after *plan.Target) (Migration, error) {
	m := Migration{Table: after.Name.String()}
	sink, err := conns.SinkOf(ctx, after)
	if err != nil {
		return m, err
	}
	found, err := connectors.Inspect(ctx, sink, after.Name.Table)
	m.Creates = !found.Exists
	if before == nil || m.Creates || err != nil {
		return m, err
	}
	m.Rekeys = !slices.Equal(before.Table.Key, after.Table.Key)
	for _, column := range before.Table.Columns {
		if connectors.ColumnIndex(after.Table.Columns, column.Name) < 0 {
			m.Losses = append(m.Losses, Loss{Column: column.Name, What: "dropped"})
		}
	}
	return m, nil
}
