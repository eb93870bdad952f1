package preview

import (
	"context"
	"encoding/base64"
	"encoding/csv"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/node/lookup"
	"tap/runtime/plan"
)

// pick emits the row with the key that the user wrote, if the table has it. A
// row of a table with no key is picked by its number.
func (r *reader) pick(ctx context.Context, text string, emit func([]dataflow.Change) error) error {
	zone := time.UTC
	if zoned, ok := r.Source.(connectors.Zoned); ok {
		zone = zoned.Zone()
	}
	conditions := parseKey(text, r.Table.Key, zone)
	if conditions == nil {
		return nil
	}
	choose := func(rows []dataflow.Change) error {
		i := slices.IndexFunc(rows, func(row dataflow.Change) bool { return hasKey(row.Key, conditions) })
		if i < 0 {
			return nil
		}
		if err := emit(rows[i : i+1]); err != nil {
			return err
		}
		return errEnough
	}
	matcher, ok := r.matcher()
	if !ok || len(r.Table.Key) == 0 {
		return r.scan(ctx, choose)
	}
	searches := make([]lookup.Search, len(conditions))
	for i, condition := range conditions {
		searches[i].Condition = condition
	}
	rows, err := r.search(ctx, matcher, searches)
	if chosen := choose(rows); chosen != nil {
		return chosen
	}
	return err
}

func hasKey(key connectors.Key, conditions []connectors.Condition) bool {
	for i, condition := range conditions {
		if !slices.ContainsFunc(condition.Values, func(v connectors.Value) bool { return connectors.Key{v}.ID() == key[i:i+1].ID() }) {
			return false
		}
	}
	return true
}

// parseKey reads a value for each of the key's fields, with or without its name.
// It gives nil if they do not pair up.
func parseKey(text string, fields []string, zone *time.Location) []connectors.Condition {
	if len(fields) == 0 {
		fields = []string{"row"}
	}
	parts := []string{text}
	if len(fields) > 1 {
		list := csv.NewReader(strings.NewReader(text))
		list.LazyQuotes, list.TrimLeadingSpace = true, true
		if parts, _ = list.Read(); len(parts) != len(fields) {
			return nil
		}
	}
	conditions := make([]connectors.Condition, len(fields))
	for i, field := range fields {
		part := parts[i]
		if named := slices.IndexFunc(parts, func(part string) bool { return strings.HasPrefix(part, field+"=") }); named >= 0 {
			part = parts[named][len(field)+1:]
		}
		conditions[i] = connectors.Condition{Field: field, Values: meanings(part, zone)}
	}
	return conditions
}

// meanings lists the values that are printed as text.
func meanings(text string, zone *time.Location) []connectors.Value {
	values := []connectors.Value{connectors.Text(text)}
	if v, err := connectors.ParseJSON(text); err == nil && !v.IsNull() {
		values = append(values, v)
	}
	if moment, ok := connectors.ParseMoment(text, zone); ok {
		values = append(values, moment)
	}
	if id, err := hex.DecodeString(text); err == nil && len(id) == len([12]byte{}) {
		values = append(values, connectors.ObjectID([12]byte(id)))
	}
	if id, err := uuid.Parse(text); err == nil {
		values = append(values, connectors.UUID(id))
	}
	if data, err := base64.StdEncoding.DecodeString(text); err == nil {
		values = append(values, connectors.Bytes(data))
	}
	return values
}

func errNoSuchKey(text string, routes []*plan.Route) error {
	missing := fmt.Errorf("no source row has the key %q", text)
	switch {
	case len(routes) != 1:
		return missing
	case len(routes[0].Root.Table.Key) == 0:
		return connectors.WithRemedy(missing, "%s has no key, so give a row's number, from 1", routes[0].Root.Name)
	}
	return connectors.WithRemedy(missing, "the key of %s is %s", routes[0].Root.Name, strings.Join(routes[0].Root.Table.Key, ","))
}
