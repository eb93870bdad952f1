package bench

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"golang.org/x/sync/errgroup"
)

// bareLoop follows the binlog, and replaces one document for each updated order
// or item. It joins nothing, and keeps no position.
type bareLoop struct {
	*lab
	source  shop
	columns map[string][]string
	syncer  *replication.BinlogSyncer
	stop    context.CancelFunc
	running errgroup.Group
}

func (l *lab) binlogEnd() (end mysql.Position) {
	var ignored string
	l.must(l.mysql().DB.QueryRow("SHOW BINARY LOG STATUS").Scan(&end.Name, &end.Pos, &ignored, &ignored, &ignored))
	return end
}

// startBareLoop makes a loop that writes each event by itself, or else gathers all that have arrived.
func (l *lab) startBareLoop(source shop, gathers bool) *bareLoop {
	server := l.mysql()
	b := &bareLoop{lab: l, source: source, columns: map[string][]string{}}
	for _, table := range []string{ordersTable, itemsTable} {
		l.must(l.collection(table).Drop(l.Context()))
		l.must(l.mongodb().DB.CreateCollection(l.Context(), table))
		for row := range l.rows(server.DB, "SELECT * FROM "+source.table(table)+" LIMIT 1") {
			for _, field := range row {
				b.columns[table] = append(b.columns[table], field.Key)
			}
		}
	}
	b.syncer = replication.NewBinlogSyncer(replication.BinlogSyncerConfig{
		ServerID: 1000, Host: server.Host, Port: uint16(l.number(server.Port)), User: "root", Logger: slog.New(slog.DiscardHandler),
	})
	events, err := b.syncer.StartSync(l.binlogEnd())
	l.must(err)
	var ctx context.Context
	ctx, b.stop = context.WithCancel(l.Context())
	b.running.Go(func() error {
		for {
			event, err := events.GetEvent(ctx)
			if err != nil {
				return err
			}
			arrived := []*replication.BinlogEvent{event}
			if gathers {
				arrived = append(arrived, events.DumpEvents()...)
			}
			if err := b.apply(arrived); err != nil {
				return err
			}
		}
	})
	return b
}

func (b *bareLoop) apply(events []*replication.BinlogEvent) error {
	writes := map[string][]mongo.WriteModel{}
	for _, event := range events {
		if update, ok := event.Event.(*replication.RowsEvent); ok {
			table := string(update.Table.Table)
			for images := range slices.Chunk(update.Rows, 2) {
				writes[table] = append(writes[table], b.replacement(table, images[1]))
			}
		}
	}
	for table, models := range writes {
		if _, err := b.collection(table).BulkWrite(b.Context(), models); err != nil {
			return err
		}
	}
	return nil
}

func (b *bareLoop) replacement(table string, values []any) mongo.WriteModel {
	var row bson.D
	for i, name := range b.columns[table] {
		row = append(row, bson.E{Key: name, Value: values[i]})
	}
	var id any = idOf(row)
	if table == itemsTable {
		id = row[:2]
	}
	return mongo.NewReplaceOneModel().SetFilter(bson.D{{Key: "_id", Value: id}}).SetReplacement(row).SetUpsert(true)
}

// stopAndCheck wants that many documents, each with the values of its row.
func (b *bareLoop) stopAndCheck(changes int) {
	b.stop()
	if err := b.running.Wait(); !errors.Is(err, context.Canceled) {
		b.Fatal(err)
	}
	b.syncer.Close()
	var written, rows []bson.Raw
	for table, only := range map[string]string{ordersTable: "", itemsTable: " AND order_item_id = 1"} {
		ids := "0"
		for document := range b.collection(table).all() {
			written, ids = append(written, slices.Clone(document)), fmt.Sprint(ids, ",", document.Lookup("order_id").AsInt64())
		}
		rows = slices.AppendSeq(rows, b.documents(b.rows(b.mysql().DB, "SELECT * FROM "+b.source.table(table)+" WHERE order_id IN ("+ids+")"+only)))
	}
	want := digestOf(slices.Values(rows), untyped)
	want.Documents = changes
	b.expect("the bare loop's output", digestOf(slices.Values(written), untyped), want)
}
