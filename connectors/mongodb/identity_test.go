package mongodb_test

import (
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/connectors"
	"tap/internal/expect"
	"tap/internal/poll"
	"tap/internal/testserver"
)

// expectOtherServer repeats a call until it names the cause. No try may succeed.
func expectOtherServer(t *testing.T, call func() error) {
	t.Helper()
	poll.Until(t, "the other server to be noticed", func() bool {
		err := call()
		if !connectors.IsTransient(err) {
			t.Fatalf("got %v, want a transient error", err)
		}
		return strings.Contains(err.Error(), "another MongoDB server")
	})
}

func TestNothingIsReadOrWrittenOnceTheAddressLeadsToAnotherServer(t *testing.T) {
	first := newFixture(t)
	other := fixtureOn(t, testserver.PrivateMongoDB(t, true))
	other.DB = other.DB.Client().Database(first.DB.Name())
	f, p := first.throughProxy()
	identity, err := f.conn.Identity(t.Context())
	expect.NoError(t, err)
	request := f.follow(connectors.LogTable{}, "t").request
	log, err := f.conn.OpenLog(t.Context(), request)
	expect.NoError(t, err)
	defer log.Close()
	other.insert("t", bson.M{"_id": "theirs"})

	p.leadTo(other)
	poll.Until(t, "the stream to fail", func() bool {
		batch, err := log.Read(t.Context(), 10)
		if len(batch.Changes) > 0 || err != nil && !connectors.IsTransient(err) {
			t.Fatalf("the stream gave %v, %v", batch.Changes, err)
		}
		return err != nil
	})
	expectOtherServer(t, func() error {
		_, err := scanAfter(t, f.conn, request.Tables[0].Table, nil, nil)
		return err
	})
	expectOtherServer(t, func() error { return connectors.Clear(t.Context(), f.conn, "t") })
	expectOtherServer(t, func() error { return f.trySwap(t.Context()) })
	other.expect("t", `{"_id":"theirs"}`)

	p.leadTo(first)
	poll.Until(t, "the first server to be accepted again", func() bool {
		again, _ := f.conn.Identity(t.Context())
		return again == identity
	})
}

func TestAFailoverIsNeitherAnotherServerNorARestoreAndKeepsTheFence(t *testing.T) {
	t.Parallel()
	f := fixtureOn(t, testserver.PrivateMongoDB(t, true))
	successor := f.AddMember(t)
	log := f.follow(connectors.LogTable{}, "source")
	f.insert("source", bson.M{"_id": 1})
	log.expect("insert source 1")
	p, held, result := lateWrites["insert"].start(f)
	p.cut()
	<-result
	newer := f.writeNewer()

	successor.StepUp(t)
	poll.Until(t, "the new primary to be used", func() bool { return f.trySwap(t.Context()) == nil })
	_, err := successor.DB.Collection("source").InsertOne(t.Context(), bson.M{"_id": 2})
	expect.NoError(t, err)
	log.expect("insert source 2")

	f.StepUp(t)
	held.deliver()
	poll.Until(t, "the first primary to be used", func() bool { return f.trySwap(t.Context()) == nil })
	f.expectAsInserted(keyedBy("id"), newer)
}
