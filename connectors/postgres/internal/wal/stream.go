// Package wal reads a logical replication stream of pgoutput, and keeps the
// server told of what has been acknowledged.
package wal

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

const (
	// StatusInterval paces the reports that keep the server from giving up on a
	// stream that is not being read. It answers each with a Keepalive.
	StatusInterval = time.Second
	// senderTimeout is the session's wal_sender_timeout. A server that is decoding
	// changes of no interest answers only after half of it.
	senderTimeout = 40 * time.Second
	// closeTimeout bounds the wait for the server to let go of the slot.
	closeTimeout = time.Second
	bufferBytes  = 256 << 10
	// gatherPause lets a backlog's messages gather. The server sends each by itself,
	// and waking for every one would cost both sides more than decoding it.
	gatherPause = time.Millisecond
)

// LSN is a place in the write-ahead log.
type LSN = pglogrepl.LSN

// Stream is a replication connection. Once started, one goroutine calls Next
// and then Close, and any may call Confirm and Nudge.
type Stream struct {
	conn   *pgconn.PgConn
	socket socket
	buffer *bufio.Reader

	reporter sync.WaitGroup
	stop     context.CancelFunc

	sending   sync.Mutex
	confirmed LSN
}

// Connect opens a replication connection, and runs the statements of setup. Where a
// pooler has given an ordinary connection instead, it fails before those, with a syntax error.
func Connect(ctx context.Context, config *pgconn.Config, setup string) (*Stream, error) {
	s := &Stream{stop: func() {}}
	config = config.Copy()
	config.RuntimeParams["replication"] = "database"
	config.AfterConnect = func(ctx context.Context, conn *pgconn.PgConn) error {
		ctx, cancel := context.WithTimeout(ctx, config.ConnectTimeout)
		defer cancel()
		if err := conn.Exec(ctx, "IDENTIFY_SYSTEM").Close(); err != nil {
			return err
		}
		return conn.Exec(ctx, fmt.Sprintf("%s; SET wal_sender_timeout = %d", setup, senderTimeout.Milliseconds())).Close()
	}
	if config.TLSConfig != nil {
		dial := config.DialFunc
		config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dial(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return newTransport(conn), nil
		}
	}
	config.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
		s.socket.Reader = r
		if under := transportOf(w); under != nil {
			s.socket.Reader = records{r, under}
		}
		s.buffer = bufio.NewReaderSize(&s.socket, bufferBytes)
		return pgproto3.NewFrontend(s.buffer, w)
	}
	var err error
	if s.conn, err = pgconn.ConnectConfig(ctx, config); err != nil {
		return nil, err
	}
	s.socket.conn = s.conn.Conn()
	return s, nil
}

// CreateSlot returns once every transaction that is under way has ended.
func (s *Stream) CreateSlot(ctx context.Context, name string) error {
	_, err := pglogrepl.CreateReplicationSlot(ctx, s.conn, name, "pgoutput",
		pglogrepl.CreateReplicationSlotOptions{Mode: pglogrepl.LogicalReplication, SnapshotAction: "NOEXPORT_SNAPSHOT"})
	return err
}

// Start asks for the transactions that commit at or after from. The slot's name
// is safe as it is, and publications is a literal with a list of quoted names.
func (s *Stream) Start(ctx context.Context, slot, publications string, from LSN) error {
	err := pglogrepl.StartReplication(ctx, s.conn, `"`+slot+`"`, from, pglogrepl.StartReplicationOptions{
		Mode: pglogrepl.LogicalReplication, PluginArgs: []string{"proto_version '1'", "publication_names " + publications},
	})
	if err != nil {
		return err
	}
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.reporter.Go(func() {
		for s.Nudge() == nil { // a broken connection also fails Next
			select {
			case <-ctx.Done():
				return
			case <-time.After(StatusInterval):
			}
		}
	})
	return nil
}

// During makes the calls of Next end with ctx, until stop is called.
func (s *Stream) During(ctx context.Context) (stop func() bool) {
	s.socket.ctx = ctx
	return context.AfterFunc(ctx, s.socket.interrupt)
}

// AtHand reports whether a message, or its start, has arrived.
func (s *Stream) AtHand() bool {
	return s.conn.Frontend().ReadBufferLen() > 0 || s.buffer.Buffered() > 0
}

// Next reads a message into m, whose cells last until the next call.
func (s *Stream) Next(m *Message) error {
	for {
		received, err := s.conn.Frontend().Receive()
		switch received := received.(type) {
		case nil:
			return err
		case *pgproto3.CopyData:
			err = m.parse(received.Data)
			switch m.Type {
			case Begin:
				s.socket.backlog = m.isBacklog()
			case Keepalive:
				s.socket.backlog = false
			}
			return err
		case *pgproto3.ErrorResponse:
			return pgconn.ErrorResponseToPgError(received)
		case *pgproto3.CopyDone, *pgproto3.CommandComplete:
			return errors.New("the server has ended the stream")
		}
	}
}

// Confirm lets the server discard the transactions that commit before lsn.
func (s *Stream) Confirm(lsn LSN) error { return s.report(lsn, false) }

// Nudge has the server send a Keepalive.
func (s *Stream) Nudge() error { return s.report(0, true) }

func (s *Stream) report(confirmed LSN, wantReply bool) error {
	s.sending.Lock()
	defer s.sending.Unlock()
	s.confirmed = max(s.confirmed, confirmed)
	if err := s.socket.conn.SetWriteDeadline(time.Now().Add(senderTimeout)); err != nil {
		return err
	}
	// The library would report a write position of its own as flushed, so all three are the same.
	return pglogrepl.SendStandbyStatusUpdate(context.Background(), s.conn, pglogrepl.StandbyStatusUpdate{
		WALWritePosition: s.confirmed, ReplyRequested: wantReply,
	})
}

// Close waits briefly for the server to hang up, by when it has taken the last
// Confirm and freed the slot. Hanging up first, on unread data, could lose that.
func (s *Stream) Close() {
	s.stop()
	cut := time.AfterFunc(closeTimeout, func() { _ = s.socket.conn.Close() })
	defer cut.Stop()
	s.reporter.Wait()
	if s.conn.IsClosed() { // by a context; the library is cancelling the command
		select {
		case <-s.conn.CleanupDone():
		case <-time.After(closeTimeout):
		}
		return
	}
	s.sending.Lock()
	defer s.sending.Unlock()
	terminate, _ := new(pgproto3.Terminate).Encode(nil) // it has no content to fail on
	if _, err := s.socket.conn.Write(terminate); err == nil && s.socket.conn.SetReadDeadline(time.Time{}) == nil {
		_, _ = io.Copy(io.Discard, s.socket.Reader)
	}
	_ = s.socket.conn.Close()
}
