package mongodb

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/connectors"
	"tap/internal/await"
)

// errAborted is wrapped with the cause where nothing of a transaction was written.
var errAborted = errors.New("the transaction was aborted")

// contentionCodes report a transaction that met another client's write, or a chunk that was moving.
var contentionCodes = []int{codeWriteConflict, codeLockTimeout, codeMigrationConflict, codeShardLocksHeld, codeStaleConfig}

// runner runs one command of a transaction.
type runner func(command bson.Raw) (reply bson.Raw, err error)

// transact commits the commands of body together, behind the fence if there is one.
func (l *leaser) transact(ctx context.Context, body func(runner) (bson.Raw, error)) (bson.Raw, error) {
	s, err := l.client.checkOut(ctx)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	f := l.fence.Load()
	if f == nil {
		f = l.unfenced
	}
	return f.onSession(ctx, func(on *session) (bson.Raw, error) { return l.transactOn(ctx, f, s, on, body) })
}

func (l *leaser) transactOn(ctx context.Context, f *fence, s socket, on *session, body func(runner) (bson.Raw, error)) (bson.Raw, error) {
	inside := []bson.Raw{on.fields(), part("autocommit", false, nil)}
	start := []bson.Raw{part("startTransaction", true, nil)}
	var refused bool
	reply, err := body(func(command bson.Raw) (bson.Raw, error) {
		reply, err := s.run(ctx, l.client.db.Name(), slices.Concat([]bson.Raw{command}, inside, start)...)
		start = nil
		refused = err != nil && answered(err)
		return reply, err
	})
	if refused {
		return nil, fmt.Errorf("%w: %w", errAborted, err)
	}
	if err == nil {
		err = f.confirm(ctx, s)
	}
	if err == nil {
		_, err = s.run(ctx, "admin", slices.Concat([]bson.Raw{part("commitTransaction", 1, nil), l.client.writeConcern}, inside)...)
	}
	if err != nil {
		f.abort(s, on)
	}
	// A cluster answers so for a transaction that a later epoch has killed.
	if hasCode(err, codeNoSuchTransaction) && errors.Is(l.checkLease(ctx), connectors.ErrLeaseLost) {
		return nil, connectors.ErrLeaseLost
	}
	return reply, err
}

// abort frees the documents of an open transaction. The server would hold them for a minute.
func (f *fence) abort(s socket, on *session) {
	_ = s.Close() // the pool may have room for only one
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	admin, kill := f.client.db.Client().Database("admin"), killSessions(on.id)
	// Whatever cut this socket may have cut the pool's idle ones too.
	for connectors.IsTransient(f.client.explain(admin.RunCommand(ctx, kill).Err())) {
		if pause(ctx) != nil {
			return
		}
	}
}

// killSessions aborts the sessions' open transactions, on every shard.
func killSessions(ids ...bson.Binary) bson.Raw {
	var sessions bson.A
	for _, id := range ids {
		sessions = append(sessions, bson.M{"id": id})
	}
	return part("killSessions", sessions, nil)
}

func pause(ctx context.Context) error { return await.Sleep(ctx, retryPause) }
