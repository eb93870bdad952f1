// Package logbatch is what change logs share in making a batch: where it ends,
// how the rows that the log lacks are put in, and what users are told of those.
package logbatch

import (
	"slices"

	"tap/connectors"
)

// Cut picks the transaction with which one batch ends.
type Cut struct {
	Limit int
	// AfterPartial means that the batch follows a Partial one.
	AfterPartial, EveryVersion bool

	// whole counts the changes of the transactions that have ended, and largest those of the largest.
	whole, largest int
}

// Here is called at the end of each transaction, with the number of changes so far, and
// reports whether the batch ends too. It does if another such transaction might be cut in two.
func (c *Cut) Here(changes int) bool {
	c.largest = max(c.largest, changes-c.whole)
	c.whole = changes
	return c.AfterPartial || changes > 0 && (c.EveryVersion || changes+c.largest > c.Limit)
}

// Complete gives the changes at indexes the columns that their rows lack, from rows that were
// read by their keys. One whose row is gone becomes a delete, as a later change will confirm.
func Complete(changes []connectors.Change, indexes []int, key []string, rows []connectors.Record) {
	byKey := make(map[string]connectors.Record, len(rows))
	for _, row := range rows {
		byKey[row.Key(key).ID()] = row
	}
	for _, index := range indexes {
		change := &changes[index]
		row, exists := byKey[change.Key.ID()]
		switch isDelete := change.Op == connectors.OpDelete; {
		case exists && isDelete:
			change.Op, change.Row = connectors.OpUpdate, row
		case exists:
			change.Row = overlay(row, change.Row)
		case !isDelete:
			*change = connectors.Change{Table: change.Table, Op: connectors.OpDelete, Key: change.Key}
		}
		change.Reread = true
	}
}

// overlay prefers the logged columns, which are some of the row's, in its order.
func overlay(row, logged connectors.Record) connectors.Record {
	if len(logged.Names) == 0 {
		return row
	}
	row.Values = slices.Clone(row.Values)
	next := 0
	for i, name := range row.Names {
		if next < len(logged.Names) && logged.Names[next] == name {
			row.Values[i] = logged.Values[next]
			next++
		}
	}
	return row
}

// HasReread reports whether a batch needs a ReadAt.
func HasReread(changes []connectors.Change) bool {
	return slices.ContainsFunc(changes, func(change connectors.Change) bool { return change.Reread })
}

// Names lets successive changes share an equal list of names.
type Names struct{ last []string }

// Share returns a list equal to names, which the caller may go on to reuse.
func (n *Names) Share(names []string) []string {
	if !slices.Equal(n.last, names) {
		n.last = slices.Clone(names)
	}
	return n.last
}
