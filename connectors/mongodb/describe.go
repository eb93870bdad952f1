package mongodb

import (
	"context"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"tap/connectors"
)

// Bounds on the sample from each end of a collection, and on the fields listed for one object.
const (
	sampleRows      = 500
	sampleBatchRows = 100
	sampleBytes     = 16 << 20
	maxSampleFields = 1000
)

// Describe samples the oldest and the newest documents, which gives the same
// answer each time and shows fields that were added late.
func (r *reader) Describe(ctx context.Context, name string) (connectors.Table, error) {
	info, err := r.client.existing(ctx, name)
	if err != nil {
		return connectors.Table{}, err
	}
	table := connectors.Table{Name: name, Open: true, View: info.isView()}
	var sample fieldSample
	orders := []bson.M{{}}
	if !table.View {
		table.Key, orders = []string{idField}, []bson.M{{idField: 1}, {idField: -1}}
		sample.field(idField)
	}
	for _, order := range orders {
		if err := r.sample(ctx, name, order, &sample); err != nil {
			return connectors.Table{}, err
		}
	}
	table.Columns = sample.columns()
	if !table.View {
		table.Columns[0].Nullable = false
	}
	return table, nil
}

func (r *reader) sample(ctx context.Context, table string, order bson.M, into *fieldSample) error {
	settings := options.Find().SetSort(order).SetLimit(sampleRows).SetBatchSize(sampleBatchRows)
	size := 0
	for document, err := range r.documents(ctx, func() (*mongo.Cursor, error) { return r.client.latest(table).Find(ctx, bson.D{}, settings) }) {
		if err != nil {
			return r.client.explain(err)
		}
		into.addFields(document)
		size += len(document)
		if size > sampleBytes {
			break
		}
	}
	return nil
}

// fieldSample is what has been seen of one field, or of whole documents.
type fieldSample struct {
	kind   connectors.Kind
	types  []string
	names  []string
	fields map[string]*fieldSample
	// notUUID means that some scalar was not a UUID.
	notUUID bool
}

// field gives nil once there are too many.
func (s *fieldSample) field(name string) *fieldSample {
	if s.fields[name] == nil && len(s.names) < maxSampleFields {
		if s.fields == nil {
			s.fields = map[string]*fieldSample{}
		}
		s.names = append(s.names, name)
		s.fields[name] = &fieldSample{}
	}
	return s.fields[name]
}

func (s *fieldSample) addFields(document bson.Raw) {
	elements, _ := document.Elements() // a scan reports a malformed document
	for _, element := range elements {
		if field := s.field(element.Key()); field != nil {
			field.add(element.Value())
		}
	}
}

func (s *fieldSample) add(v bson.RawValue) {
	var kind connectors.Kind
	switch v.Type {
	case bson.TypeNull:
		return
	case bson.TypeEmbeddedDocument:
		kind = connectors.KindObject
		s.addFields(v.Document())
	case bson.TypeArray:
		kind = connectors.KindArray
		elements, _ := v.Array().Values()
		for _, element := range elements {
			if element.Type == bson.TypeEmbeddedDocument {
				s.addFields(element.Document())
			}
		}
	default:
		scalar := new(decoder).rawValue(v)
		_, isUUID := scalar.UUID()
		kind = scalar.Kind()
		s.notUUID = s.notUUID || !isUUID
	}
	s.kind = commonKind(s.kind, kind)
	if name := typeName(v.Type); !slices.Contains(s.types, name) {
		s.types = append(s.types, name)
	}
}

// commonKind lets numbers of any types join, as they often share a field.
func commonKind(seen, next connectors.Kind) connectors.Kind {
	switch {
	case seen == connectors.KindNull, seen == next, seen.IsNumber() && next.IsNumber():
		return max(seen, next)
	default:
		return connectors.KindAny
	}
}

func (s *fieldSample) columns() []connectors.Column {
	var columns []connectors.Column
	for _, name := range s.names {
		field := s.fields[name]
		column := connectors.Column{
			Name: name, Kind: field.kind, Nullable: true, Driver: driverName, Fields: field.columns(),
			Native: strings.Join(slices.Sorted(slices.Values(field.types)), " or "),
		}
		switch field.kind {
		case connectors.KindNull:
			column.Kind, column.Native, column.Open = connectors.KindAny, "null", true
		case connectors.KindObject, connectors.KindArray, connectors.KindAny:
			column.Open = true
		case connectors.KindInstant:
			column.Scale = millisecondScale
		case connectors.KindBSON:
			if !field.notUUID {
				column.Length = connectors.UUIDLength
			}
		default:
		}
		columns = append(columns, column)
	}
	return columns
}

// typeName is the name that $type knows a type by.
func typeName(t bson.Type) string {
	names := [...]string{
		"minKey", "double", "string", "object", "array", "binData", "undefined", "objectId", "bool", "date", "null",
		"regex", "dbPointer", "javascript", "symbol", "javascriptWithScope", "int", "timestamp", "long", "decimal",
	}
	switch {
	case t == bson.TypeMinKey:
		return names[0]
	case int(t) < len(names):
		return names[t]
	default:
		return "maxKey"
	}
}
