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
	if kept := keptFields(table); kept != nil {
		return settings.SetProjection(kept)
	}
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

// keptFields is nil unless a projection can name all the fields that are wanted.
func keptFields(table connectors.Table) bson.M {
	if !table.OmitOthers {
		return nil
	}
	kept := bson.M{}
	for _, name := range append(connectors.ColumnNames(table.Columns), table.Key...) {
		if table.Omits(name) {
			continue
		}
		if readsAsPath(name) {
			return nil
		}
		kept[name] = 1
	}
	return kept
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
