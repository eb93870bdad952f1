package fields

import (
	"slices"
	"strings"
	"time"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
)

// AddDate sets a field to the time at which the row is processed. That is cut
// to the millisecond, which every target holds.
func AddDate(spec graph.AddDate, in node.Layout) (node.Op, connectors.Findings) {
	var findings connectors.Findings
	findings.Refuse(checkPath(in, spec.Path))
	findings.Refuse(protectKey(in, spec.Path))
	trail, certain := in.Trail(spec.Path)
	rest := spec.Path
	for _, column := range trail {
		rest = strings.TrimPrefix(rest[len(column.Name):], ".")
		if rest != "" && column.Kind != connectors.KindAny && !nests(column.Kind) {
			findings.RefuseIfCertain(certain, errHoldsNoFields(column.Name, column.Kind, rest))
		}
	}
	stamped := topField(in, spec.Path)
	return node.Op{
		Out: SetColumn(in, spec.Path, connectors.Column{Kind: connectors.KindInstant, Scale: 3}),
		NewFunc: node.Stateless(oneForOne(func(row connectors.Record) (connectors.Record, error) {
			return Set(row, spec.Path, connectors.Instant(time.Now().Truncate(time.Millisecond))), CheckSet(row, spec.Path)
		})),
		ChangedFields: func(changed []string) []string {
			if changed == nil || slices.Contains(changed, stamped) {
				return changed
			}
			return append(slices.Clip(changed), stamped)
		},
	}, findings
}
