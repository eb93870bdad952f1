package mongodb

import (
	"context"
	"fmt"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/connectors"
)

var _ connectors.SortedSource = (*conn)(nil)

// IsIndexed asks the planner, which also sees through a view.
func (c *conn) IsIndexed(ctx context.Context, table connectors.Table, field string) (bool, error) {
	if err := checkSortable(table, field); err != nil {
		return false, err
	}
	find := bson.D{{Key: "find", Value: table.Name}, {Key: "filter", Value: comparison("$"+field, "$gte", 0)}}
	plan, err := c.db.RunCommand(ctx, bson.D{{Key: "explain", Value: find}, {Key: "verbosity", Value: "queryPlanner"}}).Raw()
	if hasCode(err, codeUnauthorized) {
		return false, nil
	}
	return err == nil && !strings.Contains(plan.String(), `"COLLSCAN"`), c.explain(err)
}

// checkSortable refuses a replication key or a key that a query cannot name.
func checkSortable(table connectors.Table, field string) error {
	for _, name := range append([]string{field}, table.Key...) {
		if readsAsPath(name) {
			return connectors.WithRemedy(fmt.Errorf("%s cannot be sorted by %q, which is not the plain name of a top-level field", table.Name, name),
				"make a view that has the value as such a field")
		}
	}
	return nil
}
