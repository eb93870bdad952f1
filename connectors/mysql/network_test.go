package mysql

import (
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"tap/connectors"
	"tap/internal/testserver"
)

// relay passes connections on to the server, and can misbehave.
type relay struct {
	// cutAfter, when positive, ends a connection once the server has sent so many bytes.
	cutAfter atomic.Int64
	// stalled makes what the server sends vanish.
	stalled atomic.Bool
}

func (f *fixture) reconnectThroughRelay() *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	f.must(err)
	f.Cleanup(func() { _ = listener.Close() })
	r := new(relay)
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go r.serve(client, net.JoinHostPort(f.db.Host, f.db.Port))
		}
	}()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	f.reconnect(connectors.Options{"port": port})
	return r
}

func (r *relay) serve(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	buffer := make([]byte, 4096)
	for sent := int64(0); r.cutAfter.Load() == 0 || sent < r.cutAfter.Load(); {
		n, err := server.Read(buffer)
		if err != nil {
			return
		}
		sent += int64(n)
		if !r.stalled.Load() {
			_, _ = client.Write(buffer[:n])
		}
	}
}

func TestACutConnectionLosesNoRow(t *testing.T) {
	f := newFixture(t, idOnly)
	network, log := f.reconnectThroughRelay(), f.follow("t")
	f.exec(insertMany(100, ""))
	log.readChanges(1)
	log.Stop() // now no other test's events come ahead of the transaction
	network.cutAfter.Store(250_000)
	if err := log.CatchUp(); !connectors.IsTransient(err) || len(log.Changes) < 1000 || len(log.Changes) > 99_000 {
		t.Fatalf("after %d changes the error was %v", len(log.Changes), err)
	}
	log.Stop()
	network.cutAfter.Store(0)
	log.expectIDsUpTo(100_000)
}

func TestASilentConnectionIsGivenUp(t *testing.T) {
	f := newFixture(t, idOnly)
	network, log := f.reconnectThroughRelay(), f.follow("t")
	f.conn.logSource.serverLog.readTimeout = time.Second
	err := log.Open()
	network.stalled.Store(true)
	for err == nil {
		err = log.Read(10)
	}
	if !connectors.IsTransient(err) || !strings.Contains(err.Error(), "no heartbeat") {
		t.Errorf("got %v", err)
	}
}

func TestANewSessionRefusesAnotherServerAtTheAddress(t *testing.T) {
	t.Parallel()
	f, other := newFixture(t, idOnly), testserver.PrivateMySQL(t)
	other.Exec(t, "CREATE DATABASE "+f.db.Name+"; USE "+f.db.Name+"; "+idOnly+"; INSERT INTO t VALUES (7)")
	end, err := f.conn.logSource.serverLog.logEnd(f.ctx)
	f.must(err)
	f.conn.closeIdle()
	f.conn.address = net.JoinHostPort(other.Host, other.Port)

	_, logErr := f.conn.logSource.serverLog.openStream(f.ctx, end)
	for _, err := range []error{logErr, f.conn.Clear(f.ctx, "t")} {
		if !connectors.IsTransient(err) || !strings.Contains(err.Error(), "another server") {
			t.Errorf("got %v", err)
		}
	}
	f.must(other.DB.QueryRow("SELECT id FROM " + f.db.Name + ".t").Scan(new(int)))
}
