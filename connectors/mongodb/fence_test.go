package mongodb_test

import (
	"context"
	"errors"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"tap/connectors"
	"tap/connectors/connectortest"
	"tap/connectors/mongodb"
	"tap/internal/expect"
	"tap/internal/poll"
)

// aWrite is in every write command to a target's collection, and in nothing else.
const aWrite = "collectionUUID"

// lateWrite is a write that the network holds back, over 20 rows that are there.
type lateWrite struct {
	template connectors.Write
	rows     []connectors.Record
	// heldAt is in the message that is held.
	heldAt string
}

var lateWrites = map[string]lateWrite{
	"insert":          {asInsert, numbered(20, 21, "v", "late"), aWrite},
	"update":          {asUpsert, numbered(0, 1, "v", "late"), aWrite},
	"grouped updates": {asUpsert, numbered(0, 20, "v", "late"), aWrite},
	"delete":          {asDelete, numbered(0, 20), aWrite},
}

// start returns once the write is held. Its result comes when it is delivered or its client is cut off.
func (l lateWrite) start(f fixture) (*proxy, *trap, <-chan error) {
	earlier, p := f.throughProxy()
	w := earlier.open(keyedBy("id"))
	w.apply(asUpsert, numbered(0, 20, "v", "first")...)
	held, result := p.hold(l.heldAt), make(chan error, 1)
	go func() {
		_, err := w.try(l.template, l.rows...)
		result <- err
	}()
	<-held.caught
	return p, held, result
}

// writeNewer begins an epoch, and undoes all that a late write could do.
func (f fixture) writeNewer() []connectors.Record {
	newer := numbered(0, 20, "v", "newer")
	w := f.open(keyedBy("id"))
	w.apply(asUpsert, newer...)
	w.apply(asDelete, numbered(20, 21)...)
	return newer
}

func TestAReplicaSetRefusesAWriteThatArrivesAfterANewerOne(t *testing.T) {
	t.Parallel()
	server := securedMongoDB(t, true)
	for name, late := range lateWrites {
		t.Run(name, func(t *testing.T) {
			f := anotherDatabase(t, *server)
			p, held, result := late.start(f)
			p.cut()
			if err := <-result; !connectors.IsTransient(err) {
				t.Fatalf("the write that was cut off gave %v", err)
			}
			newer := f.writeNewer()
			held.deliver()
			f.expectAsInserted(keyedBy("id"), newer)
		})
	}
}

func TestAFrozenWriterHoldsNobodyUpAndLosesItsWrite(t *testing.T) {
	for name, late := range map[string]lateWrite{
		"before an insert": lateWrites["insert"],
		"before a commit":  {asDelete, numbered(0, 20), "commitTransaction"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			_, held, result := late.start(f)
			newer := f.writeNewer()
			held.deliver()
			if err := <-result; !errors.Is(err, connectors.ErrLeaseLost) {
				t.Errorf("the writer that woke got %v", err)
			}
			f.expectAsInserted(keyedBy("id"), newer)
		})
	}
}

// A writer whose transaction has failed kills its session, which the next epoch may be retiring just then.
func TestAnEpochBeginsWhileTheLastOneKillsItsSessions(t *testing.T) {
	f := newFixture(t)
	f.takeLease()
	for range 10 {
		var sessions bson.A
		ids, err := f.documents(connectors.LeaseTable)[0].Lookup("sessions").Array().Values()
		expect.NoError(t, err)
		for _, id := range ids {
			sessions = append(sessions, bson.M{"id": id})
		}
		swapped := make(chan error, 1)
		go func() { swapped <- f.trySwap(t.Context()) }()
		for kills := 0; len(swapped) == 0 && kills < 100; kills++ {
			f.admin(bson.D{{Key: "killSessions", Value: sessions}})
		}
		expect.NoError(t, <-swapped)
	}
}

func TestAStandaloneServerGetsNoNewerWriteWhileAnEarlierOneMayArrive(t *testing.T) {
	t.Parallel()
	server := securedMongoDB(t, false)
	for name, late := range lateWrites {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := anotherDatabase(t, *server)
			p, held, result := late.start(f)
			p.cut()
			<-result
			err := f.trySwap(t.Context())
			if !connectors.IsTransient(err) {
				t.Fatalf("an epoch began beside a held write: %v", err)
			}
			expect.Error(t, err, "may still arrive", "127.0.0.1:")
			held.deliver()
			f.expectAsInserted(keyedBy("id"), f.writeNewer())
		})
	}
	t.Run("suite", func(t *testing.T) {
		t.Parallel()
		connectortest.Leases(t, func(t *testing.T) connectortest.Harness {
			another := anotherDatabase(t, *server)
			return connectortest.Harness{Driver: mongodb.Driver(), Options: another.Options, Database: database{another.DB}, Schemaless: true}
		})
	})
}

func TestAWriteWaitsForAnApplicationsTransaction(t *testing.T) {
	for name, template := range map[string]connectors.Write{"updates": asUpsert, "deletes": asDelete} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			w := f.open(keyedBy("id"))
			w.apply(asInsert, numbered(0, 20, "v", 0)...)
			application, err := f.DB.Client().StartSession()
			expect.NoError(t, err)
			defer application.EndSession(t.Context())
			expect.NoError(t, application.StartTransaction())
			_, err = f.DB.Collection("t").UpdateByID(mongo.NewSessionContext(t.Context(), application), 19, bson.M{"$set": bson.M{"v": -1}})
			expect.NoError(t, err)

			rows, result := numbered(0, 20, "v", 1), make(chan error, 1)
			go func() {
				rejected, err := w.try(template, rows...)
				for _, rejection := range rejected {
					err = rejection.Cause
				}
				result <- err
			}()
			poll.Until(t, "the other rows to be written", func() bool {
				left, err := f.DB.Collection("t").CountDocuments(t.Context(), bson.M{"v": 0})
				return err == nil && left == 1
			})
			expect.NoError(t, application.CommitTransaction(t.Context()))
			expect.NoError(t, <-result)
			if template.Delete {
				rows = nil
			}
			f.expectAsInserted(keyedBy("id"), rows)
		})
	}
}

func TestAWriteThatIsGivenUpLeavesNoDocumentLocked(t *testing.T) {
	f := newFixture(t)
	p, _, result := lateWrite{asDelete, numbered(0, 20), "commitTransaction"}.start(f)
	p.cut()
	<-result
	ctx, cancel := context.WithTimeout(t.Context(), poll.Deadline/2)
	defer cancel()
	updated, err := f.DB.Collection("t").UpdateByID(ctx, 0, bson.M{"$set": bson.M{"v": "theirs"}})
	expect.NoError(t, err)
	expect.Equal(t, updated.MatchedCount, 1)
}

func TestClearEmptiesEveryKindOfCollection(t *testing.T) {
	f := newFixture(t)
	f.takeLease()
	f.run(`{"create": "capped", "capped": true, "size": 4096}`)
	f.run(`{"create": "series", "timeseries": {"timeField": "at"}}`)
	for _, id := range mixedIDs() {
		f.insert("t", parse(t, `{"_id": `+id+`}`))
	}
	for _, name := range []string{"t", "capped", "series"} {
		f.insert(name, parse(t, `{"at": {"$date": "2020-01-01T00:00:00Z"}}`))
		expect.NoError(t, connectors.Clear(t.Context(), f.conn, name))
		f.expect(name)
		expect.NoError(t, connectors.Drop(t.Context(), f.conn, name))
	}
	tables, err := f.conn.Tables(t.Context())
	expect.NoError(t, err)
	expect.Printed(t, tables, "[]")
}
