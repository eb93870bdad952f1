package mongodb

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/connectors"
)

func committedAt(event bson.Raw) time.Time {
	wall, _ := event.Lookup("wallTime").TimeOK()
	return wall
}

// followed finds the table that a field of the current event names, if the
// event comes after that table joined the flow.
func (l *changeLog) followed(event bson.Raw, field string) (followedTable, bool) {
	name, _ := event.Lookup(field, "coll").StringValueOK()
	table, ok := l.tables[name]
	return table, ok && !table.since.covers(l.stream.at)
}

// addEvent passes over events that change no row, such as a new index.
func (l *changeLog) addEvent(batch *connectors.LogBatch, event bson.Raw) error {
	operation, _ := event.Lookup("operationType").StringValueOK()
	if operation == "rename" {
		database, _ := event.Lookup("to", "db").StringValueOK()
		if table, ok := l.followed(event, "to"); ok && database == l.conn.db.Name() {
			batch.Altered = append(batch.Altered, connectors.TableChange{Table: table.Table, Refresh: true})
		}
	}
	table, ok := l.followed(event, "ns")
	if !ok {
		return nil
	}
	switch operation {
	case "insert":
		return l.addChange(batch, table, connectors.OpInsert, event)
	case "update", "replace":
		return l.addChange(batch, table, connectors.OpUpdate, event)
	case "delete":
		return l.addChange(batch, table, connectors.OpDelete, event)
	case "drop", "rename":
		batch.Altered = append(batch.Altered, connectors.TableChange{Table: connectors.Table{Name: table.Table.Name}, Dropped: true})
	case "create":
		batch.Altered = append(batch.Altered, connectors.TableChange{Table: table.Table, Refresh: true})
	}
	return nil
}

func (l *changeLog) addChange(batch *connectors.LogBatch, table followedTable, op connectors.Op, event bson.Raw) error {
	key, err := l.decoder.decode(event.Lookup("documentKey").Value)
	if err != nil {
		return err
	}
	change := connectors.Change{Table: table.Table.Name, Op: op, Key: key.Key(idOnly)}
	document, exists := event.Lookup("fullDocument").DocumentOK()
	if !exists && op != connectors.OpDelete && !l.conn.sharded {
		// The document has gone since this update, and a later event says how.
		return nil
	}
	if op == connectors.OpUpdate {
		if err := l.addUpdateDetails(&change, table, event); err != nil {
			return err
		}
	}
	batch.Committed = committedAt(event)
	if !exists {
		batch.Changes = append(batch.Changes, change)
		if l.conn.sharded {
			l.unconfirmed++
		}
		return nil
	}
	if change.Row, err = l.decoder.decode(document); err != nil {
		return err
	}
	batch.Changes = appendUpsert(batch.Changes, change)
	return nil
}

// appendUpsert gives a change the key of its row, which was looked up later and may
// be spelled otherwise: under a collation, or as 1.00 for 1.0. The old spelling is deleted.
func appendUpsert(changes []connectors.Change, change connectors.Change) []connectors.Change {
	logged := change.Key
	change.Key = change.Row.Key(idOnly)
	if !logged[0].Equal(change.Key[0]) && logged.ID() == change.Key.ID() {
		changes = append(changes, connectors.Change{Table: change.Table, Op: connectors.OpDelete, Key: logged})
		change.Op, change.Changed = connectors.OpInsert, nil
	}
	return append(changes, change)
}

func (l *changeLog) addUpdateDetails(change *connectors.Change, table followedTable, event bson.Raw) (err error) {
	if table.Changed {
		description, ok := event.Lookup("updateDescription").DocumentOK()
		// Where a dotted name cannot be told from a path, every field counts as changed.
		if ok && (l.conn.namesPaths || !slices.ContainsFunc(changedPaths(description), readsAsPath)) {
			change.Changed = changedFields(description)
		}
	}
	if !table.Before {
		return nil
	}
	before, ok := event.Lookup("fullDocumentBeforeChange").DocumentOK()
	if !ok {
		return connectors.WithRemedy(
			fmt.Errorf("%s: the pre-image of an update to %s was not recorded, or has expired", change.Table, change.Key.Describe(idOnly)),
			"run %s and reset the flow, or remove enablePreImage()", enablePreImages(change.Table))
	}
	change.Before, err = l.decoder.decode(before)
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
