package fields

import (
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
)

// lift takes a nested field to the top level, as column.
type lift struct {
	path   string
	column connectors.Column
}

func planLift(in node.Layout, spec graph.Rename, path, name string, findings *connectors.Findings) lift {
	findings.Refuse(protectKey(in, path))
	for _, pair := range spec.Pairs {
		if strings.HasPrefix(pair[0], path+".") {
			findings.Refuse(connectors.WithRemedy(fmt.Errorf("%q is inside %q, which is moved", pair[0], path), "rename it in a step of its own"))
		}
	}
	column, found := in.Require(path, new(connectors.Findings)) // the caller reports an unknown one
	around, certain := in.Trail(path)
	if found {
		around = around[:len(around)-1]
	}
	for _, outer := range around {
		column.Nullable = column.Nullable || outer.Nullable
		if outer.Kind == connectors.KindArray {
			findings.RefuseIfCertain(certain, errInArray(path))
		}
	}
	if !certain && !in.Open { // a sample must not fix the type of a column in a table that is certain
		column = connectors.Column{Kind: connectors.KindAny}
	}
	column.Name, column.Nullable = name, column.Nullable || !certain
	return lift{path, column}
}

func errInArray(path string) error {
	return connectors.WithRemedy(fmt.Errorf("%q is inside an array, so it has no single value for the top level", path), "unwind the array first")
}

func (l lift) errTaken() error {
	return connectors.WithRemedy(fmt.Errorf("%q would be named %q, which another field is", l.path, l.column.Name), "choose another name, or exclude one of them first")
}

// withLifts extends the operator of rules, which remove the lifted fields. Those come
// last in the row, and are null where their object is null or lacks them.
func withLifts(op node.Op, rules []rule, lifts []lift, findings *connectors.Findings) node.Op {
	for _, l := range lifts {
		if connectors.ColumnIndex(op.Out.Columns, l.column.Name) >= 0 {
			findings.RefuseIfCertain(!op.Out.Open, l.errTaken())
		} else {
			op.Out.Columns = append(op.Out.Columns, l.column)
		}
	}
	op.ChangedFields = nil
	op.NewFunc = func(node.Env) (node.Func, error) {
		e := &editor{rules: rules}
		return oneForOne(func(row connectors.Record) (connectors.Record, error) {
			edited, err := e.record(row)
			if err != nil {
				return row, err
			}
			return appendLifted(edited, row, lifts)
		}), nil
	}
	return op
}

func appendLifted(edited, row connectors.Record, lifts []lift) (connectors.Record, error) {
	edited = connectors.Record{Names: slices.Clip(edited.Names), Values: slices.Clip(edited.Values)}
	for _, l := range lifts {
		v, single := node.GetSingle(row, l.path)
		switch {
		case !single:
			return row, errInArray(l.path)
		case edited.Index(l.column.Name) >= 0:
			return row, l.errTaken()
		}
		edited.Names, edited.Values = append(edited.Names, l.column.Name), append(edited.Values, v)
	}
	return edited, nil
}
