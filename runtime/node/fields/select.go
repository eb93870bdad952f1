package fields

import (
	"errors"
	"slices"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
)

// Include keeps only the named fields and the key, in the order that they had.
func Include(spec graph.Paths, in node.Layout) (node.Op, connectors.Findings) {
	var findings connectors.Findings
	requirePaths(in, spec.Paths, &findings)
	e := editor{only: true}
	for _, path := range slices.Concat(spec.Paths, in.Key) {
		e.rules = append(e.rules, rule{path: path})
	}
	op := e.plan(in, &findings)
	return op, findings
}

// Exclude removes the named fields, none of which may be part of the key.
func Exclude(spec graph.Paths, in node.Layout) (node.Op, connectors.Findings) {
	var findings connectors.Findings
	requirePaths(in, spec.Paths, &findings)
	var e editor
	for _, path := range spec.Paths {
		if err := protectKey(in, path); err != nil {
			findings.Refuse(err)
		} else {
			e.rules = append(e.rules, rule{path: path, remove: true})
		}
	}
	op := e.plan(in, &findings)
	findings.Refuse(requireColumns(op.Out))
	return op, findings
}

func requireColumns(out node.Layout) error {
	if len(out.Columns) == 0 && !out.Open {
		return errors.New("no field would be left")
	}
	return nil
}
