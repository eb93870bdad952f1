package plan

import (
	"context"
	"slices"
	"strings"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
)

// ReadCheck is the Method of the stage that rejects a row with a value that its
// source could not read. It comes after the steps that only choose fields, so
// that a flow need not mend a column which it leaves out.
const ReadCheck = "read_from"

// onlyChoosesFields reports whether a step looks at no value.
func onlyChoosesFields(step graph.Step) bool {
	return step.Include != nil || step.Exclude != nil || step.Rename != nil || step.RenameTable != nil
}

// readCheck is the operator that rejects a row with an unreadable value in a
// field that needs picks. A nil needs picks them all.
//
// An ambiguous part of a key takes its reading instead. The row then has a key of
// its own, so its target is tracked, and two rows that read alike clash there. A
// join finds rows by their source keys, so for one only a null will do.
func readCheck(layout node.Layout, needs func(field string) bool, isJoined bool) *node.Op {
	check := func(_ context.Context, event *node.Event, row connectors.Record, out []connectors.Record) ([]connectors.Record, error) {
		if row.CheckReadable(nil) != nil {
			for i, v := range row.Values {
				if reading, ok := v.Reading(); ok && (reading.IsNull() || !isJoined) {
					row = row.With(row.Names[i], reading)
				}
			}
			if err := row.CheckReadable(needs); err != nil {
				return out, err
			}
		}
		return append(out, row), event.Before.CheckReadable(needs)
	}
	return &node.Op{Out: layout, NewFunc: node.Stateless(check), ChangedFields: func(changed []string) []string { return changed }}
}

// neededBy picks the child's fields that a lookup may use.
func neededBy(spec graph.Lookup) func(field string) bool {
	if len(spec.Includes) == 0 {
		return nil
	}
	return func(field string) bool {
		isJoined := slices.ContainsFunc(spec.Relation, func(pair [2]string) bool { return pair[1] == field || strings.HasPrefix(pair[1], field+".") })
		return isJoined || slices.Contains(spec.Includes, field) || strings.Contains(strings.ToLower(spec.Filter), strings.ToLower(field))
	}
}
