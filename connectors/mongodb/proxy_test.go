package mongodb_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"maps"
	"net"
	"net/url"
	"sync"
	"testing"

	"tap/internal/expect"
)

// proxy passes whole messages to a server, and can hold one back or change its server.
type proxy struct {
	t        *testing.T
	listener net.Listener

	mu       sync.Mutex
	upstream string
	clients  []net.Conn
	trap     *trap
}

// trap holds the first message that contains its text.
type trap struct {
	text string
	// caught is closed once the message is held, and delivered once the server has answered it.
	caught, release, delivered chan struct{}
}

// throughProxy is the same database through a new connection and a proxy.
func (f fixture) throughProxy() (fixture, *proxy) {
	f.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	expect.NoError(f, err)
	p := &proxy{t: f.T, listener: listener}
	p.leadTo(f)
	go p.serve()
	f.Cleanup(func() {
		_ = listener.Close()
		p.cut()
	})
	given := maps.Clone(f.Options)
	given["uri"] = "mongodb://" + listener.Addr().String() + "/" + f.DB.Name() + "?directConnection=true"
	f.conn, err = tryConnect(f, given)
	expect.NoError(f, err)
	return f, p
}

// leadTo sends new connections to a fixture's server, and cuts the others.
func (p *proxy) leadTo(f fixture) {
	uri, err := url.Parse(f.URI)
	expect.NoError(p.t, err)
	p.mu.Lock()
	p.upstream = uri.Host
	p.mu.Unlock()
	p.cut()
}

// cut closes the clients' side. The server's side of a held message stays open.
func (p *proxy) cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, client := range p.clients {
		_ = client.Close()
	}
	p.clients = nil
}

func (p *proxy) hold(text string) *trap {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.trap = &trap{text, make(chan struct{}), make(chan struct{}), make(chan struct{})}
	return p.trap
}

func (t *trap) deliver() {
	close(t.release)
	<-t.delivered
}

func (p *proxy) serve() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.mu.Lock()
		p.clients = append(p.clients, client)
		go p.relay(client, p.upstream)
		p.mu.Unlock()
	}
}

func (p *proxy) relay(client net.Conn, upstream string) {
	defer client.Close()
	server, err := net.Dial("tcp", upstream)
	if err != nil {
		return
	}
	defer server.Close()
	answers := make(chan struct{}, 1)
	go func() {
		defer client.Close()
		for answer := readMessage(server); answer != nil; answer = readMessage(server) {
			select {
			case answers <- struct{}{}:
			default:
			}
			_, _ = client.Write(answer)
		}
		close(answers)
	}()
	for message := readMessage(client); message != nil; message = readMessage(client) {
		held := p.catch(message)
		if held == nil {
			_, _ = server.Write(message)
			continue
		}
		<-answers // left by an earlier message
		close(held.caught)
		select {
		case <-held.release:
		case <-p.t.Context().Done():
			return
		}
		_, _ = server.Write(message)
		<-answers
		close(held.delivered)
	}
}

func (p *proxy) catch(message []byte) *trap {
	p.mu.Lock()
	defer p.mu.Unlock()
	held := p.trap
	if held == nil || !bytes.Contains(message, []byte(held.text)) {
		return nil
	}
	p.trap = nil
	return held
}

// readMessage gives nil at the end. A message begins with its length.
func readMessage(from io.Reader) []byte {
	message := make([]byte, 4)
	if _, err := io.ReadFull(from, message); err != nil {
		return nil
	}
	message = append(message, make([]byte, binary.LittleEndian.Uint32(message)-4)...)
	if _, err := io.ReadFull(from, message[4:]); err != nil {
		return nil
	}
	return message
}
