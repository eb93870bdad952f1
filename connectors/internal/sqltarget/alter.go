package sqltarget

import (
	"fmt"
	"slices"

	"tap/connectors"
)

// Step is what is left to do of a change of column.
type Step uint8

// StepChange means that the column must get the new name and type, if it lacks them.
const (
	StepNone Step = iota
	StepAdd
	StepDrop
	StepChange
)

// Step compares a change with the table, which may have had it already, and
// gives the position of the column to change.
func (t Table) Step(change connectors.ColumnChange) (Step, int, error) {
	from, to := -1, -1
	if change.From != "" {
		from = t.Find(change.From)
	}
	if change.To.Name != "" {
		to = t.Find(change.To.Name)
	}
	switch {
	case change.To.Name == "" && from >= 0:
		return StepDrop, from, nil
	case change.To.Name == "" || change.From == "" && to >= 0:
		return StepNone, -1, nil
	case from < 0 && to < 0:
		return StepAdd, -1, nil
	case from >= 0 && to >= 0 && from != to:
		return StepNone, -1, connectors.WithRemedy(fmt.Errorf("column %q cannot be renamed to %q, which exists", change.From, change.To.Name),
			"drop %q from the target table if the flow has never written it; otherwise reset the flow, which loads each column by its name", change.To.Name)
	default:
		return StepChange, max(from, to), nil
	}
}

// Altered is the spec after a change of column.
func Altered(spec connectors.TargetSpec, change connectors.ColumnChange) connectors.TargetSpec {
	table := &spec.Table
	table.Columns = slices.DeleteFunc(slices.Clone(table.Columns), func(c connectors.Column) bool { return c.Name == change.From || c.Name == change.To.Name })
	if change.To.Name == "" {
		return spec
	}
	table.Columns = append(table.Columns, change.To)
	if i := slices.Index(table.Key, change.From); i >= 0 {
		table.Key = slices.Clone(table.Key)
		table.Key[i] = change.To.Name
	}
	return spec
}
