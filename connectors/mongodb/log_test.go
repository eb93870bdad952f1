package mongodb_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/connectors"
	"tap/internal/expect"
	"tap/internal/poll"
	"tap/internal/testserver"
)

type reader struct {
	f       fixture
	request connectors.LogRequest
	batches []connectors.LogBatch
}

// follow makes collections, and reads their changes from now on, as template asks.
func (f fixture) follow(template connectors.LogTable, names ...string) *reader {
	f.Helper()
	r := &reader{f: f}
	for _, name := range names {
		f.run(fmt.Sprintf(`{"create": %q, "changeStreamPreAndPostImages": {"enabled": %t}}`, name, template.Before || template.Updated))
		template.Table = f.describe(name)
		r.request.Tables = append(r.request.Tables, template)
	}
	var err error
	r.request.From, err = f.conn.Capture(f.Context(), "flow", nil)
	expect.NoError(f, err)
	return r
}

// tryDrain opens the log where it was left, reads to the end and closes it, so
// the flow is as if stopped between calls.
func (r *reader) tryDrain() (all connectors.LogBatch, err error) {
	ctx, cancel := context.WithTimeout(r.f.Context(), poll.Deadline)
	defer cancel()
	log, err := r.f.conn.OpenLog(ctx, r.request)
	if err != nil {
		return all, err
	}
	defer log.Close()
	mark, err := log.Head(ctx)
	for err == nil && !log.Covers(r.request.From, mark) {
		var batch connectors.LogBatch
		if batch, err = log.Read(ctx, 100); err == nil {
			all.Changes, all.Altered = append(all.Changes, batch.Changes...), append(all.Altered, batch.Altered...)
			r.request.From = batch.Position
			r.batches = append(r.batches, batch)
		}
	}
	return all, err
}

func (r *reader) drain() connectors.LogBatch {
	r.f.Helper()
	all, err := r.tryDrain()
	expect.NoError(r.f, err)
	return all
}

// expect drains the log, and compares its changes and then its table changes.
func (r *reader) expect(want ...string) {
	r.f.Helper()
	var got []string
	all := r.drain()
	for _, change := range all.Changes {
		got = append(got, fmt.Sprint([]string{"read", "insert", "update", "delete"}[change.Op], " ", change.Table, " ", change.Key[0]))
	}
	for _, altered := range all.Altered {
		got = append(got, fmt.Sprintf("%s dropped=%t refresh=%t", altered.Table.Name, altered.Dropped, altered.Refresh))
	}
	if !slices.Equal(got, want) {
		r.f.Fatalf("the log gave %q, want %q", got, want)
	}
}

func (f fixture) update(id int, update any) {
	f.Helper()
	_, err := f.DB.Collection("t").UpdateByID(f.Context(), id, update)
	expect.NoError(f, err)
}

func TestUpdateOfADocumentThatIsGoneLeavesOnlyItsDelete(t *testing.T) {
	f := newFixture(t)
	log := f.follow(connectors.LogTable{}, "t")
	f.insert("t", bson.M{"_id": 1})
	f.update(1, bson.M{"$set": bson.M{"v": 1}})
	f.run(`{"delete": "t", "deletes": [{"q": {}, "limit": 0}]}`)
	f.insert("t", bson.M{"_id": 2})
	log.expect("insert t 1", "delete t 1", "insert t 2")
}

func TestHugeEventIsDelivered(t *testing.T) {
	f := newFixture(t)
	log := f.follow(connectors.LogTable{Before: true, Changed: true}, "t")
	old, huge := strings.Repeat("a", 9<<20), strings.Repeat("b", 9<<20)
	f.insert("t", bson.M{"_id": 1, "v": old})
	f.update(1, bson.M{"$set": bson.M{"v": huge}})
	changes := log.drain().Changes
	if len(changes) != 2 || changes[1].Row.Get("v").Text() != huge || changes[1].Before.Get("v").Text() != old || !slices.Equal(changes[1].Changed, []string{"v"}) {
		t.Fatalf("the log gave %d changes: %.100v", len(changes), changes)
	}
	f.insert("t", bson.M{"_id": 2})
	log.expect("insert t 2")
}

func TestUpdatesByPathKeepACopyEqual(t *testing.T) {
	f := newFixture(t)
	log := f.follow(connectors.LogTable{Changed: true}, "t")
	// The padding makes the server log each update as a difference.
	f.insert("t", parse(t, `{"_id": 1, "list": [1, 2, 3], "3": {"0": 1}, "a.b": 1, "a": {"b": 1}, "gone": 1, "pad": "`+strings.Repeat("x", 500)+`"}`))
	spec := keyedBy("_id")
	spec.Table.Name, spec.Replace = "copy", true
	w := f.open(spec)
	w.apply(asInsert, log.drain().Changes[0].Row)
	for _, c := range []struct{ update, changed string }{
		{`[{"$set": {"list": {"$slice": ["$list", 2]}}}]`, "list"},
		{`{"$set": {"3.0": 2}}`, "3"},
		{`{"$set": {"a.b": 2}, "$unset": {"gone": 1}}`, "a gone"},
		{`[{"$replaceWith": {"$setField": {"field": "a.b", "input": "$$ROOT", "value": 3}}}]`, "a.b"},
		{`[{"$replaceWith": {"$setField": {"field": "a.b", "input": "$$ROOT", "value": 4}}}, {"$set": {"a.b": 5}}]`, "a a.b"},
		{`[{"$replaceWith": {"$unsetField": {"field": "a.b", "input": "$$ROOT"}}}]`, "a.b"},
		{`{"replaced": true}`, ""},
	} {
		f.run(`{"update": "t", "updates": [{"q": {}, "u": ` + c.update + `}]}`)
		change := log.drain().Changes[0]
		// MongoDB 6 does not tell a dotted name from a path, so all fields count as changed.
		if testserver.MongoVariant() == testserver.Mongo6 && strings.Contains(c.update, ".") {
			c.changed = ""
		}
		if got := strings.Join(change.Changed, " "); got != c.changed {
			t.Errorf("%s changed %q, want %q", c.update, got, c.changed)
		}
		w.apply(connectors.Write{Only: change.Changed}, change.Row)
		f.expectCopy("copy", "t")
	}
}

func TestMissingPreImagesAreRefusedWithTheRemedy(t *testing.T) {
	f := newFixture(t)
	log := f.follow(connectors.LogTable{}, "t")
	log.request.Tables[0].Before = true
	findings := f.conn.CheckLog(t.Context(), log.request)
	expect.Error(t, findings.Err(), "pre-images", `collMod: "t"`)
	f.insert("t", bson.M{"_id": 1})
	f.update(1, bson.M{"$set": bson.M{"v": 1}})
	_, err := log.tryDrain()
	expect.Error(t, err, "pre-image of an update to _id=1", `collMod: "t"`)
}

func TestDropsAndRenamesAreTableChanges(t *testing.T) {
	f := newFixture(t)
	log := f.follow(connectors.LogTable{}, "a", "b")
	rename := func(from, to string) {
		f.admin(bson.D{{Key: "renameCollection", Value: f.DB.Name() + "." + from}, {Key: "to", Value: f.DB.Name() + "." + to}, {Key: "dropTarget", Value: true}})
	}
	f.run(`{"createIndexes": "a", "indexes": [{"key": {"v": 1}, "name": "v"}]}`)
	f.insert("shadow", bson.M{"_id": 1})
	rename("shadow", "a")
	log.expect("a dropped=false refresh=true")
	rename("a", "b")
	log.expect("b dropped=false refresh=true", "a dropped=true refresh=false")
	f.run(`{"aggregate": "b", "pipeline": [{"$out": "a"}], "cursor": {}}`)
	f.run(`{"drop": "b"}`)
	log.expect("a dropped=false refresh=true", "b dropped=true refresh=false")
	f.run(`{"dropDatabase": 1}`)
	log.expect("a dropped=true refresh=false")
	f.run(`{"dropDatabase": 1}`)
	f.insert("b", bson.M{"_id": 2})
	log.expect("insert b 2", "b dropped=false refresh=true")
	f.run(`{"dropDatabase": 1}`)
	f.insert("a", bson.M{"_id": 3})
	log.expect("insert a 3", "b dropped=true refresh=false", "a dropped=false refresh=true")
}

func TestLogResumesAfterAnEventOfATableItNoLongerFollows(t *testing.T) {
	f := newFixture(t)
	log := f.follow(connectors.LogTable{}, "a", "b")
	f.insert("a", bson.M{"_id": 1}, bson.M{"_id": 2})
	f.insert("b", bson.M{"_id": 3})
	open, err := f.conn.OpenLog(t.Context(), log.request)
	expect.NoError(t, err)
	defer open.Close()
	var batch connectors.LogBatch
	for len(batch.Changes) == 0 {
		batch, err = open.Read(t.Context(), 1)
		expect.NoError(t, err)
	}
	log.request.From, log.request.Tables = batch.Position, log.request.Tables[1:]
	log.expect("insert b 3")
}

func TestAQuietLogReachesItsEndAfterTheDropOfATableItNoLongerFollows(t *testing.T) {
	t.Parallel()
	f := fixtureOn(t, testserver.PrivateMongoDB(t, true, "--setParameter=writePeriodicNoops=false"))
	log := f.follow(connectors.LogTable{}, "a", "b")
	f.run(`{"drop": "a"}`)
	log.drain()
	dropped := slices.IndexFunc(log.batches, func(batch connectors.LogBatch) bool { return batch.Altered != nil })
	log.request.From, log.request.Tables = log.batches[dropped].Position, log.request.Tables[1:]
	log.expect()
}

func (f fixture) serverTime() time.Time {
	var hello struct {
		LocalTime time.Time `bson:"localTime"`
	}
	expect.NoError(f, f.DB.RunCommand(f.Context(), bson.M{"hello": 1}).Decode(&hello))
	return hello.LocalTime
}

func TestLogStartsAtAMillisecond(t *testing.T) {
	f := newFixture(t)
	log := f.follow(connectors.LogTable{}, "t")
	tables := []connectors.Table{log.request.Tables[0].Table}
	f.insert("t", bson.M{"_id": 1})
	start := f.serverTime().Add(time.Millisecond)
	poll.Until(t, "the next millisecond", func() bool { return !f.serverTime().Before(start) })
	early, err := f.conn.PositionAt(t.Context(), start, tables)
	expect.NoError(t, err)
	f.insert("t", bson.M{"_id": 2})
	late, err := f.conn.PositionAt(t.Context(), start, tables)
	expect.NoError(t, err)
	for _, log.request.From = range []connectors.Position{early, late} {
		log.expect("insert t 2")
	}
	if !isSharded() { // a router does not show the oplogs
		_, err = f.conn.PositionAt(t.Context(), time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC), tables)
		expect.Error(t, err, "does not reach back to 2001")
	}
	_, err = f.conn.PositionAt(t.Context(), start.Add(time.Hour), tables)
	expect.Error(t, err, "future")
}

func TestQuietCollectionOutlivesTheOplogButLostHistoryStops(t *testing.T) {
	t.Parallel()
	// The oplog is trimmed only up to the last checkpoint, which syncdelay paces.
	f := fixtureOn(t, testserver.PrivateMongoDB(t, true, "--oplogSize=1", "--syncdelay=1"))
	running := f.follow(connectors.LogTable{}, "t")
	stopped := *running
	poll.Until(t, "the oplog to roll over", func() bool {
		f.insert("busy", bson.M{"v": strings.Repeat("x", 150_000)})
		running.expect()
		trial := stopped
		_, err := trial.tryDrain()
		return err != nil
	})
	f.insert("t", bson.M{"_id": 1})
	running.expect("insert t 1")
	_, err := stopped.tryDrain()
	expect.Error(t, err, "oplog no longer reaches back", "reset")

	running.f = fixtureOn(t, testserver.MongoDB(t))
	_, err = running.tryDrain()
	expect.Error(t, err, "another MongoDB server", "reset")
}

func TestLogLosesNothingWhenTheServerRestarts(t *testing.T) {
	t.Parallel()
	f := fixtureOn(t, testserver.PrivateMongoDB(t, true))
	log := f.follow(connectors.LogTable{}, "t")
	open, err := f.conn.OpenLog(t.Context(), log.request)
	expect.NoError(t, err)
	defer open.Close()
	f.insert("t", bson.M{"_id": 1})
	f.Restart(t)
	poll.Until(t, "the test's own client to reconnect", func() bool { return f.DB.Client().Ping(t.Context(), nil) == nil })
	f.insert("t", bson.M{"_id": 2})
	// The open log either carries on, or fails in a way that the engine retries.
	var changes []connectors.Change
	failed := false
	poll.Until(t, "both changes", func() bool {
		var batch connectors.LogBatch
		failed = failed || err != nil
		if failed {
			batch, err = log.tryDrain()
		} else if batch, err = open.Read(t.Context(), 10); err == nil {
			log.request.From = batch.Position
		}
		if err != nil && !connectors.IsTransient(err) {
			t.Fatal(err)
		}
		changes = append(changes, batch.Changes...)
		return len(changes) >= 2
	})
	if len(changes) != 2 || changes[0].Key[0].Int() != 1 || changes[1].Key[0].Int() != 2 {
		t.Errorf("changes = %v", changes)
	}
}

func TestAnIDThatIsRespelledInPlaceLosesItsOldSpelling(t *testing.T) {
	f := newFixture(t)
	log := f.follow(connectors.LogTable{}, "t")
	f.insert("t", parse(t, `{"_id": {"$numberDecimal": "1.0"}}`))
	log.expect("insert t 1.0")
	f.run(`{"update": "t", "updates": [{"q": {}, "u": {"_id": {"$numberDecimal": "1.00"}}}]}`)
	changes := log.drain().Changes
	if first, last := changes[0], changes[len(changes)-1]; first.Op != connectors.OpDelete || first.Key[0].Text() != "1.0" || last.Row.Get("_id").Text() != "1.00" {
		t.Errorf("the log gave %v", changes)
	}
}
