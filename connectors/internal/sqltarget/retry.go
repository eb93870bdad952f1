package sqltarget

import (
	"slices"

	"tap/connectors"
)

// Retry calls try with the rows, and again with those that it rejected for as
// long as others succeed: a row may need a unique value that a later one gives up.
func Retry(groups []*Group, try func(*Group, []Row) ([]connectors.Rejection, error)) ([]connectors.Rejection, error) {
	const maxRounds = 16
	var rejections []connectors.Rejection
	waiting := map[int]bool{}
	for round := range maxRounds {
		tried := 0
		rejections = nil
		for _, group := range groups {
			rows := group.Rows
			if round > 0 {
				rows = slices.DeleteFunc(slices.Clone(rows), func(row Row) bool { return !waiting[row.Index] })
			}
			if round%2 == 1 {
				slices.Reverse(rows) // settles a whole chain, such as ranks that each move up by one
			}
			if len(rows) == 0 {
				continue
			}
			rejected, err := try(group, rows)
			if err != nil {
				return nil, err
			}
			tried, rejections = tried+len(rows), append(rejections, rejected...)
		}
		if len(rejections) == 0 || len(rejections) == tried {
			break
		}
		clear(waiting)
		for _, rejection := range rejections {
			waiting[rejection.Index] = true
		}
	}
	return rejections, nil
}

// Rejected adds the database's rejections to the plan's, in the order of the writes.
func (p Plan) Rejected(more []connectors.Rejection) []connectors.Rejection {
	all := slices.Concat(p.Rejections, more)
	slices.SortFunc(all, func(a, b connectors.Rejection) int { return a.Index - b.Index })
	return all
}
