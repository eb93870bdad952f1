package bench

import (
	"bytes"
	"database/sql"
	"hash/crc64"
	"iter"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// digest stands for a set of documents, in any order.
type digest struct {
	Documents int
	Sum       uint64
}

// form is the part of a document that has to be right.
type form func(bson.Raw) []byte

var checksumTable = sync.OnceValue(func() *crc64.Table { return crc64.MakeTable(crc64.ECMA) })

func digestOf(documents iter.Seq[bson.Raw], f form) (d digest) {
	for document := range documents {
		d.Documents++
		d.Sum += crc64.Checksum(f(document), checksumTable())
	}
	return d
}

// exact has every name, type and value, in their order.
func exact(document bson.Raw) []byte { return document }

// untyped has what comes through a pipe of text: names and values, but no types, field order or _id.
func untyped(document bson.Raw) []byte {
	return appendUntyped(nil, bsoncore.Value{Type: bsoncore.TypeEmbeddedDocument, Data: document})
}

func appendUntyped(text []byte, v bsoncore.Value) []byte {
	switch v.Type {
	case bsoncore.TypeEmbeddedDocument, bsoncore.TypeArray:
		fields, _ := bsoncore.Document(v.Data).Elements() // the driver has read it
		slices.SortFunc(fields, func(a, b bsoncore.Element) int { return bytes.Compare(a.KeyBytes(), b.KeyBytes()) })
		text = append(text, '{')
		for _, field := range fields {
			if field.Key() != "_id" {
				text = append(appendUntyped(append(append(text, field.KeyBytes()...), ':'), field.Value()), ',')
			}
		}
		return append(text, '}')
	case bsoncore.TypeNull:
		return append(text, "NULL"...)
	case bsoncore.TypeString:
		return append(text, strings.TrimSuffix(v.StringValue(), ".000000")...) // JSON_OBJECT gives times microseconds
	case bsoncore.TypeDateTime:
		return v.Time().UTC().AppendFormat(text, time.DateTime)
	case bsoncore.TypeDouble:
		return strconv.AppendFloat(text, v.Double(), 'f', 2, 64)
	case bsoncore.TypeDecimal128:
		return append(text, bson.NewDecimal128(v.Decimal128()).String()...)
	}
	return strconv.AppendInt(text, v.AsInt64(), 10)
}

func (l *lab) tableDigest(db *sql.DB, table string) digest {
	return digestOf(l.documents(l.rows(db, "SELECT * FROM "+table)), exact)
}

func (l *lab) orderDigest(s shop) digest { return l.tableDigest(l.mysql().DB, s.table(ordersTable)) }

func (l *lab) expect(what string, got, want digest) {
	if got != want || want.Documents == 0 {
		l.Fatalf("%s is wrong: it has %+v, and should have %+v", what, got, want)
	}
}

func TestADigestSeesAWrongDocumentButNotTheirOrder(t *testing.T) {
	of := func(f form, texts ...string) digest {
		documents := make([]bson.Raw, len(texts))
		for i, text := range texts {
			if err := bson.UnmarshalExtJSON([]byte(text), false, &documents[i]); err != nil {
				t.Fatal(err)
			}
		}
		return digestOf(slices.Values(documents), f)
	}
	const first, second = `{"a": 1, "b": [{"c": 1.5}, {"c": null}]}`, `{"a": 2, "b": []}`
	for name, f := range map[string]form{"exact": exact, "untyped": untyped} {
		want := of(f, first, second)
		if of(f, second, first) != want {
			t.Errorf("%s: the order of documents counts", name)
		}
		for _, wrong := range []string{second, `{"a": 1, "b": [{"c": 1.25}, {"c": null}]}`, `{"a": 1, "b": [{"c": null}, {"c": 1.5}]}`, `{"a": 1, "b": [{"c": 1.5}, {}]}`} {
			if of(f, wrong, second) == want {
				t.Errorf("%s: %s passes for %s", name, wrong, first)
			}
		}
	}
	if retyped := `{"a": "2", "b": []}`; of(exact, retyped) == of(exact, second) || of(untyped, retyped) != of(untyped, second) {
		t.Error("a type should count in the exact form alone")
	}
}
