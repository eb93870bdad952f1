package mongodb

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/connectors"
)

// event is a decoded change event. One that changes no row, such as a new index, has only its place.
type event struct {
	at        place
	bytes     int
	committed time.Time
	// transaction is the session's id and the transaction's number in it, or empty for a plain write.
	transaction string
	change      connectors.Change
	// needsDocument means that only the collection can tell what the change comes to.
	needsDocument bool
	altered       []connectors.TableChange
}

func (e *event) hasChange() bool { return e.change.Table != "" }

// goesWith reports whether the next event is of the same transaction, or of the same batch of plain
// writes. Those share a time, except that each shard logs its part of a transaction at a time of its own.
func (e *event) goesWith(next *event) bool {
	return e.at.Time == next.at.Time || e.transaction != "" && e.transaction == next.transaction
}

func (e *event) transactionName() string {
	if e.transaction != "" {
		return e.transaction
	}
	at := e.at.Time.timestamp()
	return fmt.Sprintf("%d:%d", at.T, at.I)
}

func committedAt(raw bson.Raw) time.Time {
	wall, _ := raw.Lookup("wallTime").TimeOK()
	return wall
}

func transactionOf(raw bson.Raw) string {
	number, ok := raw.Lookup("txnNumber").AsInt64OK()
	if !ok {
		return ""
	}
	_, id, _ := raw.Lookup("lsid", "id").BinaryOK()
	session, _ := uuid.FromBytes(id) // the server takes no other form
	return session.String() + ":" + strconv.FormatInt(number, 10)
}

// followed finds the table that a field of the current event names, if the
// event comes after that table joined the flow.
func (l *changeLog) followed(raw bson.Raw, field string) (followedTable, bool) {
	name, _ := raw.Lookup(field, "coll").StringValueOK()
	table, ok := l.tables[name]
	return table, ok && !table.since.covers(l.stream.at)
}

// decode reads the stream's current event.
func (l *changeLog) decode(raw bson.Raw) (e event, err error) {
	e = event{at: l.stream.at, bytes: len(raw), committed: committedAt(raw), transaction: transactionOf(raw)}
	operation, _ := raw.Lookup("operationType").StringValueOK()
	if operation == "rename" {
		database, _ := raw.Lookup("to", "db").StringValueOK()
		if table, ok := l.followed(raw, "to"); ok && database == l.client.db.Name() {
			e.altered = append(e.altered, connectors.TableChange{Table: table.Table, Refresh: true})
		}
	}
	table, ok := l.followed(raw, "ns")
	if !ok {
		return e, nil
	}
	switch operation {
	case "insert":
		err = l.decodeChange(&e, table, connectors.OpInsert, raw)
	case "update", "replace":
		err = l.decodeChange(&e, table, connectors.OpUpdate, raw)
	case "delete":
		err = l.decodeChange(&e, table, connectors.OpDelete, raw)
	case "drop", "rename":
		e.altered = append(e.altered, connectors.TableChange{Table: connectors.Table{Name: table.Table.Name}, Dropped: true})
	case "create":
		e.altered = append(e.altered, connectors.TableChange{Table: table.Table, Refresh: true})
	}
	return e, err
}

func (l *changeLog) decodeChange(e *event, table followedTable, op connectors.Op, raw bson.Raw) error {
	key, err := l.decoder.decode(raw.Lookup("documentKey").Value)
	if err != nil {
		return err
	}
	e.change = connectors.Change{Table: table.Table.Name, Op: op, Key: key.Key(idOnly)}
	if err := l.addOldDocument(&e.change, table, raw); err != nil {
		return err
	}
	if op == connectors.OpUpdate && table.Changed {
		description, ok := raw.Lookup("updateDescription").DocumentOK()
		// Where a dotted name cannot be told from a path, every field counts as changed.
		if ok && (l.client.namesPaths || !slices.ContainsFunc(changedPaths(description), readsAsPath)) {
			e.change.Changed = changedFields(description)
		}
	}
	document, ok := raw.Lookup("fullDocument").DocumentOK()
	if ok {
		e.change.Row, err = l.decoder.decode(document)
	}
	// A document that moves to another shard is deleted from the old one, perhaps after the new one's insert.
	e.needsDocument = !ok && (op != connectors.OpDelete || l.client.sharded)
	return err
}

func (l *changeLog) addOldDocument(change *connectors.Change, table followedTable, raw bson.Raw) (err error) {
	isNeeded := change.Op == connectors.OpUpdate && table.Before
	isWanted := change.Op == connectors.OpUpdate && table.Updated || change.Op == connectors.OpDelete && table.Deleted
	if !isNeeded && !isWanted {
		return nil
	}
	if before, ok := raw.Lookup("fullDocumentBeforeChange").DocumentOK(); ok {
		change.Before, err = l.decoder.decode(before)
	} else if isNeeded {
		key := change.Key.Describe(idOnly)
		err = connectors.WithRemedy(
			connectors.Quoting(fmt.Errorf("%s: the pre-image of an update to %s was not recorded, or has expired", change.Table, key), key),
			"run %s and reset the flow, or remove enablePreImage()", enablePreImages(change.Table))
	}
	return err
}

// changedFields names the top-level fields that an update touched.
func changedFields(description bson.Raw) []string {
	changed := []string{}
	for _, path := range changedPaths(description) {
		// The server spells out the parts of a path in which a name holds a dot.
		name, spelledOut := description.Lookup("disambiguatedPaths", path, "0").StringValueOK()
		first, _, _ := strings.Cut(path, ".")
		if !spelledOut {
			name = first
		}
		changed = append(changed, name)
	}
	slices.Sort(changed)
	return slices.Compact(changed)
}

func changedPaths(description bson.Raw) []string {
	var paths []string
	updated, _ := bson.Raw(description.Lookup("updatedFields").Value).Elements()
	for _, field := range updated {
		paths = append(paths, field.Key())
	}
	removed, _ := bson.Raw(description.Lookup("removedFields").Value).Values()
	for _, path := range removed {
		paths = append(paths, path.StringValue())
	}
	truncated, _ := bson.Raw(description.Lookup("truncatedArrays").Value).Values()
	for _, array := range truncated {
		paths = append(paths, array.Document().Lookup("field").StringValue())
	}
	return paths
}
