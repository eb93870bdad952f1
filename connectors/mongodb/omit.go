package mongodb

import (
	"math"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"tap/connectors"
)

// findIn starts the settings of a query that leaves out a table's omitted fields.
func findIn(table connectors.Table, batchRows int) *options.FindOptionsBuilder {
	settings := options.Find().SetBatchSize(int32(min(batchRows, math.MaxInt32)))
	omitted := bson.M{}
	for _, name := range table.Omit {
		if table.Omits(name) && !readsAsPath(name) {
			omitted[name] = 0
		}
	}
	if len(omitted) > 0 {
		settings.SetProjection(omitted)
	}
	return settings
}

// withoutOmitted drops the omitted fields that a projection cannot name.
func withoutOmitted(table connectors.Table, emit func([]connectors.Record) error) func([]connectors.Record) error {
	names := slices.DeleteFunc(slices.Clone(table.Omit), func(name string) bool { return !table.Omits(name) || !readsAsPath(name) })
	return func(rows []connectors.Record) error {
		for _, name := range names {
			for i := range rows {
				rows[i] = rows[i].Without(name)
			}
		}
		return emit(rows)
	}
}
