package fields

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
	"tap/runtime/node"
)

var errNoFields = errors.New("no field is named")

// checkPath refuses a path with an empty part, unless a column has that name.
func checkPath(in node.Layout, path string) error {
	if slices.Contains(strings.Split(path, "."), "") && connectors.ColumnIndex(in.Columns, path) < 0 {
		return fmt.Errorf("the path %q lacks a field's name", path)
	}
	return nil
}

// requirePaths checks that there are paths, and that each leads to a field.
func requirePaths(in node.Layout, paths []string, findings *connectors.Findings) {
	if len(paths) == 0 {
		findings.Refuse(errNoFields)
	}
	for _, path := range paths {
		if err := checkPath(in, path); err != nil {
			findings.Refuse(err)
		} else {
			in.Require(path, findings)
		}
	}
}

// requirePairs is requirePaths for the first halves of pairs, which must differ.
func requirePairs(in node.Layout, pairs [][2]string, findings *connectors.Findings) {
	var paths []string
	for _, pair := range pairs {
		if slices.Contains(paths, pair[0]) {
			findings.Refuse(fmt.Errorf("%q is named twice", pair[0]))
		} else {
			paths = append(paths, pair[0])
		}
	}
	requirePaths(in, paths, findings)
}

// known finds the column at a path, and whether the layout is certain of it.
func known(in node.Layout, path string) (column connectors.Column, certain bool) {
	column, found := in.Require(path, new(connectors.Findings))
	_, certain = in.Trail(path)
	return column, found && certain
}

// topField is the top-level field that a path starts in.
func topField(in node.Layout, path string) string {
	name, _ := node.Cut(slices.Concat(connectors.ColumnNames(in.Columns), in.Key), path)
	return name
}

// protectKey refuses a path that is, or lies in, a field of the key.
func protectKey(in node.Layout, path string) error {
	if !slices.Contains(in.Key, topField(in, path)) {
		return nil
	}
	return connectors.WithRemedy(fmt.Errorf("%q is part of the key of %s", path, in.Source),
		"leave it as it is, or give the target another key with write_to(..., pk=[...])")
}
