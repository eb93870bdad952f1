package plan

import (
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/state"
)

func (r *routeBuilder) addWrite(step graph.Step) {
	write := step.Write
	name := TableName{write.DataSource, r.prefix + write.TargetTable(r.Root.Read, r.Root.Name.Table) + r.suffix}
	table, findings := r.outputTable(name.Table, write)
	i := slices.IndexFunc(r.plan.Targets, func(t *Target) bool { return t.Name == name })
	if i < 0 {
		i = len(r.plan.Targets)
		r.plan.Targets = append(r.plan.Targets, &Target{Label: step.Label(), Name: name, Write: write, Table: table, RowKey: table.Key, Plain: !r.flow.FollowsChanges()})
	}
	target := r.plan.Targets[i]
	if target.Write != write {
		findings.Refuse(connectors.WithRemedy(fmt.Errorf("%s is written twice", name), "merge the rows with union(), and write them once"))
	}
	findings.Refuse(r.checkMergedName(write))
	findings.Refuse(r.describeMasks(target, table))
	r.findings.Add(step.Label(), findings)
	isMerged := target.Roots != nil || len(write.Tables) == 1 && r.Root.Read.Pattern != "" && !r.merges
	target.Roots = append(target.Roots, r.roots...)
	if r.summary == "" {
		target.DirectRoots = append(target.DirectRoots, r.roots...)
	} else {
		target.Summaries = append(target.Summaries, r.summary)
	}
	target.NullKeys = target.NullKeys || r.allowsNullKeys(write)
	target.Table.Columns = mergeColumns(target.Table.Columns, table.Columns)
	target.Table.Open = target.Table.Open || table.Open
	target.OwnKeys = target.OwnKeys || r.multiplied || r.rekeys(write) || isMerged
	target.rewritten, target.multiplied = slices.Clone(r.rewritten), r.multiplied
	target.Selective = target.Selective || r.selective
	target.Sampled = target.Sampled || slices.ContainsFunc(r.allInputs(), func(in Input) bool { return in.Table.Open })
	target.Logged = target.Logged || slices.ContainsFunc(r.allInputs(), func(in Input) bool { return in.Mode == ByLog })
	target.Summarised = target.Summarised || r.Summarises()
	target.Stateful = target.Stateful || r.HasState()
	target.Scripted = target.Scripted || r.scripted
	target.Partial = target.Partial || r.Root.Read.ChangedOnly && !target.Plain
	stage := r.addStage("write", Stage{Method: step.Method(), Steps: []int{step.Index}, Target: target})
	stage.Spaces = []state.Space{KeysSpace(stage.State)}
}

// KeysSpace is where the write of a stage's State notes the output keys of each row.
func KeysSpace(name string) state.Space { return state.Named(name + "/keys") }

func (r *routeBuilder) rekeys(write *graph.Write) bool {
	return len(write.Key) > 0 && !slices.Equal(write.Key, r.key)
}

// allowsNullKeys is true of a write that is keyed by groups, of which null is one.
func (r *routeBuilder) allowsNullKeys(write *graph.Write) bool {
	key := write.Key
	if len(key) == 0 {
		key = r.layout.Key
	}
	return slices.ContainsFunc(r.layout.Columns, func(c connectors.Column) bool {
		return c.Nullable && slices.Contains(key, c.Name) && slices.Contains(r.grouped, c.Name)
	})
}

// outputTable describes the route's rows as they reach a write.
func (r *routeBuilder) outputTable(name string, write *graph.Write) (connectors.Table, connectors.Findings) {
	var findings connectors.Findings
	table := connectors.Table{Name: name, Columns: slices.Clone(r.layout.Columns), Key: r.layout.Key, Open: r.layout.Open}
	if len(write.Key) > 0 {
		table.Key = write.Key
	}
	for _, field := range table.Key {
		i := connectors.ColumnIndex(table.Columns, field)
		if i >= 0 {
			table.Columns[i].Nullable = table.Columns[i].Nullable && r.allowsNullKeys(write)
			continue
		}
		// A script is expected to add the key fields that the source lacks.
		var unknown connectors.Findings
		if _, nested := r.layout.Require(field, &unknown); nested {
			findings.Refuse(connectors.WithRemedy(fmt.Errorf("the key %q is inside another field", field), "copy it to the top level with add_fields"))
		} else if !r.scripted {
			findings.Add("pk", unknown)
		}
		table.Columns = append(table.Columns, connectors.Column{Name: field, Kind: connectors.KindAny})
	}
	if write.OnDelete == graph.OnDeleteMark {
		if connectors.ColumnIndex(table.Columns, connectors.DeletedAtField) >= 0 {
			findings.Refuse(connectors.WithRemedy(errors.New(`on_delete="mark" sets `+connectors.DeletedAtField+", which the rows already have"), "rename or exclude that field"))
		}
		table.Columns = append(table.Columns, connectors.Column{Name: connectors.DeletedAtField, Kind: connectors.KindInstant, Nullable: true, Scale: 3})
	}
	if len(table.Key) == 0 && r.Root.Mode != ByLog && (write.Shared || write.OnDelete != graph.OnDeleteRemove) {
		findings.Refuse(connectors.WithRemedy(fmt.Errorf("the rows of %s have no key, which shared= and on_delete= need", r.Root.Name), "name one with pk=[...]"))
	}
	return table, findings
}

// mergeColumns describes rows that have either set of columns.
func mergeColumns(first, second []connectors.Column) []connectors.Column {
	merged := slices.Clone(first)
	for i := range merged {
		if j := connectors.ColumnIndex(second, merged[i].Name); j >= 0 {
			merged[i] = mergeColumn(merged[i], second[j])
		} else {
			merged[i].Nullable = true
		}
	}
	for _, column := range second {
		column.Nullable = true
		if connectors.ColumnIndex(first, column.Name) < 0 {
			merged = append(merged, column)
		}
	}
	return merged
}

func mergeColumn(a, b connectors.Column) connectors.Column {
	a.Nullable = a.Nullable || b.Nullable
	b.Nullable = a.Nullable
	if a.Equal(b) {
		return a
	}
	merged := connectors.Widest(a.Name, commonKind(a.Kind, b.Kind))
	merged.Nullable = a.Nullable
	switch {
	case a.Kind != b.Kind:
	case a.Kind == connectors.KindInt && a.Unsigned != b.Unsigned && (isUint64(a) || isUint64(b)):
		merged.Kind, merged.Precision = connectors.KindDecimal, 20
	case a.Kind == connectors.KindInt:
		merged.Unsigned = a.Unsigned && b.Unsigned
	case a.Length > 0 && b.Length > 0:
		merged.Length = max(a.Length, b.Length)
	case a.Kind == connectors.KindDecimal && a.Precision > 0 && b.Precision > 0:
		merged.Scale = max(a.Scale, b.Scale)
		merged.Precision = merged.Scale + max(a.Precision-a.Scale, b.Precision-b.Scale)
	}
	return merged
}

func isUint64(c connectors.Column) bool { return c.Unsigned && (c.Bits == 0 || c.Bits == 64) }

// commonKind is the kind of column that holds values of both kinds.
func commonKind(a, b connectors.Kind) connectors.Kind {
	switch low, high := min(a, b), max(a, b); {
	case low == connectors.KindNull, low == high:
		return high
	case low == connectors.KindInt && high == connectors.KindFloat:
		return connectors.KindFloat
	case low.IsNumber() && high.IsNumber():
		return connectors.KindDecimal
	case low.IsDate() && high.IsDate():
		return high
	default:
		return connectors.KindAny
	}
}
