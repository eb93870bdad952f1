package e2e

import (
	"io"
	"net"
	"net/netip"
	"regexp"
	"sync/atomic"
	"testing"

	"tap/internal/expect"
)

// relay stands between a link and its server. Unlike a link, it can keep a
// message, and the server's side of its connection, after the client has gone.
type relay struct {
	t               testing.TB
	address, server string
	trap            atomic.Pointer[trap]
	// answered counts the server's bytes.
	answered atomic.Int64
}

// trap holds back the first message that matches.
type trap struct {
	message *regexp.Regexp
	// delivered is closed once the server has answered the message, or hung up.
	caught, released, delivered chan struct{}
}

func newRelay(t testing.TB, server string) *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	expect.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	r := &relay{t: t, address: listener.Addr().String(), server: server}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go r.pass(client)
		}
	}()
	return r
}

func (r *relay) hold(pattern string) *trap {
	held := &trap{regexp.MustCompile(pattern), make(chan struct{}), make(chan struct{}), make(chan struct{})}
	r.trap.Store(held)
	return held
}

func (r *relay) pass(client net.Conn) {
	defer client.Close()
	server, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(r.server)))
	if err != nil {
		return
	}
	defer server.Close()
	// This ends at the server's first word to a client that has gone.
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		_, _ = io.Copy(client, io.TeeReader(server, byteCounter{&r.answered}))
		_ = client.Close()
	}()
	buffer := make([]byte, 1<<20)
	for {
		n, err := client.Read(buffer)
		if held := r.trap.Load(); held != nil && held.message.Match(buffer[:n]) && r.trap.CompareAndSwap(held, nil) {
			close(held.caught)
			rest, _ := io.ReadAll(client)
			_ = client.Close()
			select {
			case <-held.released:
			case <-r.t.Context().Done():
				return
			}
			_, _ = server.Write(append(buffer[:n], rest...))
			// The cut may have taken the end of a long message, for which the server would wait.
			_ = server.CloseWrite()
			<-answered
			close(held.delivered)
			return
		}
		if _, writeErr := server.Write(buffer[:n]); err != nil || writeErr != nil {
			return
		}
	}
}

type byteCounter struct{ *atomic.Int64 }

func (c byteCounter) Write(p []byte) (int, error) {
	c.Add(int64(len(p)))
	return len(p), nil
}
