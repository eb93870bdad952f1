package mongodb

import (
	"context"
	"math"
	"slices"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

func (r *reader) Match(ctx context.Context, request connectors.MatchRequest, emit func([]connectors.Record) error) error {
	conditions := bson.A{bson.D{}}
	for _, condition := range request.Conditions {
		if isSearchable(condition) {
			test, err := oneOf(condition)
			if err != nil {
				return err
			}
			conditions = append(conditions, test)
		}
	}
	table := request.Table
	return r.read(ctx, table, func(ctx context.Context) error {
		found := r.find(ctx, table.Name, bson.M{"$and": conditions}, findIn(table, maxFilterKeys).SetLimit(int64(request.Limit)))
		return r.emitBatches(found, maxFilterKeys, withoutOmitted(table, emit))
	})
}

// isSearchable leaves out a name that is an operator, a path that could be read
// in more than two ways, and the values that the server compares otherwise.
func isSearchable(condition connectors.Condition) bool {
	parts := strings.Split(condition.Field, ".")
	return len(parts) <= 2 && !slices.ContainsFunc(parts, readsAsPath) && !slices.ContainsFunc(condition.Values, func(v connectors.Value) bool {
		_, isUUID := v.UUID()
		return v.Kind() == connectors.KindObject || v.Kind() == connectors.KindArray || v.Kind() == connectors.KindBSON && !isUUID
	})
}

// oneOf also passes a document in which a dotted path is one field's name.
func oneOf(condition connectors.Condition) (bson.M, error) {
	var list encoder
	list.begin()
	var forms []connectors.Value
	for _, v := range condition.Values {
		forms = append(forms, storedForms(v)...)
	}
	for i, v := range forms {
		list.value(strconv.Itoa(i), v)
	}
	list.end(0)
	test := bson.M{condition.Field: bson.M{"$in": bson.RawValue{Type: bson.TypeArray, Value: list.buf}}}
	if strings.Contains(condition.Field, ".") {
		hasField := bson.M{"$ne": bson.A{bson.M{"$type": bson.M{"$getField": condition.Field}}, "missing"}}
		test = bson.M{"$or": bson.A{test, bson.M{"$expr": hasField}}}
	}
	return test, list.err
}

// storedForms gives a number as a double and as a decimal, because to the server
// the double 1.1 is not the decimal 1.1.
func storedForms(v connectors.Value) []connectors.Value {
	forms := []connectors.Value{v}
	if !v.Kind().IsNumber() || v.Kind() == connectors.KindInt {
		return forms
	}
	for _, kind := range []connectors.Kind{connectors.KindFloat, connectors.KindDecimal} {
		if number, err := sqltarget.Fit(v, &connectors.Column{Kind: kind}, nil); err == nil && kind != v.Kind() {
			forms = append(forms, number)
		}
	}
	return forms
}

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
