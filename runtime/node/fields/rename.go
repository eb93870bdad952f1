package fields

import (
	"fmt"
	"strings"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
)

// Rename gives fields new names, all at once, and the key follows. A nested
// field stays in its object, whose path the new name may repeat.
func Rename(spec graph.Rename, in node.Layout) (node.Op, connectors.Findings) {
	var findings connectors.Findings
	requirePairs(in, spec.Pairs, &findings)
	var e editor
	for _, pair := range spec.Pairs {
		if err := checkNewName(pair[0], pair[1]); err != nil {
			findings.Refuse(err)
		} else {
			e.rules = append(e.rules, rule{path: pair[0], newName: pair[1]})
		}
	}
	op := e.plan(in, &findings)
	for _, pair := range spec.Pairs {
		if in.Open { // the old name may be that of a field that only the rows have
			op.Out = op.Out.WithScripted(pair[1][strings.LastIndexByte(pair[1], '.')+1:])
		}
	}
	return op, findings
}

func checkNewName(path, newName string) error {
	parent := path[:strings.LastIndexByte(path, '.')+1]
	switch name := strings.TrimPrefix(newName, parent); {
	case name == "":
		return fmt.Errorf("the new name of %q is empty", path)
	case strings.Contains(name, "."):
		return connectors.WithRemedy(fmt.Errorf("renaming %q to %q would move it to another object", path, newName),
			"give a name with no dot, or move the field with js()")
	default:
		return nil
	}
}
