package mysql

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"

	wire "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/packet"

	"tap/connectors"
	"tap/internal/expect"
	"tap/internal/testserver"
)

// cipher is the one that the server says a session of the connector uses.
func (f *fixture) cipher() string {
	f.Helper()
	rows, err := f.conn.rows(f.ctx, "SHOW SESSION STATUS LIKE 'Ssl_cipher'")
	f.must(err)
	return rows[0][1]
}

func TestTLSIsUsedWhereItIsOffered(t *testing.T) {
	t.Parallel()
	f, _ := fixtureWithCertificates(t)
	account := f.account("ALL ON %s.*", "REPLICATION SLAVE, REPLICATION CLIENT ON *.*")
	plain := connectors.Options{"username": account["username"], "password": account["password"], "tls": "false"}
	f.reconnect(plain) // a first sign-in, for which caching_sha2_password wants the password
	f.expect([]any{f.conn.TLS(), f.cipher()}, "[off ]")

	f.exec(idOnly + "; ALTER USER " + f.db.Name + " IDENTIFIED BY 'secret' REQUIRE SSL")
	_, err := f.connect(plain)
	f.expectRefusal(err, "requires TLS")
	f.reconnect(account)
	f.expect([]any{f.conn.TLS(), f.cipher() != ""}, "[unverified true]")
	log := f.follow("t")
	f.exec("INSERT INTO t VALUES (1)")
	log.expectIDsUpTo(1)
}

func TestAServerWithoutTLSIsRefusedOnlyIfItIsRequired(t *testing.T) {
	f := fixtureOn(t, testserver.MariaDB(t), "")
	if f.value("SELECT @@have_ssl") == "YES" {
		t.Skip("this MariaDB makes a certificate for itself")
	}
	f.expect(f.conn.TLS(), "off")
	for _, required := range []connectors.Options{{"tls": "true"}, {"tls_verify": "none"}} {
		_, err := f.connect(required)
		f.expectRefusal(err, "does not offer TLS")
	}
}

func TestHostMayBeAUnixSocket(t *testing.T) {
	f := newFixture(t, "")
	path := filepath.Join(f.value("SELECT @@datadir"), "mysql.sock")
	if _, err := os.Stat(path); err != nil {
		t.Skip("the server is on another machine")
	}
	account := f.account("ALL ON %s.*")
	account["host"] = path
	f.reconnect(account)
}

// askForPlugin plays a server whose account needs a client plugin, which the
// servers' packages have no plugin to ask for. It returns all that the client sent.
func askForPlugin(listener net.Listener, certificate *tls.Certificate, plugin string) []byte {
	socket, err := listener.Accept()
	if err != nil {
		return nil
	}
	defer socket.Close()
	capabilities := wire.CLIENT_PROTOCOL_41 | wire.CLIENT_SECURE_CONNECTION
	if certificate != nil {
		capabilities |= wire.CLIENT_SSL
	}
	client := packet.NewTLSConn(socket) // reads nothing ahead
	send := func(parts ...[]byte) { _ = client.WritePacket(append(make([]byte, 4), slices.Concat(parts...)...)) }
	salt := []byte("01234567890123456789")
	send([]byte("\x0a8.4.0\x00\x01\x00\x00\x00"), salt[:8], []byte{0, byte(capabilities), byte(capabilities >> 8)}, make([]byte, 16), salt[8:], []byte{0})
	sent, _ := client.ReadPacket()
	if len(sent) == tlsRequestSize {
		client.Conn = tls.Server(socket, &tls.Config{Certificates: []tls.Certificate{*certificate}})
		sent, _ = client.ReadPacket()
	}
	send([]byte("\xfe" + plugin + "\x00"))
	answer, err := client.ReadPacket()
	if err == nil {
		send([]byte("\xff\x15\x04#28000Access denied"))
	}
	rest, _ := io.ReadAll(client)
	return slices.Concat(sent, answer, rest)
}

func TestThePasswordItselfGoesOnlyIntoVerifiedTLSOrAUnixSocket(t *testing.T) {
	f, folder := newFixture(t, ""), t.TempDir()+"/"
	f.must(writeSelfSigned(folder))
	certificate, err := tls.LoadX509KeyPair(folder+"ca.pem", folder+"client-key.pem")
	f.must(err)
	const withheld, sent = "only inside verified TLS", "Access denied"
	for _, c := range []struct {
		network string
		offer   *tls.Certificate
		plugin  string
		options connectors.Options
		want    string
	}{
		{"tcp", nil, wire.AUTH_CLEAR_PASSWORD, connectors.Options{}, withheld},
		{"tcp", &certificate, wire.AUTH_CLEAR_PASSWORD, connectors.Options{}, withheld},
		{"tcp", &certificate, wire.AUTH_CLEAR_PASSWORD, connectors.Options{"tls": "false"}, withheld},
		{"tcp", &certificate, wire.AUTH_CLEAR_PASSWORD, connectors.Options{"tls": "true", "tls_verify": "none"}, withheld},
		{"tcp", &certificate, wire.AUTH_CLEAR_PASSWORD, connectors.Options{"tls_verify": "ca", "tls_ca": folder + "ca.pem"}, sent},
		{"unix", nil, wire.AUTH_CLEAR_PASSWORD, connectors.Options{}, sent},
		{"tcp", nil, "dialog", connectors.Options{}, "not supported"},
		{"tcp", nil, "mysql_old_password", connectors.Options{}, "not supported"},
	} {
		address := "127.0.0.1:0"
		if c.network == "unix" {
			address = filepath.Join(shortTempDir(t), "s")
		}
		listener, err := net.Listen(c.network, address)
		f.must(err)
		if c.network == "unix" {
			c.options["host"] = address
		} else {
			_, c.options["port"], _ = net.SplitHostPort(listener.Addr().String())
		}
		received := make(chan []byte, 1)
		go func() { received <- askForPlugin(listener, c.offer, c.plugin) }()
		_, err = f.connect(c.options)
		f.must(listener.Close())
		f.expectRefusal(err, c.want)
		expect.Equal(t, bytes.Contains(<-received, []byte(f.db.Options["password"])), c.want == sent)
	}
}

// shortTempDir leaves room in a socket's path.
func shortTempDir(t *testing.T) string {
	folder, err := os.MkdirTemp("", "tap")
	expect.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	return folder
}
