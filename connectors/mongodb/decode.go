package mongodb

import (
	"errors"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tap/connectors"
)

// maxShapes bounds a decoder's memory when documents vary in shape.
const maxShapes = 1024

var errMalformed = errors.New("the server sent a malformed document")

// decoder turns BSON into records. Documents of one shape share their names,
// and nothing refers to the input. The zero decoder is ready for one goroutine.
type decoder struct {
	shapes map[string][]string
	// names and values are stacks that hold the fields of the open documents.
	// Each name ends with a zero byte.
	names     []byte
	values    []connectors.Value
	malformed bool
}

func (d *decoder) decode(document []byte) (connectors.Record, error) {
	d.malformed = false
	record := d.fields(document, true)
	if d.malformed {
		return connectors.Record{}, errMalformed
	}
	return record, nil
}

func (d *decoder) fields(document []byte, named bool) connectors.Record {
	if len(document) < bsoncore.EmptyDocumentLength {
		d.malformed = true
		return connectors.Record{}
	}
	firstName, firstValue := len(d.names), len(d.values)
	for rest := document[4 : len(document)-1]; len(rest) > 0; {
		element, next, ok := bsoncore.ReadElement(rest)
		if !ok {
			d.malformed = true
			break
		}
		name := element.KeyBytes()
		v := d.value(bsoncore.Value{Type: bsoncore.Type(element[0]), Data: element[len(name)+2:]})
		d.names = append(append(d.names, name...), 0)
		d.values = append(d.values, v)
		rest = next
	}
	record := connectors.Record{Values: slices.Clone(d.values[firstValue:])}
	if named && len(record.Values) > 0 {
		record.Names = d.shape(d.names[firstName:])
	}
	d.names, d.values = d.names[:firstName], d.values[:firstValue]
	return record
}

func (d *decoder) shape(packed []byte) []string {
	if names, ok := d.shapes[string(packed)]; ok {
		return names
	}
	if d.shapes == nil || len(d.shapes) >= maxShapes {
		d.shapes = map[string][]string{}
	}
	key := string(packed)
	d.shapes[key] = strings.Split(key[:len(key)-1], "\x00")
	return d.shapes[key]
}

func (d *decoder) rawValue(v bson.RawValue) connectors.Value {
	return d.value(bsoncore.Value{Type: bsoncore.Type(v.Type), Data: v.Value})
}

// value carries as raw BSON whatever no other kind holds exactly.
func (d *decoder) value(v bsoncore.Value) connectors.Value {
	switch v.Type {
	case bsoncore.TypeInt32:
		return connectors.Int32(v.Int32())
	case bsoncore.TypeInt64:
		return connectors.Int(v.Int64())
	case bsoncore.TypeDouble:
		return connectors.Float(v.Double())
	case bsoncore.TypeBoolean:
		return connectors.Bool(v.Boolean())
	case bsoncore.TypeNull:
		return connectors.Null()
	case bsoncore.TypeObjectID:
		return connectors.ObjectID(v.ObjectID())
	case bsoncore.TypeDecimal128:
		return connectors.Decimal(bson.NewDecimal128(v.Decimal128()).String())
	case bsoncore.TypeEmbeddedDocument:
		return connectors.Object(d.fields(v.Data, true))
	case bsoncore.TypeArray:
		return connectors.Array(d.fields(v.Data, false).Values)
	case bsoncore.TypeString:
		if text, ok := v.StringValueOK(); ok && utf8.ValidString(text) {
			return connectors.Text(text)
		}
	case bsoncore.TypeBinary:
		if subtype, data, ok := v.BinaryOK(); ok && subtype == bson.TypeBinaryGeneric {
			return connectors.Bytes(data)
		}
	case bsoncore.TypeDateTime:
		if millis := v.DateTime(); millis > math.MinInt64/1000 && millis < math.MaxInt64/1000 {
			return connectors.Instant(time.UnixMilli(millis))
		}
	default:
	}
	return connectors.BSON(byte(v.Type), v.Data)
}
