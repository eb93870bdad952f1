package mongodb

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

var _ connectors.Matcher = (*conn)(nil)

func (c *conn) Match(ctx context.Context, request connectors.MatchRequest, emit func([]connectors.Record) error) error {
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
	return c.read(ctx, table, func(ctx context.Context) error {
		found := c.find(ctx, table.Name, bson.M{"$and": conditions}, findIn(table, maxFilterKeys).SetLimit(int64(request.Limit)))
		return c.emitBatches(found, maxFilterKeys, withoutOmitted(table, emit))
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
