package wal

import (
	"bufio"
	"crypto/tls"
	"io"
	"net"
	"os"
)

// transport is the connection under TLS, with a buffer.
type transport struct {
	net.Conn
	buffer *bufio.Reader
	// noWait makes a read time out rather than go past the buffer. TLS can go on after that.
	noWait bool
}

func newTransport(conn net.Conn) *transport {
	return &transport{Conn: conn, buffer: bufio.NewReaderSize(conn, bufferBytes)}
}

func (t *transport) Read(p []byte) (int, error) {
	if t.noWait && t.buffer.Buffered() == 0 {
		return 0, os.ErrDeadlineExceeded
	}
	return t.buffer.Read(p)
}

// records reads all that has arrived, as a plain socket does. TLS gives one record
// for each read, and the server sends each message in a record of its own, so a
// backlog would look like a trickle.
type records struct {
	decrypted io.Reader
	transport *transport
}

func (r records) Read(p []byte) (int, error) {
	n, err := r.decrypted.Read(p)
	if err != nil {
		return n, err
	}
	r.transport.noWait = true
	for err == nil && n < len(p) { // the next read meets any other error than the timeout again
		var more int
		more, err = r.decrypted.Read(p[n:])
		n += more
	}
	r.transport.noWait = false
	return n, nil
}

// transportOf gives nil for a connection without TLS.
func transportOf(conn io.Writer) *transport {
	if encrypted, ok := conn.(*tls.Conn); ok {
		return encrypted.NetConn().(*transport)
	}
	return nil
}
