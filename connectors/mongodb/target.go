package mongodb

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"tap/connectors"
)

const (
	// keyField holds the array of key values in a document from listKeys.
	keyField     = "key"
	keyBatchRows = 5000
)

// target is an open collection. It does not change once open.
type target struct {
	keying
	client *client
	reader *reader
	leaser *leaser
	spec   connectors.TargetSpec
	info   *collectionInfo
	// written names the fields that an upsert removes if its row lacks them.
	written []string
	// tx is set in a copy that writes within a transaction.
	tx *transaction
}

var _ interface {
	connectors.KeyLister
	connectors.Finisher
	connectors.Memoizer
} = (*target)(nil)

// writtenFields leaves out the names that no upsert could remove: the document's own _id, and one that BSON cannot hold.
func writtenFields(spec connectors.TargetSpec) []string {
	written := slices.Clone(spec.Written)
	if spec.MarkDeleted {
		written = append(written, connectors.DeletedAtField)
	}
	return slices.DeleteFunc(written, func(name string) bool {
		return name == idField && slices.Equal(spec.Table.Key, idOnly) || strings.Contains(name, "\x00")
	})
}

func (t *target) StoredKey(key connectors.Key) connectors.Key {
	return t.withExactTime(t.storedKey(key))
}

// withExactTime ends a version's stored key with its instant, in place of a stand-in.
func (t *target) withExactTime(key connectors.Key) connectors.Key {
	last := len(key) - 1
	if !t.holdsVersions() || len(key) != len(t.fields) {
		return key
	}
	standIn := key[last]
	if standIn.Kind() == connectors.KindObject {
		standIn = standIn.Object().Get(dateWrapper)
	}
	exact, err := time.Parse(time.RFC3339, standIn.Text())
	if err != nil {
		return key
	}
	return append(key[:last:last], connectors.Instant(exact))
}

func (t *target) holdsVersions() bool {
	return t.spec.Journal && len(t.fields) > 0 && t.fields[len(t.fields)-1] == connectors.ValidFromField
}

func (t *target) Memo() []byte {
	stored, _ := json.Marshal(memo{memoVersion, t.info.uuid(), t.idParts, t.byFields, t.wrapped}) // plain fields always encode
	return stored
}

func (t *target) Keys(ctx context.Context, emit func([]connectors.Key) error) error {
	var fields []string
	if t.byFields {
		fields = t.fields
	}
	return t.reader.listKeys(ctx, t.spec.Table.Name, fields, func(documents []connectors.Record) error {
		keys := make([]connectors.Key, len(documents))
		for i, document := range documents {
			if t.byFields {
				keys[i] = document.Get(keyField).Array()
			} else {
				keys[i] = t.keyOfID(document.Get(idField))
			}
			keys[i] = t.withExactTime(keys[i])
		}
		return emit(keys)
	})
}

// listKeys streams each document's _id, with the values of fields under keyField.
func (r *reader) listKeys(ctx context.Context, table string, fields []string, emit func([]connectors.Record) error) error {
	values := bson.A{}
	for _, field := range fields {
		values = append(values, bson.M{"$getField": bson.M{"$literal": field}})
	}
	pipeline := bson.A{bson.M{"$project": bson.M{keyField: values}}}
	query := func() (*mongo.Cursor, error) { return r.client.latest(table).Aggregate(ctx, pipeline) }
	return r.emitBatches(r.documents(ctx, query), keyBatchRows, emit)
}

// Finish indexes the key's fields. The index is not unique, because _id already
// is, and because the fields may hold truncated dates.
func (t *target) Finish(ctx context.Context) error {
	if !t.needsIndex() {
		return nil
	}
	var fields bson.D
	for _, field := range t.fields {
		fields = append(fields, bson.E{Key: field, Value: 1})
	}
	_, err := t.client.db.Collection(t.spec.Table.Name).Indexes().CreateOne(ctx, mongo.IndexModel{Keys: fields})
	if err != nil && !hasCode(err, codeIndexOptionsConflict, codeIndexSpecsConflict) {
		return fmt.Errorf("index the key of %s: %w", t.spec.Table.Name, t.client.explain(err))
	}
	return nil
}

func (k keying) needsIndex() bool {
	return len(k.fields) > 0 && !k.keyIsID() && !k.parallelArrays && !slices.ContainsFunc(k.fields, readsAsPath)
}
