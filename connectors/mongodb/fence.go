package mongodb

import (
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"
	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/connectors"
)

// No statement can depend on another collection, so the lease alone cannot stop
// a write that is already on its way. Instead the lease lists every way by which
// one may arrive, and a new epoch closes those before it writes.
//
// A replica set takes writes on logical sessions, and refuses a transaction
// number below its session's highest. An epoch writes on sessions of its own,
// and the next one raises their numbers out of reach.
//
// On a sharded cluster that reaches only the lease's shard. So there every write
// is a transaction, which checks the lease before it commits, and the next epoch
// kills those that are open.
//
// A standalone server has no such numbers. There a writer lists its socket for
// as long as a write is under way, and the next epoch waits for those sockets.

const (
	// epochSessions bounds the commands that an epoch has at the server at once.
	epochSessions = 8
	// retiredNumber is a transaction number that no writer reaches.
	retiredNumber int64 = 1 << 62
	// socketWait is how long a swap waits for earlier writes before it names them as the cause.
	socketWait = 3 * time.Second
	retryPause = 20 * time.Millisecond
)

// delivery is how a replica set can take a command on a session.
type delivery int

const (
	// asRetryable is for statements that each write one document.
	asRetryable delivery = iota
	// asTransaction is for statements that may write several, which a retryable write must not.
	asTransaction
	// asIs is for what can be neither. Only the lease is checked, just before it is sent.
	asIs
)

// fence sends the writes of one epoch. One with no flow has no lease to check.
type fence struct {
	client *client
	flow   string
	epoch  int64
	// idle holds the sessions that are not in use. It is nil on a standalone server.
	idle chan *session
}

// session is a logical session, and its last transaction number.
type session struct {
	id     bson.Binary
	number int64
}

func (s *session) fields() bson.Raw {
	return part("lsid", bson.M{"id": s.id}, bson.M{"txnNumber": s.number})
}

// socketID names a connection as its server does. Numbers start again with each process.
type socketID struct {
	Process bson.ObjectID
	Number  int64
}

func (s socket) id() (id socketID) {
	if version, number := s.Description().TopologyVersion, s.ServerConnectionID(); version != nil && number != nil {
		id = socketID{version.ProcessID, *number}
	}
	return id
}

// newFence also gives the sessions that the lease must list.
func newFence(c *client, flow string, epoch int64) (f *fence, sessions []bson.Binary) {
	f = &fence{client: c, flow: flow, epoch: epoch}
	if c.standalone {
		return f, nil
	}
	f.idle = make(chan *session, epochSessions)
	for range epochSessions {
		random := uuid.New()
		id := bson.Binary{Subtype: bson.TypeBinaryUUID, Data: random[:]}
		sessions = append(sessions, id)
		f.idle <- &session{id: id}
	}
	return f, sessions
}

// send runs a write command durably, behind the fence if there is one.
func (l *leaser) send(ctx context.Context, how delivery, command bson.Raw) (bson.Raw, error) {
	f := l.fence.Load()
	if how == asTransaction && !l.client.standalone && (f != nil || l.client.sharded) {
		return l.transact(ctx, func(tx *transaction) (bson.Raw, error) { return tx.run(ctx, command) })
	}
	s, err := l.client.checkOut(ctx)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	switch {
	case f == nil:
		return s.run(ctx, l.client.db.Name(), command, l.client.writeConcern)
	case l.client.standalone:
		return f.sendListed(ctx, s, command)
	default:
		return f.sendOnSession(ctx, s, how, command)
	}
}

// checkLease fails if another epoch has begun since this connection's.
func (l *leaser) checkLease(ctx context.Context) error {
	f := l.fence.Load()
	if f == nil {
		return nil
	}
	stored, err := l.readLease(ctx, f.flow)
	if err == nil && stored.Epoch != f.epoch {
		return connectors.ErrLeaseLost
	}
	return err
}

// ownLease matches the lease for as long as the epoch lasts.
func (f *fence) ownLease() bson.M { return bson.M{idField: f.flow, "epoch": f.epoch} }

// requireLease runs a command on ownLease, which must find it.
func (f *fence) requireLease(ctx context.Context, s socket, command ...bson.Raw) error {
	reply, err := s.run(ctx, f.client.db.Name(), command...)
	if err == nil && affected(reply) == 0 {
		return connectors.ErrLeaseLost
	}
	return err
}

func updateLease(filter, update bson.M) bson.Raw {
	return part("update", connectors.LeaseTable, bson.M{"updates": bson.A{bson.M{"q": filter, "u": update}}})
}

// unjournaled is the write concern of bookkeeping that need not outlive the server, or that a later write makes durable.
var unjournaled = part("writeConcern", bson.M{"w": 1}, nil)

// sendOnSession also reads the lease just before the write can take effect,
// since a server forgets a retired session after half an hour.
func (f *fence) sendOnSession(ctx context.Context, s socket, how delivery, command bson.Raw) (bson.Raw, error) {
	return f.onSession(ctx, func(on *session) (bson.Raw, error) {
		if err := f.confirm(ctx, s); err != nil {
			return nil, err
		}
		parts := []bson.Raw{command, f.client.writeConcern}
		if how == asRetryable {
			parts = append(parts, on.fields())
		}
		return s.run(ctx, f.client.db.Name(), parts...)
	})
}

// onSession lends one of the epoch's sessions, with its next transaction number.
func (f *fence) onSession(ctx context.Context, use func(*session) (bson.Raw, error)) (bson.Raw, error) {
	var on *session
	select {
	case on = <-f.idle:
		defer func() { f.idle <- on }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	on.number++
	reply, err := use(on)
	if hasCode(err, codeTransactionTooOld) {
		return nil, connectors.ErrLeaseLost
	}
	return reply, err
}

func (f *fence) confirm(ctx context.Context, s socket) error {
	if f.flow == "" {
		return nil
	}
	return f.requireLease(ctx, s, part("count", connectors.LeaseTable, bson.M{"query": f.ownLease(), "readConcern": bson.M{"level": "local"}}))
}

// sendListed leaves the socket listed if the server may still get or be running the command.
func (f *fence) sendListed(ctx context.Context, s socket, command bson.Raw) (bson.Raw, error) {
	listing := bson.M{"sockets": s.id()}
	if err := f.requireLease(ctx, s, updateLease(f.ownLease(), bson.M{"$addToSet": listing}), unjournaled); err != nil {
		return nil, err
	}
	reply, err := s.run(ctx, f.client.db.Name(), command, f.client.writeConcern)
	if !answered(err) {
		return nil, err
	}
	if _, err := s.run(ctx, f.client.db.Name(), updateLease(bson.M{idField: f.flow}, bson.M{"$pull": listing}), unjournaled); err != nil {
		return nil, err
	}
	return reply, err
}

// fenceOff closes the ways that the replaced lease listed. They stay listed until
// then, so the next epoch takes over from one that fails here.
func (f *fence) fenceOff(ctx context.Context, replaced leaseRecord) error {
	closed := bson.M{}
	if len(replaced.Sessions) > 0 {
		closed["sessions"] = replaced.Sessions
	}
	if len(replaced.Sockets) > 0 {
		closed["sockets"] = replaced.Sockets
	}
	if len(closed) == 0 {
		return nil
	}
	s, err := f.client.checkOut(ctx)
	if err != nil {
		return err
	}
	defer s.Close()
	if f.client.standalone {
		err = f.awaitSockets(ctx, s)
	} else {
		err = f.retire(ctx, s, replaced.Sessions)
	}
	if err != nil {
		return err
	}
	return f.requireLease(ctx, s, updateLease(f.ownLease(), bson.M{"$pullAll": closed}), f.client.writeConcern)
}

// retire waits for the command that a session is running, and aborts its open
// transaction. It changes the lease, as a number outlives a restart or a
// failover only with a write.
func (f *fence) retire(ctx context.Context, s socket, sessions []bson.Binary) error {
	if f.client.sharded && len(sessions) > 0 {
		if _, err := s.run(ctx, "admin", killSessions(sessions...)); err != nil {
			return err
		}
	}
	for _, id := range sessions {
		retired := session{id, retiredNumber}
		change := updateLease(bson.M{idField: f.flow}, bson.M{"$set": bson.M{"retired": id}})
		_, err := s.run(ctx, f.client.db.Name(), change, retired.fields(), unjournaled)
		for hasCode(err, codeInterrupted) { // by the session's own writer, in [fence.abort]
			_, err = s.run(ctx, f.client.db.Name(), change, retired.fields(), unjournaled)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// awaitSockets returns once each listed socket has finished its write or has closed.
func (f *fence) awaitSockets(ctx context.Context, s socket) error {
	deadline := time.Now().Add(socketWait)
	for {
		client, err := f.listedClient(ctx, s)
		if client == "" || err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return connectors.Transient(connectors.WithRemedy(
				fmt.Errorf("an earlier write of this flow may still arrive on the connection from %s, and a standalone server cannot refuse it", client),
				"the flow goes on once that connection has closed: end the process or the proxy that holds it. A replica set needs no such wait"))
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
}

// listedClient gives the address of a listed socket that is still open, if there is one.
func (f *fence) listedClient(ctx context.Context, s socket) (string, error) {
	reply, err := s.run(ctx, f.client.db.Name(), part("find", connectors.LeaseTable, bson.M{"filter": f.ownLease()}))
	if err != nil {
		return "", err
	}
	var lease leaseRecord
	if reply.Lookup("cursor", "firstBatch", "0").Unmarshal(&lease) != nil {
		return "", connectors.ErrLeaseLost
	}
	numbers := []int64{}
	for _, listed := range lease.Sockets {
		if listed.Process == s.id().Process && listed != s.id() {
			numbers = append(numbers, listed.Number)
		}
	}
	pipeline := bson.A{
		bson.M{"$currentOp": bson.M{"idleConnections": true}},
		bson.M{"$match": bson.M{"connectionId": bson.M{"$in": numbers}}},
		bson.M{"$project": bson.M{"client": 1}},
	}
	reply, err = s.run(ctx, "admin", part("aggregate", 1, bson.M{"pipeline": pipeline, "cursor": bson.M{}}))
	client, _ := reply.Lookup("cursor", "firstBatch", "0", "client").StringValueOK()
	return client, err
}
