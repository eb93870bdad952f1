package wal

import (
	"context"
	"io"
	"net"
	"sync"
	"syscall"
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
	lowWater         int
	deadline         sync.Mutex
}

func (s *socket) Read(p []byte) (int, error) {
	if s.ctx == nil {
		return s.Reader.Read(p)
	}
	if s.backlog && s.drained {
		time.Sleep(gatherPause)
	}
	s.wakeAt(1)
	if err := s.arm(); err != nil {
		return 0, err
	}
	n, err := s.Reader.Read(p)
	s.drained = n < min(len(p), bufferBytes/16)
	if s.backlog {
		s.wakeAt(bufferBytes / 4)
	}
	return n, err
}

// wakeAt sets how many bytes must arrive before the kernel says so. The runtime's
// poller would otherwise wake for each message, even with no read waiting.
func (s *socket) wakeAt(bytes int) {
	if bytes == max(s.lowWater, 1) {
		return
	}
	conn := s.conn
	if under := transportOf(conn); under != nil {
		conn = under.Conn
	}
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return
	}
	// These fail only on a socket whose reads do too.
	if raw, err := tcp.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, bytes) })
	}
	s.lowWater = bytes
}

func (s *socket) arm() error {
	s.deadline.Lock()
	defer s.deadline.Unlock()
	if err := s.ctx.Err(); err != nil {
		return err
	}
	return s.conn.SetReadDeadline(time.Now().Add(senderTimeout))
}

func (s *socket) interrupt() {
	s.deadline.Lock()
	defer s.deadline.Unlock()
	_ = s.conn.SetReadDeadline(time.Now()) // it fails only where reads do too
}
