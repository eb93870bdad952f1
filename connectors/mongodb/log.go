package mongodb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/connectors"
)

// changeLog is one change stream on the database, for all of a flow's collections.
type changeLog struct {
	client  *client
	oplog   *oplog
	reader  *reader
	server  string
	stream  *stream
	tables  map[string]followedTable
	decoder decoder
	// unconfirmed counts those of the batch's changes; see isUnconfirmed.
	unconfirmed int
}

type followedTable struct {
	connectors.LogTable
	since place
}

func (src *logSource) OpenLog(ctx context.Context, request connectors.LogRequest) (connectors.Log, error) {
	from, err := parsePosition(request.From)
	if err != nil {
		return nil, err
	}
	identity, err := src.client.Identity(ctx)
	if err != nil {
		return nil, err
	}
	if identity.Server != from.Server {
		return nil, connectors.WithRemedy(errors.New("the saved log position belongs to another MongoDB server"),
			"point the data source at the first server again, or reset the flow")
	}
	l := &changeLog{client: src.client, oplog: src.oplog, reader: src.reader, server: from.Server, tables: map[string]followedTable{}}
	witness := from.Witness
	for _, table := range request.Tables {
		since := from
		if table.Since != nil {
			if since, err = parsePosition(table.Since); err != nil {
				return nil, err
			}
		}
		l.tables[table.Table.Name] = followedTable{table, since.place}
		witness = max(witness, since.Witness)
	}
	if err := src.oplog.checkHistory(ctx, from.place, witness); err != nil {
		return nil, err
	}
	if witness == 0 {
		if witness, err = src.oplog.findWitness(ctx, from.Time); err != nil {
			return nil, err
		}
	}
	if l.stream, err = src.openStream(ctx, from.place, request.Tables); err != nil {
		return nil, err
	}
	l.stream.witness = witness
	return l, nil
}

func (l *changeLog) Read(ctx context.Context, maxChanges int) (connectors.LogBatch, error) {
	var batch connectors.LogBatch
	start, size := l.stream.at, 0
	l.unconfirmed = 0
	for l.stream.at == start || l.stream.buffered() {
		event, err := l.stream.next(ctx)
		if err == nil && event != nil {
			size += len(event)
			err = l.addEvent(&batch, event)
		}
		if err != nil {
			return connectors.LogBatch{}, err
		}
		if len(batch.Changes) >= max(maxChanges, 1) || len(batch.Altered) > 0 || size >= connectors.MaxBatchBytes || l.unconfirmed >= maxUnconfirmed {
			break
		}
	}
	if l.client.sharded && len(batch.Changes) > 0 {
		var err error
		if batch.Changes, err = l.reader.confirm(ctx, batch.Changes); err != nil {
			return connectors.LogBatch{}, err
		}
	}
	batch.Position = l.stream.at.position(l.server, l.stream.witness)
	return batch, nil
}

func (l *changeLog) Head(ctx context.Context) (connectors.Position, error) {
	head, err := l.oplog.head(ctx)
	if err == nil {
		l.stream.awaited.Store(uint64(head.Time))
	}
	return head.position(l.server, 0), err
}

func (l *changeLog) Covers(position, mark connectors.Position) bool {
	reached, err := parsePosition(position)
	wanted, markErr := parsePosition(mark)
	return err == nil && markErr == nil && reached.covers(wanted.place)
}

// Ack does nothing, since the oplog is trimmed by size and age alone.
func (l *changeLog) Ack(context.Context, connectors.Position) error { return nil }

func (l *changeLog) Close() error {
	l.stream.close()
	return nil
}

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
		if table, ok := l.followed(event, "to"); ok && database == l.client.db.Name() {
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
	if !exists && op != connectors.OpDelete && !l.client.sharded {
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
		if l.client.sharded {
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
		if ok && (l.client.namesPaths || !slices.ContainsFunc(changedPaths(description), readsAsPath)) {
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
