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

// transaction is open on a socket. The server aborts it at the first command that fails.
type transaction struct {
	socket   socket
	database string
	// fields go with each command.
	fields []bson.Raw
	// sent counts the bytes of its commands.
	sent    int
	aborted bool
}

func (tx *transaction) run(ctx context.Context, command bson.Raw) (bson.Raw, error) {
	parts := append([]bson.Raw{command}, tx.fields...)
	if tx.sent == 0 {
		parts = append(parts, part("startTransaction", true, nil))
	}
	tx.sent += len(command)
	reply, err := tx.socket.run(ctx, tx.database, parts...)
	tx.aborted = err != nil && answered(err)
	return reply, err
}

// runOutside runs a command that does not see the transaction's writes. It uses
// the same socket, as the pool may have room for only one.
func (tx *transaction) runOutside(ctx context.Context, command bson.Raw) (bson.Raw, error) {
	return tx.socket.run(ctx, tx.database, command)
}

// aggregate visits the results of a pipeline, from within the transaction or from outside.
func (tx *transaction) aggregate(ctx context.Context, collection string, pipeline bson.A, outside bool, visit func(bson.Raw) error) error {
	run, options := tx.run, bson.M{"pipeline": pipeline, "cursor": bson.M{}}
	if outside {
		run = tx.runOutside
		options["readConcern"] = bson.M{"level": "local"}
	}
	for command := part("aggregate", collection, options); ; {
		reply, err := run(ctx, command)
		if err != nil {
			return err
		}
		var cursor struct {
			ID    int64
			First []bson.Raw `bson:"firstBatch"`
			Next  []bson.Raw `bson:"nextBatch"`
		}
		if err := reply.Lookup("cursor").Unmarshal(&cursor); err != nil {
			return err
		}
		for _, document := range append(cursor.First, cursor.Next...) {
			if err := visit(document); err != nil {
				return err // the server ends an idle cursor by itself
			}
		}
		if cursor.ID == 0 {
			return nil
		}
		command = part("getMore", cursor.ID, bson.M{"collection": collection})
	}
}

// transact commits the commands of body together, behind the fence if there is one.
func (l *leaser) transact(ctx context.Context, body func(*transaction) (bson.Raw, error)) (bson.Raw, error) {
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

func (l *leaser) transactOn(ctx context.Context, f *fence, s socket, on *session, body func(*transaction) (bson.Raw, error)) (bson.Raw, error) {
	tx := &transaction{socket: s, database: l.client.db.Name(), fields: []bson.Raw{on.fields(), part("autocommit", false, nil)}}
	reply, err := body(tx)
	if tx.aborted && !hasCode(err, codeNoSuchTransaction) {
		return nil, fmt.Errorf("%w: %w", errAborted, err)
	}
	if err == nil {
		err = f.confirm(ctx, s)
	}
	if err == nil && tx.sent > 0 {
		_, err = s.run(ctx, "admin", slices.Concat([]bson.Raw{part("commitTransaction", 1, nil), l.client.writeConcern}, tx.fields)...)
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
