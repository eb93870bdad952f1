package wal

import (
	"context"
	"io"
	"net"
	"sync"
	"time"
)

// socket ends a read once the server has been silent for too long, or its context has ended.
type socket struct {
	io.Reader
	conn net.Conn
	// ctx is nil while the client library sets the deadlines.
	ctx context.Context
	// backlog says that the server is sending old transactions, and drained that
	// the last read took all that had arrived.
	backlog, drained bool
	deadline         sync.Mutex
}

func (s *socket) Read(p []byte) (int, error) {
	if s.ctx == nil {
		return s.Reader.Read(p)
	}
	if s.backlog && s.drained {
		time.Sleep(gatherPause)
	}
	if err := s.arm(); err != nil {
		return 0, err
	}
	n, err := s.Reader.Read(p)
	s.drained = n < min(len(p), bufferBytes/16)
	return n, err
}

func (s *socket) arm() error {
	s.deadline.Lock()
	defer s.deadline.Unlock()
	if err := s.ctx.Err(); err != nil {
		return err
	}
	return s.conn.SetReadDeadline(time.Now().Add(patience))
}

func (s *socket) interrupt() {
	s.deadline.Lock()
	defer s.deadline.Unlock()
	_ = s.conn.SetReadDeadline(time.Now()) // it fails only where reads do too
}
