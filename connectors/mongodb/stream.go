package mongodb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tap/connectors"
)

// idleWait is how long the server holds a request when nothing happens. An event
// ends the wait at once, so this delays only the news that there is no more.
const idleWait = 200 * time.Millisecond

// responseTimeout is how long such a request may go unanswered.
const responseTimeout = 30 * time.Second

// stream gives a database's change events in order, each whole and once.
type stream struct {
	client   *client
	oplog    *oplog
	pipeline bson.A
	// preImages and postImages ask for those, where a collection has recorded them.
	preImages, postImages bool
	session               *mongo.Session
	events                *mongo.ChangeStream
	// early holds events that were taken from the cursor without the driver.
	early []bson.RawValue
	// at is behind every event that is still to come.
	at place
	// witness is the time of the last event known; see oplog.go.
	witness clusterTime
	// awaited is the latest time that a caller waits for the stream to pass.
	awaited atomic.Uint64
	// started says that the server has begun to send events.
	started bool
	// fragments holds the fields received so far of an event that was too large to send whole.
	fragments []byte
}

func (src *logSource) openStream(ctx context.Context, from place, tables []connectors.LogTable) (*stream, error) {
	s := &stream{client: src.client, oplog: src.oplog, at: from}
	imaged, err := src.client.db.ListCollectionSpecifications(ctx, bson.M{"options.changeStreamPreAndPostImages.enabled": true})
	if err != nil {
		return nil, src.client.explain(err)
	}
	names := bson.A{}
	for _, table := range tables {
		names = append(names, table.Table.Name)
		// Asking costs the server a search for each update, whether or not it has any.
		hasImages := slices.ContainsFunc(imaged, func(c mongo.CollectionSpecification) bool { return c.Name == table.Table.Name })
		s.preImages = s.preImages || table.Before || hasImages && (table.Deleted || table.Updated)
		s.postImages = s.postImages || hasImages
	}
	followed := bson.M{"$in": names}
	// A stream is often reopened at the removal of a collection that is then not followed. Without that event, it would not start until the next write.
	removals := bson.M{"$in": bson.A{"drop", "rename"}}
	s.pipeline = bson.A{
		bson.M{"$match": bson.M{"$or": bson.A{bson.M{"ns.coll": followed}, bson.M{"to.coll": followed}, bson.M{"operationType": removals}}}},
		bson.M{"$changeStreamSplitLargeEvent": bson.M{}},
	}
	return s, s.watch(ctx, options.ChangeStream().SetStartAtOperationTime(from.Time.timestamp()))
}

func (s *stream) watch(ctx context.Context, settings *options.ChangeStreamOptionsBuilder) error {
	settings.SetShowExpandedEvents(true).SetMaxAwaitTime(idleWait)
	if s.preImages {
		settings.SetFullDocumentBeforeChange(options.WhenAvailable)
	}
	if s.postImages {
		settings.SetFullDocument(options.WhenAvailable)
	}
	session, err := s.client.db.Client().StartSession(options.Session().SetCausalConsistency(false))
	if err != nil {
		return err
	}
	events, err := s.client.db.Watch(mongo.NewSessionContext(ctx, session), s.pipeline, settings)
	if err != nil {
		session.EndSession(ctx)
	}
	if hasCode(err, codeUnknownStage) {
		return connectors.WithRemedy(errors.New("CDC needs MongoDB 6.0.9 or later"), "upgrade the server, or copy without CDC by full_sync()")
	}
	if err != nil {
		return s.client.explain(err)
	}
	s.session, s.events = session, events
	return nil
}

func (s *stream) close() {
	closeCursor(s.events)
	s.session.EndSession(context.Background())
}

// await has the stream pass a time even if some shards are idle.
func (s *stream) await(t clusterTime) {
	for old := s.awaited.Load(); old < uint64(t) && !s.awaited.CompareAndSwap(old, uint64(t)); {
		old = s.awaited.Load()
	}
}

// buffered reports whether next can answer without asking the server.
func (s *stream) buffered() bool { return len(s.early) > 0 || s.events.RemainingBatchLength() > 0 }

// next gives the next event, which is valid until the next call, or nil if it
// has none yet. Either way s.at may have moved.
func (s *stream) next(ctx context.Context) (bson.Raw, error) {
	if len(s.early) > 0 {
		raw := s.early[0].Value
		s.early = s.early[1:]
		return s.take(raw)
	}
	if found, err := s.advance(ctx); err != nil {
		return nil, err
	} else if !found {
		return nil, s.catchUp(ctx)
	}
	return s.take(s.events.Current)
}

// nextSoon is next for a caller that waits to learn whether more events have the time of the last.
func (s *stream) nextSoon(ctx context.Context) (bson.Raw, error) {
	if s.client.sharded && !s.buffered() {
		s.await(s.at.Time)
	} else if !s.buffered() {
		if err := s.askWithoutWaiting(ctx); err != nil {
			return nil, s.client.explain(err)
		}
		if !s.buffered() {
			s.at.Token = ""
			return nil, nil
		}
	}
	return s.next(ctx)
}

// askWithoutWaiting does what the driver cannot, whose every request has the same wait. A replica
// set makes all of a transaction's events from one oplog entry, so an empty reply shows that none is
// left. A short reply does not, since the next event may have been too large for it.
// If the driver later resumes, it repeats these events, and take drops them.
func (s *stream) askWithoutWaiting(ctx context.Context) error {
	if s.events.ID() == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, responseTimeout)
	defer cancel()
	connection, err := s.client.checkOut(ctx)
	if err != nil {
		return err
	}
	defer connection.Close()
	reply, err := connection.run(ctx, s.client.db.Name(),
		part("getMore", s.events.ID(), bson.M{"collection": "$cmd.aggregate", "maxTimeMS": 1, "lsid": s.session.ID()}))
	if err != nil {
		return err
	}
	s.early, err = bson.Raw(reply.Lookup("cursor", "nextBatch").Value).Values()
	return err
}

// take gives nil for an event that is not yet whole, or that has been given before.
func (s *stream) take(raw bson.Raw) (bson.Raw, error) {
	s.started = true
	at, err := placeOfToken(raw.Lookup(idField).Value)
	if err != nil {
		return nil, err
	}
	event := s.assemble(raw)
	if event == nil || s.at.covers(at) {
		return nil, nil
	}
	s.at = at
	s.witness = max(s.witness, at.Time)
	return event, nil
}

// advance is TryNext, which gives up on a connection that has gone silent.
func (s *stream) advance(ctx context.Context) (bool, error) {
	if !s.buffered() {
		var cancel context.CancelCauseFunc
		ctx, cancel = context.WithCancelCause(ctx)
		defer cancel(nil)
		// A deadline would also be sent to the server, and change how long it waits.
		defer time.AfterFunc(responseTimeout, func() {
			cancel(connectors.Transient(fmt.Errorf("the change stream gave no answer for %s", responseTimeout)))
		}).Stop()
	}
	cursor := s.events.ID()
	found := s.events.TryNext(ctx)
	if cause := context.Cause(ctx); !found && connectors.IsTransient(cause) {
		return false, cause
	}
	err := s.client.explain(s.events.Err())
	// The driver resumes by itself, with a new cursor, also on a server that has been restored.
	resumed := err == nil && s.events.ID() != cursor
	if resumed || hasCode(err, codeTokenNotFound) {
		if err := s.oplog.checkHistory(ctx, s.at, s.witness); err != nil {
			return false, err
		}
	}
	return found, err
}

// catchUp follows an empty reply, whose token tells how far the server has read
// the oplog. At first that token only repeats where the stream was to start.
func (s *stream) catchUp(ctx context.Context) error {
	token := s.events.ResumeToken()
	read, err := placeOfToken(token)
	if err != nil {
		return err
	}
	passed := place{Time: read.Time}
	// Several shards may have events at one time, and a router's token does not follow them all.
	if s.client.sharded || !s.started && read.Time == s.at.Time {
		passed.Time--
	}
	if s.fragments == nil && passed.covers(s.at) {
		s.at = passed
	}
	if s.events.ID() != 0 {
		if s.client.sharded && !s.at.covers(place{Time: clusterTime(s.awaited.Load())}) {
			_, err = s.client.syncShards(ctx)
		}
		return err
	}
	// Dropping the database ends a stream, after an event for each collection.
	s.close()
	return s.watch(ctx, options.ChangeStream().SetStartAfter(token))
}

// assemble returns an event once its last fragment has come.
func (s *stream) assemble(event bson.Raw) bson.Raw {
	split, isFragment := event.Lookup("splitEvent").DocumentOK()
	if !isFragment {
		return event
	}
	number := split.Lookup("fragment").AsInt64()
	if number == 1 {
		s.fragments = nil
	}
	s.fragments = append(s.fragments, event[4:len(event)-1]...)
	if number < split.Lookup("of").AsInt64() {
		return nil
	}
	whole := bsoncore.BuildDocument(nil, s.fragments)
	s.fragments = nil
	return whole
}
